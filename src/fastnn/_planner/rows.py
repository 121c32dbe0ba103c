"""How rows enter and leave a program, and the scaling that they get on the way."""

import math
from typing import Any

import numpy as np

from .program import Program, Shape, Tensor
from .steps import MOVE_WORK, Buffer, Per, Role

# The types that the kernels read as they are, in the order of `source_type` in kernel.h.
SOURCES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


def gather(
    program: Program, array: str, source: np.dtype[Any], shape: Shape, *, shuffled: bool = False
) -> Tensor:
    """The caller's rows as floats: in order, or those that the array "<array>_index" names."""
    size = math.prod(shape)
    if shuffled:
        rows, index = Buffer(0, Per.CALL, array), Buffer(8, Per.ROW, f"{array}_index")
    else:
        rows, index = Buffer(size * source.itemsize, Per.ROW, array), None
    options = {"source": SOURCES.index(source), "positions": 1, "inputs": size}
    step = program.add(
        "gather", Role.ROWS, 2 * MOVE_WORK * size, options, x=rows, index=index, y=program.rows(size)
    )
    return program.result(step, shape)


def standardize(program: Program, x: Tensor, mean: Buffer | None, scale: Buffer) -> Tensor:
    """(x - mean)·scale along the last axis. Straight after `gather`, it happens before rounding."""
    work = 2 * MOVE_WORK * x.size
    layout = {"positions": x.size // x.shape[-1], "inputs": x.shape[-1]}
    options = layout | {"source": SOURCES.index(program.dtype)}

    def backward(dy: Buffer) -> None:
        program.add("gather", Role.ROWS, work, options, x=dy, scale=scale, y=program.gradient_of(x))

    step = x.producer
    if not (step and step.kernel == "gather" and "scale" not in step.operands):
        step = program.add("gather", Role.ROWS, work, options, x=x.buffer, y=program.rows(x.size))
    step.options |= layout
    step.operands |= {"scale": scale} | ({"mean": mean} if mean else {})
    return program.result(step, x.shape, backward if x.needs_gradient else None)


def deliver(program: Program, y: Tensor, gathered: Tensor) -> None:
    """Write y to the caller's array "y", with NaN throughout any row whose input was not finite."""
    assert gathered.producer
    poison = gathered.producer.operands["poison"] = program.rows(1)
    program.add(
        "deliver", Role.ROWS, MOVE_WORK * y.size, {"inputs": y.size},
        x=y.buffer, poison=poison, y=program.rows(y.size, "y"),
    )
