"""Bayesian logistic regression: iris versicolor against virginica (Anderson; Fisher, 1936).

The first 30 rows of each train and the last 20 test. A column of ones takes the intercept's place,
so that it has the same prior as the other coefficients.
"""

import argparse
import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastnn as nn

SPECIES = "versicolor", "virginica"
NAMES = "constant", "sepal length", "sepal width", "petal length", "petal width"


def read_table(path):
    """As text, with a row for each line. Any header stays, as a row that names no species."""
    lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    flower = next((line for line in lines if SPECIES[0] in line.lower()), None)
    if flower is None:
        raise SystemExit(f"{path} has no row of {SPECIES[0]}; pass an iris table in UTF-8.")
    separator = next((mark for mark in "\t;," if mark in flower), r"\s+")
    width = max(map(len, lines)) + 1  # more than any line has cells
    text = io.StringIO("\n".join(lines))
    return pd.read_csv(text, sep=separator, names=range(width), dtype=str).dropna(axis=1, how="all")


def read_iris(path):
    """Each species' measurements: its last four columns of numbers, in the order of `NAMES`."""
    if path is None:
        from sklearn.datasets import load_iris

        iris = load_iris()
        return [iris.data[iris.target_names[iris.target] == name] for name in SPECIES]
    table = read_table(path)
    lines = table.fillna("").agg(" ".join, axis=1).str.lower()
    parts = [table[lines.str.contains(name)].dropna(axis=1, how="all") for name in SPECIES]
    if any(len(part) != 50 for part in parts):
        raise SystemExit(f"{path} should have 50 rows each of {' and '.join(SPECIES)}.")
    cells = pd.concat(parts).replace(",", ".", regex=True)
    numbers = cells.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all").iloc[:, -4:]
    if (bad := numbers.isna().any(axis=1)).any():
        raise SystemExit(f"{path} lacks a measurement in the row {lines[bad.idxmax()]!r}.")
    # Of these species, sepals are longest, then petals, and sepals are wider than petals.
    means = numbers.mean().to_numpy()
    if np.argsort(-means).tolist() != [0, 2, 1, 3] or means[0] > 2 * means[2]:
        raise SystemExit(f"The last columns of numbers in {path} must be: {', '.join(NAMES[1:])}.")
    return np.split(numbers.to_numpy(float), 2)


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
