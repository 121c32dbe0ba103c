"""Matrix products."""

import numpy as np
from numpy.typing import ArrayLike

from ._common import Array, floats


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = floats(a, b)
    return np.asarray(a @ b)


def dense(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    x, weight, bias = floats(x, weight, False if bias is None else bias)
    return np.asarray(x @ weight + bias)


def dense_backward(grad: ArrayLike, x: ArrayLike, weight: ArrayLike) -> tuple[Array, Array, Array]:
    grad, x, weight = floats(grad, x, weight)
    return grad @ weight.T, x.T @ grad, grad.sum(axis=0)
