"""The default MLPs beside scikit-learn's. Run as ``python -m benchmarks.estimators``."""

import argparse
import functools
import importlib
import warnings
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, scale

from .timing import PEER_ENVIRONMENT, Contender, Job, race

OURS, THEIRS = "fastnn.sklearn", "sklearn.neural_network"
PROBLEMS = {
    "iris": functools.partial(datasets.load_iris, return_X_y=True),
    "wine": functools.partial(datasets.load_wine, return_X_y=True),
    "diabetes": functools.partial(datasets.load_diabetes, return_X_y=True),
    "breast_cancer": functools.partial(datasets.load_breast_cancer, return_X_y=True),
    "digits": functools.partial(datasets.load_digits, return_X_y=True),
    "friedman": functools.partial(datasets.make_friedman1, 40_000, noise=1.0, random_state=0),
    "tall": functools.partial(
        datasets.make_classification, 40_000, 50, n_informative=20, random_state=0
    ),
    "wide": functools.partial(
        datasets.make_classification, 12_000, 784, n_informative=200, n_classes=10, random_state=0
    ),
}


def problem(name: str) -> list[np.ndarray]:
    """Training and held-out x, standardised, and then their y."""
    x, y = PROBLEMS[name]()
    x, x_held, y, y_held = train_test_split(
        x, scale(y) if y.dtype.kind == "f" else y, random_state=0
    )
    scaler = StandardScaler().fit(x)
    return [scaler.transform(x), scaler.transform(x_held), y, y_held]


def fit(module: str, x: np.ndarray, y: np.ndarray, seed: int = 0) -> Any:
    library = importlib.import_module(module)
    estimator = library.MLPRegressor if y.dtype.kind == "f" else library.MLPClassifier
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator(random_state=seed).fit(x, y)


def make_job(module: str, name: str, dtype: str) -> Job:
    x, _, y, _ = problem(name)
    return functools.partial(fit, module, x.astype(dtype), y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--dtype", default="float64", help="of x; scikit-learn computes in it")
    parser.add_argument("--seeds", type=int, default=3, help="over which the scores are averaged")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    # scikit-learn gets the better of all BLAS threads and one.
    contenders = {
        (OURS, "all"): Contender(),
        (THEIRS, "all"): Contender(PEER_ENVIRONMENT),
        (THEIRS, "one"): Contender(PEER_ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}),
    }
    print("Each pair is fastnn, then scikit-learn. The score is accuracy or R².\n")
    print("| Data | Rows × columns | Fit, ms | × | Epochs | Held-out score |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.names:
        for (module, _), contender in contenders.items():
            contender.prepare(make_job, module, name, options.dtype)
        ours, *theirs = race(contenders, options.turns).values()
        x, x_held, y, y_held = problem(name)
        epochs, scores = [], []
        for module in (OURS, THEIRS):
            models = [fit(module, x.astype(options.dtype), y, s) for s in range(options.seeds)]
            epochs.append(str(models[0].n_iter_))  # of the timed fit
            scores.append(f"{np.mean([model.score(x_held, y_held) for model in models]):.3f}")
        print(
            f"| {name} | {len(x):,} × {x.shape[1]} | {1e3 * ours:,.1f}, {1e3 * min(theirs):,.1f} | "
            f"{min(theirs) / ours:.1f} | {', '.join(epochs)} | {', '.join(scores)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
