"""Runs one of the planner's operations by itself, so that `ops` and networks share their steps."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from .._arrays import Array
from .._kernels.plan import Plan
from .._planner.program import Program, Shape, Tensor, Weight, capacity_for
from ._operands import expect_shape

type Operation = Callable[..., Tensor]  # takes the program, x, the options, then weights by name


def forward(
    operation: Operation,
    options: tuple[Hashable, ...],
    x: Array,
    given: dict[str, Array] | None = None,
    **weights: Array,
) -> Array:
    plan, shape = _plan(operation, options, x, weights, False)
    arrays = weights | given if given else weights
    arrays["x"], arrays["y"] = x, (y := np.empty((len(x), *shape), x.dtype))
    plan.run(len(x), arrays)
    return y


def backward(
    name: str,
    operation: Operation,
    options: tuple[Hashable, ...],
    grad: Array,
    x: Array,
    **weights: Array,
) -> tuple[Array, ...]:
    """The gradients of x and of each weight."""
    plan, shape = _plan(operation, options, x, weights, True)
    expect_shape(name, "grad", grad, (len(x), *shape))
    allocate = np.empty if len(x) else np.zeros
    gradients = {f"d{key}": allocate(a.shape, x.dtype) for key, a in {"x": x, **weights}.items()}
    plan.run(len(x), {"x": x, "dy": grad, **weights, **gradients})
    return tuple(gradients.values())


def _plan(
    operation: Operation,
    options: tuple[Hashable, ...],
    x: Array,
    weights: dict[str, Array],
    backward: bool,
) -> tuple[Plan, Shape]:
    sizes = tuple([(name, array.size) for name, array in weights.items()]) if weights else ()
    return _compile(operation, options, x.dtype, x.shape[1:], sizes, capacity_for(len(x)), backward)


@functools.lru_cache(256)
def _compile(
    operation: Operation,
    options: tuple[Hashable, ...],
    dtype: np.dtype[Any],
    shape: Shape,
    weight_sizes: tuple[tuple[str, int], ...],
    capacity: int,
    backward: bool,
) -> tuple[Plan, Shape]:
    program = Program(dtype, capacity)
    result_shape = write(program, operation, options, shape, weight_sizes, backward)
    return program.compile(), result_shape


def write(
    program: Program,
    operation: Operation,
    options: tuple[Hashable, ...],
    shape: Shape,
    weight_sizes: Iterable[tuple[str, int]],
    backward: bool = False,
) -> Shape:
    """Add the steps from "x" to "y", or from "dy" to "dx", and return the shape of y's rows."""
    x = Tensor(program.rows(int(np.prod(shape)), "x"), shape, needs_gradient=backward)
    weights = {
        name: Weight(
            program.fixed(size, name), program.fixed(size, f"d{name}") if backward else None
        )
        for name, size in weight_sizes
    }
    y = operation(program, x, *options, **weights)
    if not backward:
        y.buffer.array = "y"
        return y.shape
    y.gradient = program.rows(y.size, "dy")
    program.backward()
    assert x.gradient
    x.gradient.array = "dx"
    return y.shape
