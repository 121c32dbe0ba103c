"""Turns a call of a network or of an operation into what an embedding handle runs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import ops
from ._arrays import Array, aligned_copy, as_numbers
from ._config import checked_threads
from ._kernels.memory import aligned_bytes
from ._kernels.plan import Plan
from ._network import Network
from ._planner import convolution, dense, pointwise, pooling
from ._planner.program import Program, Shape, capacity_for
from .ops import _planned
from .ops._convolution import convolution_options
from .ops._pooling import pool_window


class Recipe(NamedTuple):
    """A plan from "x" to "y", with the other arrays that it reads. Nothing changes them."""

    plan: Plan
    arrays: dict[str, Array]
    dtype: np.dtype[Any]
    input_shape: Shape
    output_shape: Shape
    threads: int


def recipe_for(
    function: Callable[..., Array],
    x: ArrayLike,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    threads: int | None,
) -> Recipe:
    if not isinstance(function, Network) and function not in list(_TRANSLATIONS):
        names = ", ".join(operation.__name__ for operation in _TRANSLATIONS)
        raise TypeError(f"prepare needs a Network or one of fastnn.ops' {names}; got {function!r}.")
    team = checked_threads(threads)
    y = function(x, *arguments, **options)  # its own checks, and its own choice of float type
    if isinstance(function, Network):
        model = function._model
        shapes = function.input_shape, y.shape[1:]
        return Recipe(*model.predictor(len(y)), y.dtype, *shapes, team or model.threads)

    x = as_numbers(x, "x")
    if x.ndim < 2 or 0 in x.shape[1:] + y.shape[1:]:
        raise ValueError(
            f"prepare needs a batch (n, ...) with values in each row, but x is {x.shape} and the "
            f"result {y.shape}; pass one row as x[None]."
        )
    call = inspect.signature(function).bind(x, *arguments, **options)
    call.apply_defaults()
    operation, settings, given = _TRANSLATIONS[function](*call.args, **call.kwargs)
    weights = {
        name: aligned_copy(as_numbers(value, name).astype(y.dtype).ravel())
        for name, value in given.items()
        if value is not None
    }
    program = Program(y.dtype, capacity_for(len(x)), cached=True)
    sizes = [(name, weight.size) for name, weight in weights.items()]
    _planned.write(program, operation, settings, x.shape[1:], sizes)
    arrays = weights | {"cache": aligned_bytes(program.cache_bytes)}
    program.compile_cache().run(1, arrays, team)
    return Recipe(program.compile(), arrays, y.dtype, x.shape[1:], y.shape[1:], team)


# The planner's operation for a call that has passed its checks, its options, and its weights.
type Translation = tuple[_planned.Operation, tuple[Any, ...], dict[str, ArrayLike | None]]


def _dense(x: Array, weight: ArrayLike, bias: ArrayLike | None = None) -> Translation:
    outputs = as_numbers(weight, "weight").size // x.shape[1]
    return functools.partial(dense.dense, bias=None), (outputs,), {"weight": weight, "bias": bias}


def _conv2d(x: Array, weight: ArrayLike, bias: ArrayLike | None, **options: Any) -> Translation:
    settings = convolution_options("conv2d", x, as_numbers(weight, "weight"), **options)
    return convolution.convolution, settings, {"weight": weight, "bias": bias}


def _max_pool2d(x: Array, size: Any, **options: Any) -> Translation:
    return pooling.max_pool, (pool_window("max_pool2d", x, size, **options),), {}


def _avg_pool2d(x: Array, size: Any, count_padding: bool, **options: Any) -> Translation:
    return (
        pooling.average_pool,
        (pool_window("avg_pool2d", x, size, **options), bool(count_padding)),
        {},
    )


def _by_value(function: pointwise.Function, x: Array, slope: float = 0.0) -> Translation:
    return pointwise.apply, (function, float(slope)), {}


def _by_line(function: pointwise.Function, x: Array, axis: int) -> Translation:
    if axis not in (-1, x.ndim - 1):
        raise ValueError(
            f"a prepared {function.kernel} runs along the last axis, but got axis={axis}; "
            "move that axis last."
        )
    return pointwise.apply, (function,), {}


_TRANSLATIONS: dict[Callable[..., Array], Callable[..., Translation]] = {
    ops.matmul: _dense,
    ops.dense: _dense,
    ops.conv2d: _conv2d,
    ops.max_pool2d: _max_pool2d,
    ops.avg_pool2d: _avg_pool2d,
    ops.relu: functools.partial(_by_value, pointwise.RELU),
    ops.leaky_relu: functools.partial(_by_value, pointwise.LEAKY_RELU),
    ops.gelu: functools.partial(_by_value, pointwise.GELU),
    ops.sigmoid: functools.partial(_by_value, pointwise.SIGMOID),
    ops.tanh: functools.partial(_by_value, pointwise.TANH),
    ops.softmax: functools.partial(_by_line, pointwise.SOFTMAX),
    ops.log_softmax: functools.partial(_by_line, pointwise.LOG_SOFTMAX),
}
