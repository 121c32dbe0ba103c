"""Bayesian logistic regression: iris versicolor against virginica (Anderson; Fisher, 1936).

The first 30 rows of each train and the last 20 test. A column of ones takes the intercept's place,
so that it has the same prior as the other coefficients.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastnn as nn

SPECIES = "versicolor", "virginica"
NAMES = "constant", "sepal length", "sepal width", "petal length", "petal width"


def read_iris(path):
    """Each species' measurements. They are the four columns before the last, which names it."""
    if path is None:
        from sklearn.datasets import load_iris

        iris = load_iris()
        table = pd.DataFrame(iris.data).assign(species=iris.target_names[iris.target])
    else:
        table = pd.read_csv(path, sep=r"[,;\s]+", engine="python", names=range(6))
    # Any header names no species, and so drops out.
    lines = table.astype(str).apply(lambda row: " ".join(map(str, row)).lower(), axis=1)
    found = [table[lines.str.contains(name)].dropna(axis=1).iloc[:, -5:-1] for name in SPECIES]
    if any(rows.shape != (50, 4) for rows in found):
        raise SystemExit(
            f"{path} should have 50 rows each of {' and '.join(SPECIES)}, "
            "with four measurements and then the species."
        )
    return [rows.to_numpy(float) for rows in found]


def plot(post, samples, path):
    figure, panels = plt.subplots(1, 5, figsize=(14, 3), layout="constrained")
    for ax, name, mean, std, draws in zip(
        panels, NAMES, post.coef, post.coef_std, samples.draws.T, strict=True
    ):
        z = np.linspace(-4, 4, 200)
        ax.hist(draws, 50, density=True, color="lightgrey", label="HMC")
        ax.plot(mean + std * z, np.exp(-z * z / 2) / std / np.sqrt(2 * np.pi), label="Laplace")
        ax.set(xlabel=name, yticks=[])
    panels[0].legend(frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="an iris table; by default scikit-learn's")
    parser.add_argument("--sigma", type=float, default=1.0, help="the prior's standard deviation")
    parser.add_argument("--step-size", type=float, help="a fixed one, for gradient descent")
    parser.add_argument("--out", type=Path, default=Path("out"))
    options = parser.parse_args()
    x = pd.DataFrame(np.c_[np.ones(100), np.vstack(read_iris(options.path))], columns=NAMES)
    y, train = np.repeat(SPECIES, 50), np.arange(100) % 50 < 30

    for solver in "gradient", "lbfgs", "newton":
        post = nn.fit_logistic(
            x[train],
            y[train],
            prior_scale=options.sigma,
            solver=solver,
            fit_intercept=False,
            step_size=options.step_size if solver == "gradient" else None,
        )
        errors = (post.predict(x[~train]) != y[~train]).sum()
        print(
            f"{solver}: σ = {options.sigma:g}, step size {post.step_size:.3g}, "
            f"{post.iterations} iterations"
        )
        print(f"  β = {post.coef.round(6)}, U = {post.objective:.6f}, {errors} of 40 test errors")
    samples = post.hmc(x[train], y[train], draws=8000)
    print(f"\n{post.summary()}\n\nHMC: {samples}")
    options.out.mkdir(parents=True, exist_ok=True)
    plot(post, samples, options.out / "iris.png")


if __name__ == "__main__":
    main()
