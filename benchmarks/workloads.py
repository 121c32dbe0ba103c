"""The yardstick's networks, described once for every contender."""

from dataclasses import dataclass

import numpy as np

import fastnn as nn


def flops_of(net: nn.Network) -> int:
    """Of one row's forward pass, from the last line of the network's table."""
    return int(repr(net).split()[-1].replace(",", ""))


@dataclass(frozen=True)
class Workload:
    input_shape: tuple[int, ...]
    batch_size: int
    optimizer: nn.Optimizer
    layers: tuple[nn.Layer, ...]
    steps: int  # in one timed call
    loss: str = "cross_entropy"

    def network(self) -> nn.Network:
        return nn.Network(self.layers, self.input_shape, self.loss)

    @property
    def flops(self) -> int:
        return flops_of(self.network())

    def data(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((rows, *self.input_shape), np.float32)
        return x, x if self.loss == "mse" else rng.integers(
            self.network().output_shape[-1], size=rows
        )

    def training_data(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data(self.steps * self.batch_size)


def conv(channels: int) -> tuple[nn.Layer, ...]:
    return nn.Conv2d(channels, 3, padding="same"), nn.ReLU()


def normalized(*widths: int) -> tuple[nn.Layer, ...]:
    block = (nn.BatchNorm(), nn.ReLU())
    return tuple(
        layer
        for width in widths
        for layer in (nn.Conv2d(width, 3, padding="same", bias=False), *block)
    )


def hidden(*widths: int) -> tuple[nn.Layer, ...]:
    return tuple(layer for width in widths for layer in (nn.Dense(width), nn.ReLU()))


POOL = nn.MaxPool2d(2)
MOMENTUM = nn.SGD(0.001, momentum=0.9)

WORKLOADS = {
    "seed_cnn": Workload(
        (28, 28, 1), 128, MOMENTUM, (nn.Conv2d(20, 5), nn.ReLU(), POOL, nn.Dense(10)), 200
    ),
    "two_conv": Workload(
        (28, 28, 1),
        128,
        nn.Adam(),
        (*conv(32), POOL, *conv(64), POOL, *hidden(128), nn.Dense(10)),
        15,
    ),
    "vgg_bn": Workload(
        (32, 32, 3),
        64,
        MOMENTUM,
        (
            *normalized(32, 32),
            POOL,
            *normalized(64, 64),
            POOL,
            *normalized(128, 128),
            POOL,
            nn.Dense(10),
        ),
        10,
    ),
    "mlp": Workload((784,), 128, nn.Adam(), (*hidden(900, 300), nn.Dense(10)), 200),
    "tiny_mlp": Workload((30,), 32, nn.Adam(), (*hidden(64, 64), nn.Dense(2)), 4000),
    "face_ae": Workload(
        (10304,), 32, nn.Adam(), (nn.Dense(309), nn.Sigmoid(), nn.Dense(10304)), 50, "mse"
    ),
}
