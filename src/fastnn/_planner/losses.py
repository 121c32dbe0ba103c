"""Losses: the last step of a forward pass, and the start of the backward one."""

from .program import Program, Tensor
from .steps import EXP_WORK, Buffer, Per, Role

LABELS = Buffer(8, Per.ROW, "labels")


def loss(
    program: Program,
    kernel: str,
    outputs: Tensor,
    targets: Buffer,
    *,
    average: bool,
    weighted: bool = False,
    count_hits: bool = False,
    smoothing: float = 0.0,
    delta: float = 1.0,
) -> Buffer:
    """Return the outputs' gradient, and write each row's loss to the caller's array "loss".

    `targets` is `LABELS`, or floats shaped like the outputs. Rows may be weighted by "row_weights",
    and "hit" may get the share of each one's answers that are right.
    """
    dx, by_number = program.gradient_of(outputs), targets is LABELS
    program.add(
        kernel,
        Role.ROWS,
        (2 * EXP_WORK if "entropy" in kernel else EXP_WORK / 2) * (outputs.size + 4),
        {"inputs": outputs.size, "average": average, "smoothing": smoothing, "delta": delta},
        x=outputs.buffer,
        dx=dx,
        index=targets if by_number else None,
        other=None if by_number else targets,
        weight=program.rows(1, "row_weights") if weighted else None,
        loss=Buffer(8, Per.ROW, "loss"),
        hit=program.rows(1, "hit") if count_hits else None,
    )
    return dx
