"""Dense layers and convolutions, forward and backward."""

import functools

from .._kernels import isa
from .program import Program, Tensor, Weight
from .schedule import RESIDENT_WEIGHT_BYTES
from .steps import MOVE_WORK, Buffer, Role, Step
from .window import Axis, Window, window_options



def dense(program: Program, x: Tensor, outputs: int, weight: Weight, bias: Weight | None) -> Tensor:
    inputs = x.size
    work = _product_work(inputs, outputs)

    def multiply(transposed: bool, **operands: Buffer | None) -> Step:
        depth, columns = (outputs, inputs) if transposed else (inputs, outputs)
        options = {"inputs": depth, "outputs": columns, "x_row": depth, "x_column": 1}
        matrix, steps = weight.value, (outputs, 1)
        # A small layer may meet a few rows at a time, so it is transposed once for them all.
        small = weight.value.size <= RESIDENT_WEIGHT_BYTES
        if transposed and small or not transposed and _suits_dots(program, inputs, outputs):
            matrix, steps = transposed_weight(), (1, inputs)
        elif program.cached:
            matrix = _packed(program, weight, 1, inputs, outputs, 1, transposed)
            options["packed"] = True
        options["weight_row"], options["weight_column"] = steps[::-1] if transposed else steps
        options["skip_zeros"] = not program.cached
        return program.add("matmul", Role.ROWS, work, options, weight=matrix, **operands)

    @functools.cache
    def transposed_weight() -> Buffer:
        matrix, options = program.prepared(inputs * outputs), {"inputs": inputs, "outputs": outputs}
        moves = MOVE_WORK * inputs * outputs
        program.add("transpose_weights", Role.PREPARE, moves, options, weight=weight.value, y=matrix)
        return matrix

    def backward(dy: Buffer) -> None:
        if x.needs_gradient:
            x.gated = x.rectified
            multiply(True, x=dy, y=program.gradient_of(x), gate=x.buffer if x.gated else None)
        if weight.gradient:
            options = {"inputs": inputs, "outputs": outputs, "skip_zeros": True}
            program.add(
                "dense_weight_gradient", Role.SUM, work, options,
                x=x.buffer, dy=dy, dweight=weight.gradient,
            )
        bias_gradient(program, dy, 1, outputs, bias)

    step = multiply(False, x=x.buffer, y=program.rows(outputs), bias=bias.value if bias else None)
    return program.result(step, (outputs,), backward if _is_live(x, weight, bias) else None)


def convolution(
    program: Program,
    x: Tensor,
    window: Window,
    outputs: int,
    groups: int,
    weight: Weight,
    bias: Weight | None = None,
) -> Tensor:
    inputs = x.shape[2]
    height, width = window.over(*x.shape[:2])
    taps, positions = height.taps * width.taps, height.outputs * width.outputs
    depthwise = 1 < groups == inputs == outputs
    family = "depthwise" if depthwise else "convolve"
    work = positions * (
        3 * taps * outputs
        if depthwise
        else groups * _product_work(taps * inputs // groups, outputs // groups)
    )
    channels = {"inputs": inputs, "outputs": outputs, "groups": groups}
    padded, padded_axes = _padded(program, x, height, width)
    options = channels | window_options(*padded_axes)

    def filters(transposed: bool) -> Buffer:
        if depthwise:
            return weight.value
        return _packed(program, weight, taps, inputs, outputs, groups, transposed)

    def backward(dy: Buffer) -> None:
        kernel, terms, source, index = f"{family}_weight_gradient", positions, dy, None
        pooled_dy, winners, pool_shape = program.unpooled.get(dy, (dy, None, None))
        if pool_shape == shape and groups == 1 and _suits_winners(program, height, width, inputs):
            terms = (height.outputs // 2) * (width.outputs // 2)
            kernel, source, index = "pooled_weight_gradient", pooled_dy, winners
        if weight.gradient:
            program.add(
                kernel, Role.SUM, work / 2 if index else work, options, terms,
                x=padded, dy=source, index=index, dweight=weight.gradient,
            )
        bias_gradient(program, source, terms, outputs, bias, index)
        if x.needs_gradient:
            program.add(
                f"{family}_input_gradient", Role.ROWS, work,
                channels | window_options(height, width), positions,
                dy=dy, weight=filters(True), dx=program.gradient_of(x),
            )

    step = program.add(
        family, Role.ROWS, work, options, positions,
        x=padded, weight=filters(False), bias=bias.value if bias else None,
        y=program.rows(positions * outputs),
    )
    shape = (height.outputs, width.outputs, outputs)
    return program.result(step, shape, backward if _is_live(x, weight, bias) else None)


def bias_gradient(
    program: Program, dy: Buffer, positions: int, channels: int, bias: Weight | None,
    index: Buffer | None = None,
) -> None:
    if bias and bias.gradient:
        options = {"positions": positions, "outputs": channels}
        work = MOVE_WORK * positions * channels / 2
        program.add("bias_gradient", Role.SUM, work, options, positions, dy=dy, index=index, dweight=bias.gradient)


def _suits_dots(program: Program, inputs: int, outputs: int) -> bool:
    """Whether dot.h will want this dense layer's weights transposed."""
    lanes = isa.lanes(program.itemsize)
    narrow = outputs < 2 * lanes and 4 * outputs < 3 * (outputs + -outputs % lanes)
    return narrow and inputs >= (2 if 2 * outputs < lanes else 32) * lanes


def _suits_winners(program: Program, height: Axis, width: Axis, channels: int) -> bool:
    """Whether `pooled_weight_gradient` can take this window, and has enough terms to repay it."""
    spans = [(axis.taps - 1) * axis.dilation + 1 for axis in (height, width)]
    compact = spans[0] * spans[1] * channels <= 4096 and max(height.stride, width.stride) <= max(spans)
    return compact and height.outputs * width.outputs >= 64 and isa.picks_quickly(program.itemsize)


def _is_live(x: Tensor, *weights: Weight | None) -> bool:
    return x.needs_gradient or any(weight and weight.gradient for weight in weights)


def _product_work(depth: int, columns: int) -> int:
    """Narrow products cost as much as ones that fill a vector."""
    return depth * max(columns, 8) + MOVE_WORK * columns


def _packed(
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
    options = {"positions": taps, "inputs": inputs, "outputs": outputs, "groups": groups}
    options["transposed"] = transposed
    packed = program.prepared(size)
    program.add("pack_weights", Role.PREPARE, MOVE_WORK * size, options, weight=weight.value, y=packed)
    return packed


def _padded(
    program: Program, x: Tensor, height: Axis, width: Axis
) -> tuple[Buffer, tuple[Axis, Axis]]:
    """x with its padding written out, and the window's axes over that."""
    lines, columns = (axis.before + axis.size + axis.after for axis in (height, width))
    if (lines, columns) == x.shape[:2]:
        return x.buffer, (height, width)
    size = lines * columns * x.shape[2]
    options = window_options(height._replace(outputs=lines), width._replace(outputs=columns))
    options["inputs"] = x.shape[2]
    step = program.add("pad", Role.ROWS, MOVE_WORK * size, options, x=x.buffer, y=program.rows(size))
    axes = height._replace(size=lines, before=0), width._replace(size=columns, before=0)
    return step.operands["y"], axes
