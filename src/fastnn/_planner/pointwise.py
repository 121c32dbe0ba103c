"""Operations on each value alone, forward and backward."""

from .program import Program, Shape, Tensor
from .steps import MOVE_WORK, Buffer, Role

_CAN_RECTIFY = ("matmul", "convolve", "convolve_and_pool", "depthwise")


def relu(program: Program, x: Tensor) -> Tensor:
    work, options = MOVE_WORK * x.size, {"inputs": x.size}

    def backward(dy: Buffer) -> None:
        if y.gated:
            x.gradient = dy
        else:
            dx = program.gradient_of(x)
            program.add("relu_gradient", Role.ROWS, work, options, x=y.buffer, dy=dy, dx=dx)

    if x.producer and x.producer.kernel in _CAN_RECTIFY:
        step = x.producer
        step.options["rectify"] = True
    else:
        step = program.add("relu", Role.ROWS, work, options, x=x.buffer, y=program.rows(x.size))
    y = program.result(step, x.shape, backward if x.needs_gradient else None)
    y.rectified = True
    return y


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """Rows are flat in memory, and x has no other consumer, so it just takes the new shape."""
    x.shape = shape
    return x
