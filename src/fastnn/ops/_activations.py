"""Functions of each value, and softmax with its relatives."""

import math
import operator

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._kernels.direct import Kernel
from .._options import real_number
from .._planner import pointwise
from .._planner.steps import MOVE_WORK
from ._operands import expect_shape, floats


def _kernels(function: pointwise.Function) -> tuple[Kernel, Kernel]:
    return Kernel(function.kernel, function.work), Kernel(
        f"{function.kernel}_gradient", function.work
    )


_relu, _relu_gradient = _kernels(pointwise.RELU)
_leaky_relu, _leaky_relu_gradient = _kernels(pointwise.LEAKY_RELU)
_gelu, _gelu_gradient = _kernels(pointwise.GELU)
_sigmoid, _sigmoid_gradient = _kernels(pointwise.SIGMOID)
_tanh, _tanh_gradient = _kernels(pointwise.TANH)
_softmax, _softmax_gradient = _kernels(pointwise.SOFTMAX)
_log_softmax, _log_softmax_gradient = _kernels(pointwise.LOG_SOFTMAX)
_hardmax = Kernel("hardmax", 3 * MOVE_WORK)


def relu(x: ArrayLike) -> Array:
    """``max(x, 0)``, for any shape. NaN stays NaN."""
    return _relu(floats("x", x)[0])


def relu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    """`grad`, with 0 wherever ``x <= 0``. Both have the same shape."""
    return _relu_gradient(*_alike("relu_backward", x, grad))


def leaky_relu(x: ArrayLike, slope: float = 0.01) -> Array:
    """x where it is positive, and ``slope * x`` elsewhere."""
    (x,) = floats("x", x)
    return _leaky_relu(x, None, -1, real_number(slope, "slope", -math.inf))


def leaky_relu_backward(grad: ArrayLike, x: ArrayLike, slope: float = 0.01) -> Array:
    """The gradient of `leaky_relu`'s x, given that of its result."""
    x, grad = _alike("leaky_relu_backward", x, grad)
    return _leaky_relu_gradient(x, grad, -1, real_number(slope, "slope", -math.inf))


def gelu(x: ArrayLike) -> Array:
    """x times the standard normal distribution function of x: the exact form, not tanh's."""
    return _gelu(floats("x", x)[0])


def gelu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    """The gradient of `gelu`'s x, given that of its result."""
    return _gelu_gradient(*_alike("gelu_backward", x, grad))


def sigmoid(x: ArrayLike) -> Array:
    """``1 / (1 + exp(-x))``, without overflow."""
    return _sigmoid(floats("x", x)[0])


def sigmoid_backward(grad: ArrayLike, output: ArrayLike) -> Array:
    """The gradient of `sigmoid`'s input, from its `output` and that output's gradient."""
    return _sigmoid_gradient(*_alike("sigmoid_backward", output, grad))


def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent of each value."""
    return _tanh(floats("x", x)[0])


def tanh_backward(grad: ArrayLike, output: ArrayLike) -> Array:
    """The gradient of `tanh`'s input, from its `output` and that output's gradient."""
    return _tanh_gradient(*_alike("tanh_backward", output, grad))


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """``x - log(sum(exp(x)))`` along `axis`, without overflow, and accurate near 0."""
    (x,) = floats("x", x)
    return _log_softmax(x, None, _axis_of(x, axis))


def log_softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    """The gradient of `log_softmax`'s input, from its `output` and that output's gradient."""
    output, grad = _alike("log_softmax_backward", output, grad)
    return _log_softmax_gradient(output, grad, _axis_of(output, axis))


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """``exp(x) / sum(exp(x))`` along `axis`, without overflow."""
    (x,) = floats("x", x)
    return _softmax(x, None, _axis_of(x, axis))


def softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    """The gradient of `softmax`'s input, from its `output` and that output's gradient."""
    output, grad = _alike("softmax_backward", output, grad)
    return _softmax_gradient(output, grad, _axis_of(output, axis))


def hardmax(x: ArrayLike, axis: int = -1) -> Array:
    """1 at the first maximum along `axis` and 0 elsewhere; all NaN where any value is."""
    (x,) = floats("x", x)
    return _hardmax(x, None, _axis_of(x, axis))


def _alike(operation: str, x: ArrayLike, grad: ArrayLike) -> tuple[Array, Array]:
    x, grad = floats("x grad", x, grad)
    expect_shape(operation, "grad", grad, x.shape)
    return x, grad


def _axis_of(x: Array, axis: int) -> int:
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise np.exceptions.AxisError(axis, x.ndim)
    return axis % x.ndim
