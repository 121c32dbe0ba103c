"""Conversion and checks that all operations share."""

from typing import Any

import numpy as np

from .._arrays import Array, as_numbers, contiguous
from .._kernels.direct import conform


def floats(names: str, *values: Any, strided: bool = False) -> tuple[Array, ...]:
    """The values in one float type: contiguous, unless the kernel takes any strides."""
    if conform(values, strided):
        return values
    arrays = [as_numbers(value, name) for name, value in zip(names.split(), values, strict=True)]
    dtype = np.float32 if np.result_type(*arrays, np.float32) == np.float32 else np.float64
    return tuple(
        np.require(array, dtype, "A") if strided else contiguous(array, dtype) for array in arrays
    )


def expect_shape(operation: str, name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{operation} needs {name} of shape {shape}, but got {array.shape}.")


def check_images(operation: str, x: Array) -> None:
    if x.ndim != 4 or 0 in x.shape[1:]:
        mend = "; add the missing axis with x[..., None] or x[None]" if x.ndim == 3 else ""
        raise ValueError(f"{operation} needs images (n, h, w, c), but got {x.shape}{mend}.")
