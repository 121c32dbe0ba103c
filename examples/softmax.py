"""Softmax regression on four classes beside hardmax, and softmax as a Bayes posterior.

Hardmax cuts the plane along straight lines, and softmax fades across the same lines. Where the
features are exponential or Gaussian in each class, training finds the layer that Bayes' rule gives.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

CENTRES = np.array([[1, 1], [4.5, 1.5], [1.5, 5], [4, 4]])


def draw(rng, family, rows):
    y = np.arange(rows) % 4
    return rng.normal(CENTRES[y]) if family == "gaussian" else rng.exponential(CENTRES[y]), y


def plot_regions(rng, panels):
    x, y = draw(rng, "gaussian", 240)
    post = nn.fit_logistic(x, y)
    side = np.linspace(-2, 8, 400)
    logits = np.stack(np.meshgrid(side, side), axis=-1) @ post.coef + post.intercept
    colours = plt.colormaps["tab10"](np.arange(4))[:, :3]
    for ax, function in zip(panels, (nn.ops.softmax, nn.ops.hardmax), strict=True):
        ax.imshow(0.55 + 0.45 * function(logits) @ colours, extent=(-2, 8, -2, 8), origin="lower")
        ax.scatter(*x.T, c=colours[y], s=12)
        ax.set(title=function.__name__, xlim=(-2, 8), ylim=(-2, 8))


def gap_to_bayes(rng, family, rows):
    """The mean difference in probability between a trained layer and the closed form."""
    x, y = draw(rng, family, rows)
    net = nn.Network([nn.Dense(4)], 2, dtype="float64")
    net.fit(x, y, optimizer=nn.LBFGS(), progress=False)
    layer = (
        nn.bayes.gaussian_layer(x, y) if family == "gaussian" else nn.bayes.exponential_layer(x, y)
    )
    return np.abs(net.predict_proba(x) - nn.ops.softmax(x @ layer.weight + layer.bias)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"))
    out, rng = parser.parse_args().out, np.random.default_rng(0)
    figure, (*maps, ax) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    plot_regions(rng, maps)
    counts = [100, 1000, 10_000, 100_000]
    for family in "exponential", "gaussian":
        gaps = [gap_to_bayes(rng, family, rows) for rows in counts]
        print(
            f"{family}: the gap falls from {gaps[0]:.5f} at 100 rows to {gaps[-1]:.5f} at 100,000"
        )
        ax.loglog(counts, gaps, marker="o", label=f"{family} features")
    ax.set(title="trained against closed form", xlabel="rows", ylabel="mean gap in probability")
    ax.legend(frameon=False)
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "softmax.png")


if __name__ == "__main__":
    main()
