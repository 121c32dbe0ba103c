"""`ops.matmul` beside NumPy's BLAS. Run as ``python -m benchmarks.matmul``."""

import argparse
import functools
import statistics

import numpy as np

from .timing import Contender, Job, race

# (m, k, n, layout): a T marks the operand as a transposed view.
type Case = tuple[int, int, int, str]
CASES: list[Case] = [
    *((size, size, size, "NN") for size in (32, 64, 128, 256, 512, 1024, 2048)),
    *((m, k, n, "NN") for m, k, n in [(32, 2048, 2048), (2048, 32, 2048), (2048, 2048, 32)]),
    *((m, k, n, "NN") for m, k, n in [(2048, 32, 32), (32, 2048, 32), (32, 32, 2048)]),
    *((m, k, n, "NN") for m, k, n in [(33, 47, 61), (127, 255, 129), (1001, 777, 333)]),
    *((size, size, size, layout) for size in (32, 200, 1024) for layout in ("TN", "NT", "TT")),
    (32, 2048, 2048, "NT"),
    (2048, 2048, 32, "TN"),
]


def drawn_cases(seed: int, count: int = 30) -> list[Case]:
    rng = np.random.default_rng(seed)
    sides = np.exp2(rng.uniform(5, 11, (count, 3))).astype(int).tolist()
    return [(m, k, n, str(rng.choice(["NN", "TN", "NT", "TT"]))) for m, k, n in sides]


def make_job(library: str, dtype: str, case: Case) -> Job:
    m, k, n, layout = case
    rng = np.random.default_rng(0)
    a, b = (
        np.asarray(rng.standard_normal(shape), dtype, order="F" if letter == "T" else "C")
        for shape, letter in zip([(m, k), (k, n)], layout, strict=True)
    )
    if library == "numpy":
        return functools.partial(np.matmul, a, b)
    from fastnn import ops

    return functools.partial(ops.matmul, a, b)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, help="draw the shapes, from 32 to 2,048, with this seed"
    )
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    contenders = {"fastnn": Contender(), "numpy": Contender()}
    ratios: dict[str, list[float]] = {"float32": [], "float64": []}
    print("| m × k × n | layout | float32 GFLOP/s | × NumPy | float64 GFLOP/s | × NumPy |")
    print("|---|---|--:|--:|--:|--:|")
    for case in CASES if options.seed is None else drawn_cases(options.seed):
        m, k, n, layout = case
        row = f"| {m} × {k} × {n} | {layout} |"
        for dtype, found in ratios.items():
            for library, contender in contenders.items():
                contender.prepare(make_job, library, dtype, case)
            seconds = race(contenders, options.turns)
            found.append(seconds["numpy"] / seconds["fastnn"])
            row += f" {2e-9 * m * k * n / seconds['fastnn']:.0f} | {found[-1]:.2f} |"
        print(row, flush=True)
    for dtype, found in ratios.items():
        print(
            f"\n{dtype}: geometric mean {statistics.geometric_mean(found):.2f}, "
            f"least {min(found):.2f}"
        )


if __name__ == "__main__":
    main()
