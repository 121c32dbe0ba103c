"""A tanh network on two classes: its most probable weights, and then their Laplace posterior.

The boundary is the same, but away from the data the posterior's contours fan out.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn


def draw(rows):
    """Each class is two Gaussian clouds."""
    rng, centres = (
        np.random.default_rng(0),
        np.array([[-0.7, 0.3], [-0.3, 0.7], [0.3, 0.3], [0.4, 0.7]]),
    )
    return rng.normal(centres[np.arange(rows) % 4], 0.17), np.arange(rows) % 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="lines of 'x1 x2 label'; by default drawn")
    parser.add_argument("--out", type=Path, default=Path("out"))
    options = parser.parse_args()
    if options.path:
        table = np.genfromtxt(options.path)
        table = table[~np.isnan(table).all(axis=1)]
        x, y = table[:, :2], table[:, 2]
    else:
        x, y = draw(200)

    net = nn.Network(
        [nn.Standardize(), nn.Dense(8), nn.Tanh(), nn.Dense(1)],
        2,
        "binary_cross_entropy",
        dtype="float64",
    )
    scale = 2.0
    for _ in range(8):  # fit under the prior, then let the evidence choose the prior
        net.fit(x, y, optimizer=nn.Newton(weight_decay=1 / (len(x) * scale**2)), progress=False)
        post = net.laplace(x, y)
        scale = post.prior_scale
    print(f"{post}\nTraining accuracy: {net.evaluate(x, y).accuracy:.1%}")

    margin = 0.4 * np.ptp(x, axis=0)
    across, up = np.meshgrid(*np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, 200).T)
    figure, panels = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    for ax, (title, model) in zip(panels, {"MAP": net, "Laplace": post}.items(), strict=True):
        chance = model.predict_proba(np.c_[across.ravel(), up.ravel()])[:, 1].reshape(up.shape)
        ax.clabel(ax.contour(across, up, chance, [0.1, 0.3, 0.5, 0.7, 0.9], cmap="viridis"))
        ax.scatter(*x.T, c=y, s=14, cmap="coolwarm")
        ax.set_title(title)
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "two_classes.png")


if __name__ == "__main__":
    main()
