"""What is done with the caller's array "gradient" once a batch has filled it."""

from collections.abc import Sequence
from typing import Any

from .program import Program
from .schedule import RESIDENT_WEIGHT_BYTES, sums_in_one_piece
from .steps import CLOCK, MOVE_WORK, Buffer, Per, Role


def update(program: Program, options: dict[str, Any], moments: Sequence[str], size: int) -> None:
    """Move each of `size` weights that has a gradient, and its `moments`, at the rate in "clock".

    Unless clipping needs the whole gradient first, a large dense layer does so as it computes its
    own, which then never leaves the cache.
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
    remaining = []
    for step in program.steps:
        gradient = step.operands.get("dweight")
        if not gradient or gradient.array != "gradient":
            continue
        large = step.kernel == "dense_weight_gradient" and gradient.size > RESIDENT_WEIGHT_BYTES
        if large and not clipped and sums_in_one_piece(step, program.batch_size, program.itemsize):
            step.operands |= operands(gradient.offset, gradient.size)
            step.options |= options
            step.work += work_per_byte * gradient.size / program.batch_size
        else:
            remaining.append((gradient.offset, gradient.size))
    for offset, length in _joined(remaining):
        count = {"inputs": length // program.itemsize}
        program.add(
            "update",
            Role.LAST,
            work_per_byte * length,
            options | count,
            1,
            **operands(offset, length),
        )


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """(offset, size) spans, with neighbours made one."""
    joined: list[tuple[int, int]] = []
    for offset, size in sorted(spans):
        if joined and sum(joined[-1]) == offset:
            joined[-1] = (joined[-1][0], joined[-1][1] + size)
        else:
            joined.append((offset, size))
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
