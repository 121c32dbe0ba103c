"""Networks drawn from a seed, beside the tuned peers. Run as ``python -m benchmarks.sweep``."""

import argparse
import statistics
from dataclasses import replace

import numpy as np

import fastnn as nn

from .workloads import MOMENTUM, Workload
from .yardstick import time_prediction, time_training

FAMILIES = "plain", "strided", "depthwise", "signal", "transposed", "residual", "dense"
MOST_STEP_FLOPS, MOST_WEIGHTS = 6e9, 4e6


def draw_workload(rng: np.random.Generator, family: str) -> Workload:
    def between(least: int, most: int) -> int:
        return int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def convolution(channels: int, **options) -> list[nn.Layer]:
        size = pick(1, 2, 3, 3, 3, 4, 5, 7)
        kind = nn.Conv1d if family == "signal" else nn.Conv2d
        return [
            kind(channels, size, padding=(size - 1) // 2, **options),
            *[nn.BatchNorm()] * normalized,
            nn.ReLU(),
        ]

    normalized, layers = rng.random() < 0.3, []
    shape = (between(9, 72), between(9, 72), pick(1, 3, between(1, 40)))
    shape = {"signal": (between(50, 3000), between(1, 16)), "dense": (between(4, 3000),)}.get(
        family, shape
    )
    for _ in range(between(1, 3)):
        channels = between(1 if layers else 4, 200)
        match family:
            case "plain":
                layers += [
                    *convolution(channels),
                    pick(nn.MaxPool2d(2), nn.MaxPool2d(3, stride=2), nn.AvgPool2d(2)),
                ]
            case "strided":
                layers += convolution(channels, stride=pick(2, 2, 3))
            case "depthwise":
                layers += [
                    nn.Conv2d(channels, 1),
                    nn.ReLU(),
                    *convolution(channels, groups=channels, stride=pick(1, 2)),
                ]
            case "signal":
                layers += [*convolution(channels, stride=pick(1, 1, 2)), nn.MaxPool1d(pick(2, 4))]
            case "transposed":
                size = pick(2, 3, 4)
                layers += [
                    *convolution(channels, stride=2),
                    nn.ConvTranspose2d(between(1, 100), size, stride=2, padding=size // 3),
                    nn.ReLU(),
                ]
            case "residual":
                same = [nn.Conv2d(channels, 3, padding="same"), *[nn.BatchNorm()] * normalized]
                layers += [
                    *convolution(channels, stride=pick(1, 2)),
                    nn.Residual([*same, nn.ReLU(), *same]),
                    nn.ReLU(),
                ]
            case "dense":
                layers += [nn.Dense(between(8, 1500)), pick(nn.ReLU(), nn.ReLU(), nn.Sigmoid())]
    layers += [nn.GlobalAvgPool()] * (family != "dense" and rng.random() < 0.5) + [
        nn.Dense(between(2, 100))
    ]
    return Workload(
        shape, between(1 + normalized, 512), pick(MOMENTUM, nn.Adam()), tuple(layers), 1
    )


def drawn_workloads(seed: int, count: int) -> dict[str, Workload]:
    """The families in turn. A network that is impossible or too large is drawn again."""
    rng, found = np.random.default_rng(seed), {}
    while len(found) < count:
        family = FAMILIES[len(found) % len(FAMILIES)]
        workload = draw_workload(rng, family)
        try:
            weights = sum(value.size for value in workload.network().parameters.values())
        except ValueError:
            continue
        flops = 3 * workload.flops * workload.batch_size
        if flops <= MOST_STEP_FLOPS and weights <= MOST_WEIGHTS:
            steps = int(
                np.clip(
                    1e10
                    / (
                        flops
                        + 100 * weights
                        + 50 * workload.batch_size * np.prod(workload.input_shape)
                    ),
                    12,
                    2000,
                )
            )
            found[f"{len(found)} {family}"] = replace(workload, steps=steps)
    return found


def summarize(title: str, ratios: dict[str, float]) -> None:
    worst = min(ratios, key=ratios.__getitem__)
    print(
        f"\n{title}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
        f"least {ratios[worst]:.2f} ({worst})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=28)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", choices=["training", "prediction"])
    parser.add_argument("--show", action="store_true", help="print the networks instead")
    options = parser.parse_args()
    workloads = drawn_workloads(options.seed, options.count)
    if options.show:
        for name, workload in workloads.items():
            print(f"{name}, batches of {workload.batch_size}\n{workload.network()}\n")
        return
    if options.only != "prediction":
        # JAX's convolutions are several times slower than PyTorch's.
        dense = {name: workload for name, workload in workloads.items() if "dense" in name}
        others = {name: workload for name, workload in workloads.items() if name not in dense}
        summarize("Convolutional training", time_training(others, options.turns, ["torch"]))
        summarize("Dense training", time_training(dense, options.turns, ["torch", "jax"]))
    if options.only != "training":
        summarize("Prediction", time_prediction(workloads, options.turns, ["onnxruntime"], None))


if __name__ == "__main__":
    main()
