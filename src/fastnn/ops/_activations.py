"""ReLU, softmax and its relatives."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, as_numbers, first_row
from .._kernels.direct import Kernel
from .._kernels.plan import Plan
from .._planner import losses
from .._planner.program import Program, Tensor, capacity_for
from .._planner.steps import EXP_WORK, MOVE_WORK
from ._operands import expect_shape, floats

_relu = Kernel("relu", MOVE_WORK)
_relu_gradient = Kernel("relu_gradient", MOVE_WORK)
_softmax = Kernel("softmax", EXP_WORK)
_log_softmax = Kernel("log_softmax", EXP_WORK)
_log_softmax_gradient = Kernel("log_softmax_gradient", EXP_WORK)
_hardmax = Kernel("hardmax", 3 * MOVE_WORK)


def relu(x: ArrayLike) -> Array:
    """``max(x, 0)``, for any shape. NaN stays NaN."""
    return _relu(*floats("x", x))


def relu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    """`grad`, with 0 wherever ``x <= 0``. Both have the same shape."""
    grad, x = floats("grad x", grad, x)
    expect_shape("relu_backward", "grad", grad, x.shape)
    return _relu_gradient(x, grad)


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """``x - log(sum(exp(x)))`` along `axis`, without overflow, and accurate near 0."""
    (x,) = floats("x", x)
    return _log_softmax(x, None, _axis_of(x, axis))


def log_softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    """The gradient of `log_softmax`'s input, from its `output` and that output's gradient."""
    grad, output = floats("grad output", grad, output)
    expect_shape("log_softmax_backward", "grad", grad, output.shape)
    return _log_softmax_gradient(output, grad, _axis_of(output, axis))


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """``exp(x) / sum(exp(x))`` along `axis`, without overflow."""
    (x,) = floats("x", x)
    return _softmax(x, None, _axis_of(x, axis))


def hardmax(x: ArrayLike, axis: int = -1) -> Array:
    """1 at the first maximum along `axis` and 0 elsewhere; all NaN where any value is."""
    (x,) = floats("x", x)
    return _hardmax(x, None, _axis_of(x, axis))


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> tuple[float, Array]:
    """Softmax cross-entropy and its gradient.

    Parameters
    ----------
    logits : (n, classes) array
    labels : (n,) array of whole numbers in ``0..classes-1``

    Returns
    -------
    loss : float
        The mean over the rows.
    gradient : (n, classes) array
        ``(softmax(logits) - one_hot(labels)) / n``
    """
    (logits,) = floats("logits", logits)
    if logits.ndim != 2 or logits.size == 0:
        raise ValueError(f"cross_entropy needs logits (n, classes), not empty, but got {logits.shape}.")
    rows, classes = logits.shape
    labels = as_numbers(labels, "labels")
    expect_shape("cross_entropy", "labels", labels, (rows,))
    bad = (labels < 0) | (labels >= classes)
    if labels.dtype.kind == "f":
        bad |= labels != np.floor(labels)
    if bad.any():
        raise ValueError(
            f"cross_entropy needs whole labels in 0..{classes - 1}, "
            f"but row {first_row(bad)} has {labels[first_row(bad)]}."
        )
    loss, gradient = np.empty(rows), np.empty_like(logits)
    arrays = {"x": logits, "labels": np.require(labels, np.int64, "AC"), "loss": loss, "dx": gradient}
    _cross_entropy_plan(logits.dtype, classes, capacity_for(rows)).run(rows, arrays)
    return float(loss.sum()) / rows, gradient


@functools.lru_cache(64)
def _cross_entropy_plan(dtype: np.dtype[Any], classes: int, capacity: int) -> Plan:
    program = Program(dtype)
    logits = Tensor(program.rows(classes, "x"), (classes,))
    losses.cross_entropy(program, logits, average=True, count_hits=False).array = "dx"
    return program.compile(capacity)


def _axis_of(x: Array, axis: int) -> int:
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise np.exceptions.AxisError(axis, x.ndim)
    return axis % x.ndim
