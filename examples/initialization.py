"""How the starting weights decide whether a signal survives 30 ReLU layers (He et al., 2015).

`fan_in` keeps the variance of the activations, and `fan_out` that of the gradients. At equal widths
they are the same thing. Glorot's rule ignores the ReLU, and so halves both at every layer.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt

import fastnn as nn

DEPTH = 30
STYLES = {"fan_in": "-", "fan_out": "--", "glorot": ":"}
SHAPES = {
    "1,024 wide throughout": [1024] * (DEPTH + 1),
    "narrowing from 4,096 to 256": np.geomspace(4096, 256, DEPTH + 1).round().astype(int).tolist(),
}


def variances(widths, init):
    """At each dense layer: activations against the first's, and gradients against the last's."""
    rng = np.random.default_rng(0)
    layers = [layer for width in widths[1:] for layer in (nn.Dense(width, init=init), nn.ReLU())]
    net = nn.Network([*layers, nn.Dense(10)], input_shape=widths[0])
    report = net.signal_report(rng.standard_normal((128, widths[0])), rng.integers(10, size=128))
    dense = slice(0, 2 * DEPTH, 2)
    forward, backward = (
        np.array(report.activation_variance[dense]),
        np.array(report.gradient_variance[dense]),
    )
    return forward / forward[0], backward / backward[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="for the picture")
    options = parser.parse_args()
    for init in ("fan_in", "fan_out"):
        net = nn.Network([nn.Dense(300, init=init), nn.ReLU(), nn.Dense(10)], input_shape=900)
        print(f"900 -> 300 with {init}: standard deviation {net.parameters['0.weight'].std():.5f}")

    figure, rows = plt.subplots(2, 2, figsize=(9, 6.5), sharex=True, layout="constrained")
    for (shape, widths), (left, right) in zip(SHAPES.items(), rows, strict=True):
        for init, style in STYLES.items():
            forward, backward = variances(widths, init)
            print(
                f"{shape}, {init}: activations × {forward[-1]:.2g}, gradients × {backward[0]:.2g}"
            )
            left.semilogy(range(1, DEPTH + 1), forward, style, label=init)
            right.semilogy(range(1, DEPTH + 1), backward, style, label=init)
        left.set(title=shape, xlabel="layer", ylabel="activations' variance, relative")
        right.set(title=shape, xlabel="layer", ylabel="gradients' variance, relative")
    for ax in rows.flat:
        ax.set_ylim(1e-10, 1e2)
        ax.grid(alpha=0.3)
    rows[0, 0].legend()
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "initialization.png", dpi=120)
    print(f"The picture is in {options.out}")


if __name__ == "__main__":
    main()
