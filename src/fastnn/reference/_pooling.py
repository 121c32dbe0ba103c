"""Pooling and upsampling."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._common import Array, Windows, floats


def max_pool2d(
    x: ArrayLike, kernel_size: Any, *, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
) -> Array:
    (x,) = floats(x)
    windows = Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    return np.asarray(windows.gather(x, -np.inf).max(axis=3))


def max_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
) -> Array:
    grad, x = floats(grad, x)
    windows = Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    patches = windows.gather(x, -np.inf)
    inside = windows.gather(np.ones((1, *x.shape[1:3], 1), bool), False)
    best = inside & ((patches == patches.max(axis=3, keepdims=True)) | np.isnan(patches))
    first = best.argmax(axis=3, keepdims=True) == np.arange(patches.shape[3])[:, None]
    return windows.scatter(np.where(first, grad[:, :, :, None], 0))


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Array:
    (x,) = floats(x)
    windows = Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    return np.asarray(
        windows.gather(x, 0).sum(axis=3) / _counts(windows, count_padding).astype(x.dtype)
    )


def avg_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Array:
    grad, x = floats(grad, x)
    windows = Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    shares = grad / _counts(windows, count_padding).astype(x.dtype)
    return windows.scatter(np.repeat(shares[:, :, :, None], windows.kernel.prod(), axis=3))


def upsample2d(x: ArrayLike, factor: Any) -> Array:
    down, across = np.broadcast_to(factor, 2)
    return floats(x)[0].repeat(down, axis=1).repeat(across, axis=2)


def upsample2d_backward(grad: ArrayLike, x: ArrayLike, factor: Any) -> Array:
    grad, x = floats(grad, x)
    (n, height, width, channels), (down, across) = x.shape, np.broadcast_to(factor, 2)
    return np.asarray(grad.reshape(n, height, down, width, across, channels).sum(axis=(2, 4)))


def _counts(windows: Windows, count_padding: bool) -> Array:
    """How many values each window's mean is over, as (out_h, out_w, 1)."""
    counts = []
    for axis, size in enumerate(windows.shape[1:3]):
        start = np.arange(windows.outputs[axis]) * windows.stride[axis] - windows.before[axis]
        first, last = (
            (start, size + windows.asked_after[axis]) if count_padding else (start.clip(0), size)
        )
        counts.append(np.minimum(start + windows.kernel[axis], last) - first)
    return np.asarray(np.outer(*counts)[:, :, None])
