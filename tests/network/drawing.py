"""Whole networks, with their data and an optimiser, drawn from a random generator."""

import math
from dataclasses import dataclass, replace

import numpy as np

import fastnn as nn
from fastnn._model.architecture import Architecture

from .cases import Case

LOSSES = "cross_entropy", "binary_cross_entropy", "mse", "mae", "huber"
# For one layer and the whole batch. They keep the oracle quick.
MOST_VALUES, MOST_FLOPS, MOST_WEIGHTS = 150_000, 60_000_000, 150_000


@dataclass
class Problem:
    net: nn.Network
    x: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray | None
    cotangent: np.ndarray  # for the input gradient
    optimizer: nn.Optimizer
    smoothing: float
    delta: float

    def __str__(self):
        return (
            f"nn.Network({list(self.net.layers)}, {self.net.input_shape}, {self.net.loss!r})\n"
            f"{len(self.x)} rows of {self.x.dtype}, {self.optimizer!r}"
        )


class Drawer:
    """Its methods for layers take one row's shape, and return a list that may not fit it.

    With `keep`, the layers change the last axis alone, as those of a branch must.
    """

    def __init__(self, rng):
        self.rng = rng
        self.rows = self.between(1, 70) if self.chance(0.95) else self.between(71, 500)
        # The usual image network, for which the planner has its fastest kernels.
        self.usual = self.chance(0.25)

    def problem(self, dtype):
        rng, loss, delta = self.rng, self.pick(*LOSSES), self.pick(1.0, 0.3)
        shape = self.input_shape()
        layers, last = self.sequence(shape, self.between(2, 7), "")
        slots = Architecture(layers, shape, "mse", dtype, delta).weights.values()
        if "entropy" in loss or self.chance(0.4) or all(slot.frozen for slot in slots):
            pooled = len(last) > 1 and (self.chance(0.3) or math.prod(last) > 4000)
            outputs = self.between(1 + (loss == "cross_entropy"), 40)
            layers += [nn.GlobalAvgPool()] * pooled + [nn.Dense(outputs, **self.weight_options())]
        case = Case(shape, self.rows, layers, loss)
        net = case.network(dtype, huber_delta=delta)
        x, y = case.data(net, rng)
        if loss == "cross_entropy" and self.chance(0.3):
            y = rng.dirichlet(np.ones(net.output_shape), self.rows).astype(dtype)
        if self.chance(0.2):
            x = np.abs(2 * x).astype(self.pick("u1", "i4", "i8", "f4"))
        return Problem(
            net,
            x,
            y,
            rng.uniform(0.2, 2, self.rows).astype(dtype) if self.chance(0.2) else None,
            rng.standard_normal((self.rows, *net.output_shape)).astype(dtype),
            self.optimizer(),
            self.pick(0.0, 0.1) * ("entropy" in loss),
            delta,
        )

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        """Half of the time, small numbers are likelier."""
        if self.chance(0.5):
            return int(self.rng.integers(least, most + 1))
        return int(least * ((most + 1) / least) ** self.rng.random())

    def channels(self):
        if self.usual:
            return self.between(12, 80)
        return self.between(1, 80) if self.chance(0.92) else self.between(81, 300)

    def along(self, axes, *choices):
        """One choice for all the axes, or one for each."""
        if axes == 1 or self.chance(0.7):
            return self.pick(*choices)
        return self.pick(*choices), self.pick(*choices)

    def input_shape(self):
        axes = 2 if self.usual else self.pick(0, 1, 2, 2, 2)
        while True:
            sides = [
                self.between(1 + 3 * self.usual, 200 if axes == 1 else 30) for _ in range(axes)
            ]
            channels = self.pick(1, 3, self.channels(), self.channels())
            shape = (*sides, channels if axes else self.between(1, 700))
            if self.rows * math.prod(shape) <= MOST_VALUES // 2:
                return shape

    def optimizer(self):
        """Long steps, so that an error in one shows beside the weights."""
        shared = {"weight_decay": self.pick(0, 0.1), "clip_norm": self.pick(None, None, 0.5)}
        return self.pick(
            nn.SGD(0.5, **shared),
            nn.SGD(0.5, 0.9, nesterov=self.chance(0.5), **shared),
            nn.Adam(0.1, epsilon=0.05, **shared),
            nn.AdamW(0.1, epsilon=0.05, beta1=0.7, beta2=0.9, **shared),
        )

    def sequence(self, shape, count, prefix, keep=False):
        """`count` draws of layers that fit, named from `prefix`, and the shape that they give."""
        layers = []
        while count:
            name = f"{prefix}{len(layers)}"
            drawn = self.layers(shape, name, keep)
            if result := self.result(drawn, shape, name):
                layers += [replace(one, frozen=one.frozen or self.chance(0.08)) for one in drawn]
                shape, count = result, count - 1
        return layers, shape

    def result(self, layers, shape, name):
        """The shape after the layers, or None if they do not fit or are too large."""
        try:
            # Only tied layers, which are never nested, depend on their place.
            before = [nn.Reshape(shape)] * (0 if "." in name else int(name))
            built = Architecture(before + layers, shape, "mse", "float64", 1.0)
        except ValueError:
            return None
        fits = (
            self.rows * built.widest_row <= MOST_VALUES
            and self.rows * max(site.flops for site in built.placed) <= MOST_FLOPS
            and built.weights.size <= MOST_WEIGHTS
            and not (self.rows == 1 and built.lone_row_batch_norm())
        )
        return built.output_shape if fits else None

    def layers(self, shape, name, keep):
        kinds = [self.product] * (12 if self.usual else 4) + [self.activation, self.regularizer] * 2
        kinds += [self.pool] * 2 * (len(shape) > 1) + [self.rearrangement] * (not keep)
        if name.count(".") < 3 and self.chance(0.12):
            return self.pick(self.residual, self.concat)(shape, name, keep)
        if "." not in name and self.chance(0.04):
            return self.tied(shape, name)
        return self.pick(*kinds)(shape, keep)

    def weight_options(self):
        return {"bias": self.chance(0.8), "l2": self.pick(0, 0, 0.1)}

    def product(self, shape, keep):
        """With the layers that the planner may fuse into it."""
        axes = len(shape) - 1
        if not axes or (not keep and self.chance(0.12)):
            units = self.channels() if self.chance(0.7) else self.between(81, 600)
            layers, axes = [nn.Dense(units, **self.weight_options())], 0
        else:
            layers = [self.convolution(shape, keep)]
        tail = [nn.ReLU()] * self.chance(0.5)
        tail += [nn.MaxPool2d(2)] * (axes == 2 and not keep and self.chance(0.3))
        return layers + [nn.BatchNorm()] * self.chance(0.15) + tail[:: self.pick(1, 1, -1)]

    def convolution(self, shape, keep):
        axes, inputs, options = len(shape) - 1, shape[-1], self.weight_options()
        kind = nn.Conv1d if axes == 1 else self.pick(*[nn.Conv2d] * 4, nn.ConvTranspose2d)
        if self.chance(0.9 if self.usual else 0.1):
            return kind(self.channels(), 3, padding="same" if keep else self.pick(0, 1), **options)
        divisor = self.pick(*(n for n in range(1, inputs + 1) if inputs % n == 0))
        groups = self.pick(1, 1, 1, inputs, divisor)
        each = self.pick(1, 1, 2) if groups == inputs > 1 else -(-self.channels() // groups)
        options |= {"groups": groups, "dilation": self.along(axes, 1, 1, 1, 2, 3)}
        options |= self.movement(axes, keep, (1, 1, 1, 2, 2, 3))
        if kind is nn.ConvTranspose2d and not keep:
            options["output_padding"] = self.along(axes, 0, 0, 1)
        return kind(groups * each, self.along(axes, 1, 1, 2, 3, 3, 4, 5, 7), **options)

    def movement(self, axes, keep, strides):
        if keep:
            return {"stride": 1, "padding": "same"}
        margins = self.rng.integers(3, size=(2, 2)).tolist()
        padding = self.pick(
            "same", "valid", 0, 1, 2, margins[0], margins[0] if axes == 1 else margins
        )
        return {"stride": self.along(axes, *strides), "padding": padding}

    def pool(self, shape, keep):
        axes = len(shape) - 1
        size, options = self.along(axes, 1, 2, 2, 3, 3, 5), {}
        if keep or self.chance(0.7):
            options = self.movement(axes, keep, (1, 2, 2, 3)) | {"ceil_mode": self.chance(0.3)}
        if self.chance(0.5):
            return [(nn.MaxPool1d, nn.MaxPool2d)[axes - 1](size, **options)]
        kind = (nn.AvgPool1d, nn.AvgPool2d)[axes - 1]
        return [kind(size, count_padding=self.chance(0.5), **options)]

    def activation(self, shape, keep):
        leaky = nn.LeakyReLU(self.pick(0.01, 0.3, -0.5, 2))
        return [
            self.pick(nn.ReLU(), nn.ReLU(), leaky, nn.GELU(), nn.Sigmoid(), nn.Tanh(), nn.Softmax())
        ]

    def regularizer(self, shape, keep):
        return self.pick(
            [nn.Standardize()],
            [nn.BatchNorm(momentum=self.pick(0.1, 0.5), epsilon=self.pick(1e-5, 0.01))],
            [nn.BatchNorm(), nn.ReLU()],
            [nn.Dropout(self.pick(0, 0.2, 0.7))],
            [nn.GaussianNoise(0.3)],
            [nn.Sigmoid(), nn.Sparsity(0.05, self.pick(0.05, 0.4))],
        )

    def rearrangement(self, shape, keep):
        sides = [self.between(1, 6) for _ in range(self.pick(1, 2))]
        return [
            self.pick(
                nn.Flatten(),
                nn.GlobalAvgPool(),
                nn.Reshape((*sides, -1)),
                nn.Reshape(shape[::-1]),
                nn.Upsample2d(self.along(2, 1, 2, 3)),
            )
        ]

    def tied(self, shape, name):
        (between,), width = self.activation(shape, True), self.channels()
        if len(shape) < 3:
            first, second = nn.Dense(width), nn.Dense(math.prod(shape), tied_to=name)
        else:
            size, stride = self.along(2, 1, 2, 3), self.along(2, 1, 2)
            first = nn.Conv2d(width, size, stride=stride)
            second = nn.ConvTranspose2d(shape[-1], size, stride=stride, tied_to=name)
        return [replace(first, **self.weight_options()), between, second]

    def residual(self, shape, name, keep):
        def projection(channels, size, stride=1):
            if len(shape) == 1:
                return nn.Dense(channels)
            kind = (nn.Conv1d, nn.Conv2d)[len(shape) - 2]
            return kind(channels, size, stride=stride, padding="same")

        layers, last = self.sequence(shape, self.between(1, 2), f"{name}.", keep=True)
        if self.chance(0.6):
            return [
                nn.Residual(layers + [projection(shape[-1], self.pick(1, 3))] * (last != shape))
            ]
        stride, channels = 1 if keep else self.pick(1, 2), self.channels()
        return [
            nn.Residual(
                [*layers, projection(channels, 3, stride)], [projection(channels, 1, stride)]
            )
        ]

    def concat(self, shape, name, keep):
        branches = [
            self.sequence(shape, self.pick(0, 1, 1, 2), f"{name}.{i}.", keep=True)[0]
            for i in range(self.pick(2, 2, 3))
        ]
        return [nn.Concat(branches)]
