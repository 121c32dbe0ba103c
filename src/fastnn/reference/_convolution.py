"""Convolution, as one matrix product for each group."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._common import Array, Windows, floats, margins


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    x, weight, bias = floats(x, weight, False if bias is None else bias)
    patches = Windows(x.shape, weight.shape[:2], stride, padding, dilation).gather(x, 0)
    y = _patch_matrices(patches, groups) @ _filter_matrices(weight, groups)
    return np.asarray(y.swapaxes(0, 1).reshape(*patches.shape[:3], weight.shape[3]) + bias)


def conv2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    grad, x, weight = floats(grad, x, weight)
    windows = Windows(x.shape, weight.shape[:2], stride, padding, dilation)
    patches = windows.gather(x, 0)
    dy = _filter_matrices(grad, groups)  # (groups, pixels, out/groups)
    dweight = _patch_matrices(patches, groups).swapaxes(1, 2) @ dy
    dpatches = dy @ _filter_matrices(weight, groups).swapaxes(1, 2)
    dpatches = np.moveaxis(dpatches.reshape(groups, *patches.shape[:4], weight.shape[2]), 0, 4)
    dx = windows.scatter(dpatches.reshape(patches.shape))
    return dx, dweight.swapaxes(0, 1).reshape(weight.shape), grad.sum(axis=(0, 1, 2))


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    x, weight, bias = floats(x, weight, False if bias is None else bias)
    size = np.multiply(x.shape[1:3], stride)
    if not (isinstance(padding, str) and padding == "same"):
        span = (np.array(weight.shape[:2]) - 1) * dilation + 1
        size = size - stride + span - margins(padding).sum(axis=1) + output_padding
    image = np.zeros((len(x), *size, weight.shape[2] * groups), x.dtype)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    # With dilation, output_padding can make room for windows that x has no values for.
    room = np.subtract(conv2d(image[:0], weight, **options).shape, (0, *x.shape[1:]))
    return np.asarray(
        conv2d_backward(np.pad(x, [(0, n) for n in room]), image, weight, **options)[0] + bias
    )


def conv_transpose2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    grad, x, weight = floats(grad, x, weight)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    dx = conv2d(grad, weight, **options)
    padded = np.pad(x, [(0, n) for n in np.subtract(dx.shape, x.shape)])
    dweight = conv2d_backward(padded, grad, weight, **options)[1]
    return dx[:, : x.shape[1], : x.shape[2]], dweight, grad.sum(axis=(0, 1, 2))


def _patch_matrices(patches: Array, groups: int) -> Array:
    """(n, h, w, taps, in) to (groups, pixels, taps × in/groups)."""
    n, h, w, taps, channels = patches.shape
    split = patches.reshape(n * h * w, taps, groups, channels // groups)
    return np.moveaxis(split, 2, 0).reshape(groups, n * h * w, taps * channels // groups)


def _filter_matrices(weight: Array, groups: int) -> Array:
    """(a, b, c, out) to (groups, a × b × c, out/groups)."""
    return weight.reshape(-1, groups, weight.shape[3] // groups).swapaxes(0, 1)
