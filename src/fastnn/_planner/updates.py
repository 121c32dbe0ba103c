"""What is done with the caller's array "gradient" once a batch has filled it."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .program import Program
from .schedule import sums_in_one_piece
from .steps import CLOCK, MOVE_WORK, Buffer, Per, Role, Step


def update(
    program: Program,
    options: dict[str, Any],
    moments: Sequence[str],
    size: int,
    given: Sequence[tuple[slice, float]] = (),
) -> None:
    """Move each of `size` weights that has a gradient, and its `moments`, at the rate in "clock".

    Unless clipping needs the whole gradient first, a large dense layer does so as it computes its
    own, which then never leaves the cache. The `given` spans, each with its L2 factor, have their
    gradients from outside the program.
    """
    shared = {"clock": CLOCK}
    if clipped := bool(options["clip_norm"]):
        pieces = min(256, -(-size // 4096))
        shared["other"], options = Buffer(8 * pieces, Per.CALL), options | {"slabs": pieces}
        counts, gradients = {"inputs": size, "outputs": pieces}, program.fixed(size, "gradient")
        program.add(
            "sum_squares",
            Role.BARRIER,
            2 * MOVE_WORK * size,
            counts,
            x=gradients,
            y=shared["other"],
        )

    def operands(offset: int, size: int) -> dict[str, Buffer]:
        arrays = {"weight": "weights", "dweight": "gradient"} | {name: name for name in moments}
        spans = {name: Buffer(size, Per.CALL, array, offset) for name, array in arrays.items()}
        return spans | shared

    work_per_byte = MOVE_WORK * (2 + len(moments)) / program.itemsize
    writers = defaultdict(list)
    for step in program.steps:
        for gradient in map(step.operands.get, ("dweight", "dbias")):
            if gradient and gradient.array == "gradient":
                writers[gradient.offset, gradient.size].append(step)
    item = program.itemsize
    remaining = [
        (span.start * item, (span.stop - span.start) * item, options["decay"] + l2)
        for span, l2 in given
    ]
    for (offset, length), (step, *others) in writers.items():
        decay = options["decay"] + program.decays.get(offset, 0)
        if step.may_update and not (clipped or others) and _can_update(program, step, offset):
            step.in_one_piece = True
            step.operands |= operands(offset, length)
            step.options |= options | {"decay": decay}
            rows = program.batch_size if step.role is Role.SUM else 1
            step.work += work_per_byte * length / rows
        else:
            remaining.append((offset, length, decay))
    for offset, length, decay in _joined(remaining):
        own = options | {"inputs": length // program.itemsize, "decay": decay}
        program.add("update", Role.LAST, work_per_byte * length, own, 1, **operands(offset, length))


def _can_update(program: Program, step: Step, offset: int) -> bool:
    """Whether the step can itself update the weights at this offset."""
    if step.role is Role.SUM:
        return sums_in_one_piece(step, program.batch_size, program.itemsize)
    return step.operands["dweight"].offset == offset


def _joined(spans: list[tuple[int, int, float]]) -> list[tuple[int, int, float]]:
    """(offset, size, decay) spans, with neighbours that decay alike made one."""
    joined: list[tuple[int, int, float]] = []
    for offset, size, decay in sorted(spans):
        if joined and (sum(joined[-1][:2]), joined[-1][2]) == (offset, decay):
            joined[-1] = (joined[-1][0], joined[-1][1] + size, decay)
        else:
            joined.append((offset, size, decay))
    return joined


def add_to_total(program: Program, size: int) -> None:
    """Add the gradient to "total", which is in doubles and runs over many batches."""
    program.add(
        "add_to_total",
        Role.BARRIER,
        2 * MOVE_WORK * size,
        {"outputs": size},
        x=program.fixed(size, "gradient"),
        y=Buffer(8 * size, Per.CALL, "total"),
    )


def add_to_jacobian(program: Program, spans: Sequence[slice]) -> None:
    """Add these spans of the gradient, end to end, to the one row's part of "jacobian"."""
    sizes = [span.stop - span.start for span in spans]
    for span, size, end in zip(spans, sizes, itertools.accumulate(sizes), strict=True):
        row = Buffer(8 * sum(sizes), Per.ROW, "jacobian", 8 * (end - size))
        gradient = program.fixed(size, "gradient", span.start)
        program.add(
            "add_to_total", Role.LAST, MOVE_WORK * size, {"outputs": size}, x=gradient, y=row
        )
