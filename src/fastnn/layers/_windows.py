"""Lets one layer serve images and signals: a signal is an image one pixel high."""

from collections.abc import Callable
from typing import Any

from .._description import plain
from .._options import whole_number
from .._planner.pointwise import reshape
from .._planner.program import Tensor
from .._planner.window import Window

_INPUTS = {1: "signals (length, channels)", 2: "images (height, width, channels)"}


def window_for(
    dimensions: int,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Window:
    if dimensions == 1:
        named = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
        kernel_size, stride, dilation = (
            (1, whole_number(value, name)) for name, value in named.items()
        )
        padding = padding if isinstance(padding, str) else (0, plain(padding))
    return Window.parse(kernel_size, stride, padding, dilation, ceil_mode)


def over_images(dimensions: int, x: Tensor, operation: Callable[[Tensor], Tensor]) -> Tensor:
    if len(x.shape) != dimensions + 1:
        mend = "add a channel axis to input_shape, or Reshape what comes before"
        if len(x.shape) - 1 in _INPUTS:
            mend = f"use the {len(x.shape) - 1}d layer, or make the last axis the channels"
        raise ValueError(f"it needs {_INPUTS[dimensions]}, but gets {x.shape}; {mend}.")
    y = operation(reshape(x, (1, *x.shape)[-3:]))
    return reshape(y, y.shape[-dimensions - 1 :])
