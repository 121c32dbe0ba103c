"""How rows enter and leave a program, and the scaling that they get on the way."""

import math
from typing import Any

import numpy as np

from .._kernels.sources import SOURCES
from .program import Program, Shape, Tensor
from .schedule import RESIDENT_WEIGHT_BYTES
from .steps import CLOCK, MOVE_WORK, Buffer, Per, Role, Step
from .window import Axis, window_options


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
        "gather",
        Role.ROWS,
        2 * MOVE_WORK * size,
        options,
        x=rows,
        index=index,
        y=program.rows(size),
    )
    x = program.result(step, shape)
    x.source_step = step
    return x


def skip_copy(program: Program, gathering: Step) -> None:
    """Once its readers are known: if an unshuffled `gather` changes nothing, they read in place."""
    if _only_copies(program, gathering):
        program.steps.remove(gathering)
        gathering.operands["y"].array = gathering.operands["x"].array


def where_they_lie(program: Program, x: Tensor) -> dict[str, Buffer] | None:
    """If x is a mere copy of shuffled rows, the caller's "x" and the "index" that names them."""
    step = x.source_step
    if step and step is x.producer and "index" in step.operands and _only_copies(program, step):
        return {name: step.operands[name] for name in ("x", "index")}
    return None


def _only_copies(program: Program, gathering: Step) -> bool:
    source = SOURCES[gathering.options["source"]]
    return source == program.dtype and "scale" not in gathering.operands


def standardize(program: Program, x: Tensor, mean: Buffer, scale: Buffer) -> Tensor:
    """(x - mean)·scale along the last axis. Straight after `gather`, it happens before rounding."""
    work = 2 * MOVE_WORK * x.size
    layout = {"positions": x.size // x.shape[-1], "inputs": x.shape[-1]}
    options = layout | {"source": SOURCES.index(program.dtype)}

    def backward(dy: Buffer) -> None:
        program.add("gather", Role.ROWS, work, options, x=dy, scale=scale, y=program.gradient_of(x))

    if x.source_step:
        x.source_step.options |= layout
        x.source_step.operands |= {"mean": mean, "scale": scale}
        step = x.producer
        assert step
    else:
        y = program.rows(x.size)
        step = program.add(
            "gather", Role.ROWS, work, options, x=x.buffer, mean=mean, scale=scale, y=y
        )
    return program.result(step, x.shape, backward if x.needs_gradient else None)


def augment(
    program: Program, x: Tensor, flips: tuple[bool, bool], shifts: tuple[int, int]
) -> Tensor:
    """Images flipped and shifted at random, in a way that commutes with `standardize`."""
    height, width = (
        Axis(size, size, 1 + flip, 1, 1, shift, shift)
        for size, flip, shift in zip((1, *x.shape)[-3:-1], flips, shifts, strict=True)
    )
    options = window_options(height, width) | {"inputs": x.shape[-1], "stream": 0}
    step = program.add(
        "augment",
        Role.ROWS,
        4 * MOVE_WORK * x.size,
        options,
        x=x.buffer,
        y=program.rows(x.size),
        clock=CLOCK,
    )
    y = program.result(step, x.shape)
    y.source_step = x.source_step
    return y


def watch_rows(program: Program, gathered: Tensor) -> Buffer:
    """NaN for each row that is not finite, and 0 for the others."""
    poison, size = program.rows(1), gathered.size
    program.add(
        "watch_rows",
        Role.ROWS,
        MOVE_WORK * size / 2,
        {"inputs": size},
        x=gathered.buffer,
        poison=poison,
    )
    return poison


def watch_through_product(program: Program, watching: Step) -> None:
    """Once the layers are known: the results of a large dense layer at the start can vouch for
    their rows, which spares a pass over them. No sum is finite unless all its terms are."""
    later = program.steps[program.steps.index(watching) + 1 :]
    later = [step for step in later if step.role is Role.ROWS]
    if not later or not later[0].options.get("packed"):
        return
    product, sums = later[0], later[later[0].shares > 1]
    is_large = product.operands["weight"].size > 2 * RESIDENT_WEIGHT_BYTES
    if is_large and product.operands["x"] is watching.operands["x"]:
        watching.operands["other"], watching.options["outputs"] = (
            sums.operands["y"],
            sums.options["outputs"],
        )
        watching.work, watching.seldom_read = 64 * MOVE_WORK, "x"
        program.steps.remove(watching)
        program.steps.insert(program.steps.index(sums) + 1, watching)


def deliver(
    program: Program,
    x: Buffer,
    shape: Shape,
    poison: Buffer,
    mean: Buffer | None = None,
    scale: Buffer | None = None,
) -> None:
    """Write x to the caller's array "y", with the optional scaling undone and bad rows poisoned."""
    size = math.prod(shape)
    x.array = x.array or "y"
    program.add(
        "deliver",
        Role.ROWS,
        MOVE_WORK * size,
        {"inputs": shape[-1], "positions": size // shape[-1]},
        x=x,
        poison=poison,
        mean=mean,
        scale=scale,
        y=program.rows(size, "y"),
    )
