"""Noise and penalties, which act only in training."""

from .._kernels.sources import SOURCES
from .program import Program, Tensor
from .steps import CLOCK, EXP_WORK, MOVE_WORK, Buffer, Per, Role


def dropout(program: Program, x: Tensor, rate: float, stream: int) -> Tensor:
    work, options = 3 * MOVE_WORK * x.size, {"inputs": x.size, "rate": rate, "stream": stream}

    def backward(dy: Buffer) -> None:
        x.gated = y.gated
        program.add(
            "dropout", Role.ROWS, work, options, x=dy, y=program.gradient_of(x), clock=CLOCK
        )

    step = program.add(
        "dropout", Role.ROWS, work, options, x=x.buffer, y=program.rows(x.size), clock=CLOCK
    )
    y = program.result(step, x.shape, backward if x.needs_gradient else None)
    y.rectified = x.rectified
    return y


def gaussian_noise(program: Program, x: Tensor, std: float, stream: int) -> Tensor:
    def backward(dy: Buffer) -> None:
        x.gradient = dy

    options = {"inputs": x.size, "rate": std, "stream": stream}
    step = program.add(
        "gaussian_noise",
        Role.ROWS,
        2 * EXP_WORK * x.size,
        options,
        x=x.buffer,
        y=program.rows(x.size),
        clock=CLOCK,
    )
    return program.result(step, x.shape, backward if x.needs_gradient else None)


def sparsity(program: Program, x: Tensor, weight: float, target: float) -> Tensor:
    """Adds to the caller's "penalty", and to the gradient of the batch's mean loss."""
    channels, positions = x.shape[-1], x.size // x.shape[-1]
    layout, work = (
        {"inputs": channels, "outputs": channels, "positions": positions},
        MOVE_WORK * x.size,
    )
    sums, shift, scale = (
        program.fixed(channels),
        Buffer(8 * channels, Per.CALL),
        Buffer(8 * channels, Per.CALL),
    )
    program.add("bias_gradient", Role.SUM, work, layout, positions, dy=x.buffer, dweight=sums)
    program.add(
        "sparsity_penalty",
        Role.BARRIER,
        0,
        layout | {"slope": weight, "rate": target},
        x=sums,
        mean=shift,
        scale=scale,
        loss=Buffer(8, Per.CALL, "penalty"),
    )

    def backward(dy: Buffer) -> None:
        options = layout | {"source": SOURCES.index(program.dtype)}
        program.add(
            "gather",
            Role.ROWS,
            2 * work,
            options,
            x=dy,
            mean=shift,
            scale=scale,
            y=program.gradient_of(x),
        )

    y = Tensor(x.buffer, x.shape, x.needs_gradient)
    if x.needs_gradient:
        program.record(y, backward)
    return y
