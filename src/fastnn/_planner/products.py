"""What dense layers and convolutions share."""

from .._kernels import isa
from .program import Program, Tensor, Weight
from .steps import MOVE_WORK, Buffer, Role


def product_work(depth: int, columns: int) -> int:
    """For one row. Narrow products cost as much as ones that fill a vector."""
    return depth * max(columns, 8) + MOVE_WORK * columns


def is_live(x: Tensor, *weights: Weight | None) -> bool:
    """Whether any gradient is wanted from an operation on these."""
    return x.needs_gradient or any(weight and weight.gradient for weight in weights)


def packed(
    program: Program,
    weight: Weight,
    taps: int,
    inputs: int,
    outputs: int,
    groups: int,
    transposed: bool,
) -> Buffer:
    depth, columns = (outputs, inputs // groups) if transposed else (inputs, outputs // groups)
    size = taps * depth * (columns + -columns % isa.lanes(program.itemsize))
    options = {
        "positions": taps,
        "inputs": inputs,
        "outputs": outputs,
        "groups": groups,
        "transposed": transposed,
    }
    result = program.prepared(size)
    program.add(
        "pack_weights", Role.PREPARE, MOVE_WORK * size, options, weight=weight.value, y=result
    )
    return result


def bias_gradient(
    program: Program,
    dy: Buffer,
    positions: int,
    channels: int,
    bias: Weight | None,
    index: Buffer | None = None,
) -> None:
    if bias and bias.gradient:
        options, work = (
            {"positions": positions, "outputs": channels},
            MOVE_WORK * positions * channels / 2,
        )
        program.add(
            "bias_gradient",
            Role.SUM,
            work,
            options,
            positions,
            dy=dy,
            index=index,
            dweight=bias.gradient,
        )
