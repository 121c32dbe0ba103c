"""Where a tensor goes two ways, and where two ways meet."""

from .program import Program, Tensor
from .steps import MOVE_WORK, Buffer, Role, Step


def fork(program: Program, x: Tensor) -> tuple[Tensor, Tensor]:
    """Two tensors with x's values, whose gradients add up to x's."""
    first, second = (Tensor(x.buffer, x.shape, x.needs_gradient) for _ in range(2))

    def backward(dy: Buffer) -> None:
        x.gated = x.rectified
        _sum(
            program,
            x.size,
            dy,
            second.gradient,
            program.gradient_of(x),
            x.buffer if x.gated else None,
        )

    if x.needs_gradient:
        program.record(first, backward)
    return first, second


def add(program: Program, first: Tensor, second: Tensor) -> Tensor:
    def backward(dy: Buffer) -> None:
        first.gradient = second.gradient = dy

    step = _sum(program, first.size, first.buffer, second.buffer, program.rows(first.size))
    return program.result(
        step, first.shape, backward if first.needs_gradient or second.needs_gradient else None
    )


def concatenate(program: Program, first: Tensor, second: Tensor) -> Tensor:
    """Along the last axis."""
    channels, size = first.shape[-1] + second.shape[-1], first.size + second.size
    layout = {"positions": size // channels}

    def backward(dy: Buffer) -> None:
        for x, start in ((first, 0), (second, first.shape[-1])):
            if x.needs_gradient:
                options = layout | {"inputs": channels, "outputs": x.shape[-1], "x_column": start}
                program.add(
                    "select_channels",
                    Role.ROWS,
                    MOVE_WORK * x.size,
                    options,
                    x=dy,
                    y=program.gradient_of(x),
                )

    step = program.add(
        "concatenate",
        Role.ROWS,
        MOVE_WORK * size,
        layout | {"inputs": first.shape[-1], "outputs": channels},
        x=first.buffer,
        other=second.buffer,
        y=program.rows(size),
    )
    live = first.needs_gradient or second.needs_gradient
    return program.result(step, (*first.shape[:-1], channels), backward if live else None)


def copy(program: Program, size: int, x: Buffer, y: Buffer) -> None:
    _sum(program, size, x, None, y)


def probe(program: Program, x: Tensor, values: Buffer, gradients: Buffer) -> Tensor:
    """x as it is, with nothing fused across it, copying out its values and their gradients."""

    def backward(dy: Buffer) -> None:
        copy(program, x.size, dy, gradients)
        x.gradient = dy

    copy(program, x.size, x.buffer, values)
    y = Tensor(x.buffer, x.shape, needs_gradient=True)
    program.record(y, backward)
    return y


def _sum(
    program: Program,
    size: int,
    x: Buffer,
    other: Buffer | None,
    y: Buffer,
    gate: Buffer | None = None,
) -> Step:
    options = {"inputs": size, "lines": 1}
    return program.add(
        "add", Role.ROWS, 2 * MOVE_WORK * size, options, x=x, other=other, y=y, gate=gate
    )
