"""Functions of each value, and softmax with its relatives."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._common import Array, floats


def relu(x: ArrayLike) -> Array:
    return np.asarray(np.maximum(floats(x)[0], 0))


def relu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    grad, x = floats(grad, x)
    return np.where(x <= 0, 0, grad)


def leaky_relu(x: ArrayLike, slope: float = 0.01) -> Array:
    (x,) = floats(x)
    return np.where(x > 0, x, slope * x)


def leaky_relu_backward(grad: ArrayLike, x: ArrayLike, slope: float = 0.01) -> Array:
    grad, x = floats(grad, x)
    return np.where(x > 0, grad, slope * grad)


def gelu(x: ArrayLike) -> Array:
    (x,) = floats(x)
    return np.asarray(x * _normal_cdf(x))


def gelu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    grad, x = floats(grad, x)
    return np.asarray(grad * (_normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)))


def sigmoid(x: ArrayLike) -> Array:
    (x,) = floats(x)
    return np.asarray(np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))))


def sigmoid_backward(grad: ArrayLike, output: ArrayLike) -> Array:
    grad, output = floats(grad, output)
    return np.asarray(grad * output * (1 - output))


def tanh(x: ArrayLike) -> Array:
    return np.asarray(np.tanh(*floats(x)))


def tanh_backward(grad: ArrayLike, output: ArrayLike) -> Array:
    grad, output = floats(grad, output)
    return np.asarray(grad * (1 - output * output))


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = floats(x)
    shifted = x - x.max(axis, keepdims=True)
    # The maximum's term is exactly 1; log1p of the others keeps their digits.
    others = (np.exp(shifted) - hardmax(x, axis)).sum(axis, keepdims=True)
    return np.asarray(shifted - np.log1p(others))


def log_softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    grad, output = floats(grad, output)
    return np.asarray(grad - np.exp(output) * grad.sum(axis, keepdims=True))


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = floats(x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(terms / terms.sum(axis, keepdims=True))


def softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    grad, output = floats(grad, output)
    return np.asarray(output * (grad - (grad * output).sum(axis, keepdims=True)))


def hardmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = floats(x)
    y = np.zeros_like(x)
    np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return np.where(np.isnan(x).any(axis, keepdims=True), np.nan, y)


def _normal_cdf(x: Array) -> Array:
    """NumPy has no error function, so this one goes value by value."""
    return np.asarray(np.vectorize(math.erfc, [x.dtype])(x * -math.sqrt(0.5)) / 2)
