"""A small and a large call of every operation, with its twin in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from .timing import Job


@dataclass(frozen=True)
class Call:
    name: str
    shapes: list[tuple[int, ...]]
    in_torch: Callable[..., Any]  # takes torch.nn.functional, then the tensors
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        shapes = ", ".join("×".join(map(str, shape)) for shape in self.shapes[:2])
        return f"{self.name} {shapes}" + "".join(
            f", {key}={value}" for key, value in self.options.items()
        )

    def arrays(self, dtype: str) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape).astype(dtype) for shape in self.shapes]
        if self.name == "cross_entropy":
            arrays[1] = rng.integers(self.shapes[0][1], size=self.shapes[1])
        elif self.name == "binary_cross_entropy":
            arrays[1] = (arrays[1] > 0).astype(dtype)
        return arrays

    def forward(self, module: ModuleType, dtype: str) -> Job:
        return partial(getattr(module, self.name), *self.arrays(dtype), **self.options)

    def backward(self, module: ModuleType, dtype: str) -> Job | None:
        """None for a loss, whose one call gives its gradient, and for what has none."""
        if not hasattr(module, f"{self.name}_backward"):
            return None
        y = self.forward(module, dtype)()
        inputs = (
            [y]
            if self.name in ("sigmoid", "tanh", "softmax", "log_softmax")
            else self.arrays(dtype)[:2]
        )
        return partial(
            getattr(module, f"{self.name}_backward"), np.ones_like(y), *inputs, **self.options
        )


def _convolution(
    x: tuple[int, ...], weight: tuple[int, ...], name: str = "conv2d", **options: int
) -> Call:
    outputs = weight[3] if name == "conv2d" else weight[2]
    return Call(
        name,
        [x, weight, (outputs,)],
        lambda f, *tensors: getattr(f, name)(*tensors, **options),
        options,
    )


def _calls(image: tuple[int, int, int, int], table: tuple[int, int]) -> list[Call]:
    (n, height, width, channels), (rows, features) = image, table
    signal = (n, 1, height * width, channels)
    return [
        Call("matmul", [table, (features, 200)], lambda f, a, b: a @ b),
        Call("dense", [table, (features, 200), (200,)], lambda f, x, w, b: f.linear(x, w.T, b)),
        _convolution(image, (3, 3, channels, 48), padding=1),
        _convolution(image, (5, 5, channels, 24), stride=2),
        _convolution(image, (3, 3, 1, channels), padding=1, groups=channels),
        _convolution(signal, (1, 7, channels, 32)),
        _convolution(image, (4, 4, 16, channels), "conv_transpose2d", stride=2, padding=1),
        Call("max_pool2d", [image], lambda f, x: f.max_pool2d(x, 2), {"kernel_size": 2}),
        Call(
            "max_pool2d",
            [image],
            lambda f, x: f.max_pool2d(x, 3, 2),
            {"kernel_size": 3, "stride": 2},
        ),
        Call("avg_pool2d", [image], lambda f, x: f.avg_pool2d(x, 2), {"kernel_size": 2}),
        Call(
            "avg_pool2d", [image], lambda f, x: f.adaptive_avg_pool2d(x, 1), {"kernel_size": height}
        ),
        Call("upsample2d", [image], lambda f, x: f.interpolate(x, scale_factor=2), {"factor": 2}),
        Call(
            "batch_norm",
            [image, (channels,), (channels,)],
            lambda f, x, w, b: f.batch_norm(x, None, None, w, b, True),
        ),
        Call("dropout", [image], lambda f, x: f.dropout(x, 0.3), {"rate": 0.3}),
        *(
            Call(name, [image], lambda f, x, name=name: getattr(f, name)(x))
            for name in ("relu", "leaky_relu", "gelu", "sigmoid", "tanh")
        ),
        *(
            Call(name, [shape], lambda f, x, name=name: getattr(f, name)(x, -1))
            for name in ("softmax", "log_softmax")
            for shape in (table, (10 * rows, 10))
        ),
        Call("hardmax", [table], lambda f, x: f.one_hot(x.argmax(-1), features).to(x.dtype)),
        Call(
            "cross_entropy", [(10 * rows, 10), (10 * rows,)], lambda f, x, y: f.cross_entropy(x, y)
        ),
        Call(
            "binary_cross_entropy",
            [table, table],
            lambda f, x, y: f.binary_cross_entropy_with_logits(x, y),
        ),
        Call("mse", [table, table], lambda f, x, y: f.mse_loss(x, y)),
        Call("mae", [table, table], lambda f, x, y: f.l1_loss(x, y)),
        Call("huber", [table, table], lambda f, x, y: f.huber_loss(x, y)),
    ]


CALLS = {"small": _calls((2, 12, 12, 12), (8, 50)), "large": _calls((32, 34, 34, 40), (1000, 700))}
LOSSES = ("cross_entropy", "binary_cross_entropy", "mse", "mae", "huber")
