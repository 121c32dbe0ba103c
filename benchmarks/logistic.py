"""`fit_logistic` beside scikit-learn's Newton. Run as ``python -m benchmarks.logistic``."""

import argparse
import functools
import tracemalloc

import numpy as np

from .timing import PEER_ENVIRONMENT, Contender, Job, race

type Case = tuple[int, int, int]  # rows, columns, classes
CASES: list[Case] = [
    (60, 4, 2),
    (5000, 57, 2),
    (200_000, 100, 2),
    (1_000_000, 20, 2),
    (20_000, 500, 2),
    (2000, 20, 10),
    (50_000, 50, 10),
]


def drawn_cases(seed: int, count: int = 10) -> list[Case]:
    rng, cases = np.random.default_rng(seed), []
    while len(cases) < count:
        rows, columns = (int(10 ** rng.uniform(*ends)) for ends in ((2, 5.7), (0.3, 2.6)))
        classes = int(rng.choice([2, 2, 3, 5]))
        if 5 * columns * classes < rows < 1e10 / (columns * classes) ** 2:
            cases.append((rows, columns, classes))
    return cases


def problem(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Every two columns have a correlation of 0.5, and the logits a standard deviation near 2."""
    (rows, columns, classes), rng = case, np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    x += rng.standard_normal((rows, 1))
    logits = x @ rng.standard_normal((columns, classes)) / np.sqrt(columns)
    return x, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def fit(library: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if library == "fastnn":
        import fastnn as nn

        return nn.fit_logistic(x, y, prior_scale=1.0).coef
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(x, y).coef_.T.squeeze()


def make_job(library: str, case: Case) -> Job:
    return functools.partial(fit, library, *problem(case))


def gap_and_memory(case: Case) -> tuple[float, float]:
    """The largest difference between the two optima, and fastnn's peak memory as a share of x's."""
    x, y = problem(case)
    tracemalloc.start()
    ours, peak = fit("fastnn", x, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return float(np.abs(ours - fit("sklearn", x, y)).max()), peak / x.nbytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw the shapes with this seed")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    # scikit-learn gets the better of all BLAS threads and one.
    contenders = {
        "fastnn": Contender(),
        "sklearn": Contender(PEER_ENVIRONMENT),
        "one thread": Contender(PEER_ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}),
    }
    print(
        "| Rows × columns | Classes | fastnn, ms | scikit-learn, "
        "ms | × | Largest gap | Memory / x's |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    gap_and_memory(CASES[0])  # imports
    for case in CASES if options.seed is None else drawn_cases(options.seed):
        for library, contender in contenders.items():
            contender.prepare(make_job, library, case)
        ours, *theirs = race(contenders, options.turns).values()
        gap, memory = gap_and_memory(case)
        print(
            f"| {case[0]:,} × {case[1]} | {case[2]} | {1e3 * ours:.3g} | {1e3 * min(theirs):.4g} | "
            f"{min(theirs) / ours:.1f} | {gap:.0e} | {memory:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
