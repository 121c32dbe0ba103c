"""Losses. Each writes every row's loss to the caller's array "loss", and returns the gradient."""

from .program import Program, Tensor
from .steps import EXP_WORK, Buffer, Per, Role


def cross_entropy(program: Program, logits: Tensor, *, average: bool, count_hits: bool) -> Buffer:
    """Against the class numbers in "labels"; "hit" gets whether each row's was predicted."""
    dx = program.gradient_of(logits)
    program.add(
        "cross_entropy", Role.ROWS, 2 * EXP_WORK * (logits.size + 4),
        {"inputs": logits.size, "average": average},
        x=logits.buffer,
        dx=dx,
        index=Buffer(8, Per.ROW, "labels"),
        loss=Buffer(8, Per.ROW, "loss"),
        hit=Buffer(1, Per.ROW, "hit") if count_hits else None,
    )
    return dx
