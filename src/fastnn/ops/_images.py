"""Convolution and pooling of channels-last images."""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._planner import pooling, products
from .._options import whole_number
from .._planner.window import Padding, Pair, Window
from . import _planned
from ._operands import expect_shape, floats


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """Two-dimensional convolution, as neural networks use the word: the kernel is not flipped.

    Parameters
    ----------
    x : (n, h, w, in) array
    weight : (kh, kw, in/groups, out) array
    bias : (out,) array, optional
    stride, dilation : int or (height, width)
    padding : int, (height, width), ((top, bottom), (left, right)), "same" or "valid"
        Zeros. "same" gives ``ceil(size / stride)`` outputs, with any odd padding last.
    groups : int
        Each of this many slices of the output channels sees its own slice of the input's.

    Returns
    -------
    (n, out_h, out_w, out) array
    """
    if bias is None:
        x, weight = floats("x weight", x, weight)
        weights = {"weight": weight}
    else:
        x, weight, bias = floats("x weight bias", x, weight, bias)
        weights = {"weight": weight, "bias": bias}
    options = _convolution("conv2d", x, weight, stride, padding, dilation, groups)
    if bias is not None:
        expect_shape("conv2d", "a bias", weights["bias"], weight.shape[3:])
    return _planned.forward(products.convolution, options, x, **weights)


def conv2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    """The gradients of `conv2d`, given the gradient of its result.

    Returns
    -------
    dx : (n, h, w, in) array
    dweight : (kh, kw, in/groups, out) array
    dbias : (out,) array
    """
    grad, x, weight = floats("grad x weight", grad, x, weight)
    options = _convolution("conv2d_backward", x, weight, stride, padding, dilation, groups)
    bias = np.empty(weight.shape[3], x.dtype)
    dx, dweight, dbias = _planned.backward(
        "conv2d_backward", products.convolution, options, grad, x, weight=weight, bias=bias
    )
    return dx, dweight, dbias


def max_pool2d(
    x: ArrayLike,
    kernel_size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
) -> Array:
    """The maximum of each window, or NaN if it holds one.

    Parameters
    ----------
    x : (n, h, w, c) array
    kernel_size : int or (height, width)
    stride : int or (height, width), by default `kernel_size`
    padding : as for `conv2d`, and below `kernel_size`
        Padding never wins a window.
    ceil_mode : bool
        Keep a last window that starts inside the image but does not fit.

    Returns
    -------
    (n, out_h, out_w, c) array
    """
    (x,) = floats("x", x)
    window = _pool("max_pool2d", x, kernel_size, stride, padding, ceil_mode)
    return _planned.forward(pooling.max_pool, (window,), x)


def max_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
) -> Array:
    """The gradient of `max_pool2d`'s x. Each window's goes to its first maximum, or first NaN."""
    grad, x = floats("grad x", grad, x)
    window = _pool("max_pool2d_backward", x, kernel_size, stride, padding, ceil_mode)
    return _planned.backward("max_pool2d_backward", pooling.max_pool, (window,), grad, x)[0]


def _check_images(operation: str, x: Array) -> None:
    if x.ndim != 4 or 0 in x.shape[1:]:
        mend = "; add the missing axis with x[..., None] or x[None]" if x.ndim == 3 else ""
        raise ValueError(f"{operation} needs images (n, h, w, c), but got {x.shape}{mend}.")


def _convolution(
    operation: str, x: Array, weight: Array, stride: Pair, padding: Padding, dilation: Pair, groups: int
) -> tuple[Window, int, int]:
    _check_images(operation, x)
    groups = whole_number(groups, "groups")
    if weight.ndim != 4 or weight.size == 0:
        raise ValueError(f"{operation} needs a weight (kh, kw, in/groups, out), but got {weight.shape}.")
    inputs, outputs = weight.shape[2] * groups, weight.shape[3]
    if x.shape[3] != inputs:
        mend = "check that the weight is (kh, kw, in/groups, out)"
        if x.shape[1] == inputs:
            mend = "x looks channels-first, so pass np.moveaxis(x, 1, -1)"
        raise ValueError(
            f"{operation} with a weight of {weight.shape} and groups={groups} needs images "
            f"(n, h, w, {inputs}), but got {x.shape}; {mend}."
        )
    if outputs % groups:
        raise ValueError(f"{operation} needs groups ({groups}) to divide the {outputs} output channels.")
    return Window.parse(weight.shape[:2], stride, padding, dilation), outputs, groups


def _pool(
    operation: str, x: Array, kernel_size: Pair, stride: Pair | None, padding: Padding, ceil_mode: bool
) -> Window:
    _check_images(operation, x)
    return Window.parse(kernel_size, kernel_size if stride is None else stride, padding, 1, ceil_mode)
