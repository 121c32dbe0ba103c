"""Convolutions and their transposes, forward and backward."""

from .filters import filters_for, for_few_rows
from .products import bias_gradient, is_live
from .program import Program, Tensor, Weight
from .steps import Buffer
from .window import Window


def convolution(
    program: Program,
    x: Tensor,
    window: Window,
    outputs: int,
    groups: int,
    weight: Weight,
    bias: Weight | None = None,
) -> Tensor:
    filters = filters_for(program, window.over(*x.shape[:2]), x.shape[2], outputs, groups, weight)
    filters = for_few_rows(filters)
    padded = filters.padded(x.buffer)
    shape = (*(axis.outputs for axis in filters.axes), outputs)

    def backward(dy: Buffer) -> None:
        inputs = program.recalled(x) if padded is x.buffer and weight.gradient else padded
        pooled_dy, winners, pool_shape = program.unpooled.get(dy, (dy, None, None))
        if pool_shape == shape and filters.suits_winners():
            windows = (shape[0] // 2) * (shape[1] // 2)
            filters.weight_gradient(inputs, pooled_dy, winners)
            bias_gradient(program, pooled_dy, windows, outputs, bias, winners)
        else:
            filters.weight_gradient(inputs, dy)
            bias_gradient(program, dy, filters.positions, outputs, bias)
        if x.needs_gradient:
            filters.spread(dy, program.gradient_of(x))

    step = filters.apply(padded, program.rows(filters.positions * outputs), bias)
    y = program.result(step, shape, backward if is_live(x, weight, bias) else None)
    y.product = weight.value, outputs
    return y


def transposed_convolution(
    program: Program,
    x: Tensor,
    window: Window,
    output_padding: tuple[int, int],
    outputs: int,
    groups: int,
    weight: Weight,
    bias: Weight | None = None,
) -> Tensor:
    """The input gradient of the convolution that would take the result back to x's shape."""
    height, width = window.before(x.shape[0], x.shape[1], output_padding)
    filters = filters_for(program, (height, width), outputs, x.shape[2], groups, weight)
    pixels = height.size * width.size

    def backward(dy: Buffer) -> None:
        padded = filters.padded(dy)
        filters.weight_gradient(padded, x.buffer)
        bias_gradient(program, dy, pixels, outputs, bias)
        if x.needs_gradient:
            filters.apply(padded, program.gradient_of(x))

    step = filters.spread(x.buffer, program.rows(pixels * outputs), bias)
    shape = (height.size, width.size, outputs)
    return program.result(step, shape, backward if is_live(x, weight, bias) else None)
