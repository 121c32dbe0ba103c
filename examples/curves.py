"""A 1-3-1 tanh network fits x², sin x, |x| and a step from 50 points, by Newton's method.

The dashed lines are the hidden units' outputs.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

# Each function, and how far from 0 it is sampled.
CURVES = {
    "x²": (np.square, 1),
    "sin x": (np.sin, np.pi),
    "|x|": (np.abs, 1),
    "step": (lambda x: 1.0 * (x > 0), 1),
}


def fitted(x, y, seed):
    net = nn.Network([nn.Dense(3), nn.Tanh(), nn.Dense(1)], 1, "mse", dtype="float64", seed=seed)
    net.fit(x, y, optimizer=nn.Newton(weight_decay=1e-8), epochs=200, progress=False)
    return net


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"))
    out = parser.parse_args().out
    figure, panels = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
    for ax, (name, (function, reach)) in zip(panels.flat, CURVES.items(), strict=True):
        x, fine = (np.linspace(-reach, reach, count)[:, None] for count in (50, 500))
        y = function(x)
        # So small a network has poor local minima, so take the best of a few starts.
        net = min(
            (fitted(x, y, seed) for seed in range(3)), key=lambda net: net.evaluate(x, y).loss
        )
        print(f"{name}: RMSE {net.evaluate(x, y).rmse[0]:.5f}")
        ax.plot(fine, net.activations(fine, 1), "--", linewidth=1)
        ax.plot(fine, net(fine), color="red")
        ax.scatter(x, y, s=10, color="black", zorder=3)
        ax.set_title(name)
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "curves.png")


if __name__ == "__main__":
    main()
