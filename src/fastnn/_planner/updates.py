"""What is done with the caller's array "gradient" once a batch has filled it."""

from collections.abc import Sequence
from typing import Any

from .program import Program
from .steps import MOVE_WORK, Buffer, Per, Role


def update(
    program: Program, kernel: str, options: dict[str, Any], moments: Sequence[str], span: range
) -> None:
    """Move a span of "weights", and of each array in `moments`, at the rate in "clock"."""
    arrays = {"weight": "weights", "dweight": "gradient"} | {name: name for name in moments}
    program.add(
        kernel, Role.BARRIER, MOVE_WORK * len(arrays) * len(span), options | {"inputs": len(span)},
        clock=Buffer(16, Per.BATCH, "clock"),
        **{name: program.fixed(len(span), array, span.start) for name, array in arrays.items()},
    )


def add_to_total(program: Program, size: int) -> None:
    """Add the gradient to "total", which is in doubles and runs over many batches."""
    program.add(
        "add_to_total", Role.BARRIER, 2 * MOVE_WORK * size, {"outputs": size},
        x=program.fixed(size, "gradient"), y=Buffer(8 * size, Per.CALL, "total"),
    )
