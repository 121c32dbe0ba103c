"""Dense layers, forward and backward."""

import functools

from .._kernels import isa
from .products import bias_gradient, is_live, packed, product_work
from .program import Program, Tensor, Weight
from .rows import where_they_lie
from .schedule import PASSED_WEIGHT_BYTES, RESIDENT_WEIGHT_BYTES, is_light
from .steps import MOVE_WORK, Buffer, Role, Step

MOST_DEPTH_SHARES = 4
MOST_BAND_VECTORS = 512  # along a line in few_rows.c, so that sums do not drift and a band fits
MOST_IN_PLACE_OUTPUTS = 128  # more repay gathering the shuffled rows first


def dense(
    program: Program,
    x: Tensor,
    outputs: int,
    weight: Weight,
    bias: Weight | None,
    flipped: bool = False,
) -> Tensor:
    """The weight is (inputs, outputs), or if `flipped`, (outputs, inputs)."""
    inputs = x.size
    lines, width = (outputs, inputs) if flipped else (inputs, outputs)
    work, sizes = product_work(inputs, outputs), {"inputs": lines, "outputs": width}
    small = _is_small(program, weight, width)
    few = not flipped and _has_few_rows(program, outputs, small)
    deep = not (small or flipped) and outputs <= MOST_IN_PLACE_OUTPUTS
    in_place = weight.gradient and deep and not few
    source = (in_place and where_they_lie(program, x)) or {"x": x.buffer}

    @functools.cache
    def transposed_weight() -> Buffer:
        matrix, moves = program.prepared(inputs * outputs), MOVE_WORK * inputs * outputs
        program.add("transpose_weights", Role.PREPARE, moves, sizes, weight=weight.value, y=matrix)
        return matrix

    def multiply(backward: bool, **operands: Buffer | None) -> Step:
        across = backward != flipped  # the depth runs along the weight's lines
        depth, columns = (width, lines) if across else (lines, width)
        options = {"inputs": depth, "outputs": columns, "x_row": depth, "x_column": 1}
        matrix, steps = weight.value, (width, 1)
        # A small layer may meet a few rows at a time, so it is transposed once for them all.
        repaid = program.cached or program.batch_size > 1  # one row costs less than transposing
        if repaid and (small if across else _suits_dots(program, lines, width)):
            matrix, steps = transposed_weight(), (1, lines)
        elif program.cached:
            matrix = packed(program, weight, 1, lines, width, 1, across)
            options["packed"] = True
        options["weight_row"], options["weight_column"] = steps[::-1] if across else steps
        options["skip_zeros"] = not program.cached
        batch_bytes = program.batch_size * depth * program.itemsize
        light = program.cached and is_light(matrix, batch_bytes)
        updated = weight.gradient is not None and not across
        shares = 1 if small or light else _depth_shares(depth, program.batch_size, updated)
        if shares == 1:
            step = program.add("matmul", Role.ROWS, work, options, 1, weight=matrix, **operands)
            # A first layer loses more by parting from the step that gathers its rows.
            step.whole_batch = bool(weight.gradient) and x.needs_gradient and not small
            return step
        slabs = program.fixed(shares * program.batch_size * columns)
        left = {name: operands.pop(name, None) for name in ("x", "index")}
        step = program.add("matmul", Role.ROWS, work, options, 1, weight=matrix, y=slabs, **left)
        step.shares, totals = shares, {"slabs": shares, "outputs": columns}
        moves = MOVE_WORK * shares * columns
        return program.add("sum_products", Role.ROWS, moves, totals, 1, x=slabs, **operands)

    def backward_at_once(dy: Buffer) -> None:
        x.gated = x.rectified and x.needs_gradient
        step = program.add(
            "dense_backward",
            Role.BARRIER,
            (1 + x.needs_gradient) * work * program.batch_size,
            sizes,
            x=x.buffer,
            dy=dy,
            weight=weight.value,
            gate=x.buffer if x.gated else None,
            dx=program.gradient_of(x) if x.needs_gradient else None,
            dweight=weight.gradient,
            dbias=bias.gradient if bias else None,
        )
        step.may_update = not small

    def backward(dy: Buffer) -> None:
        if x.needs_gradient:
            x.gated = x.rectified
            multiply(True, x=dy, y=program.gradient_of(x), gate=x.buffer if x.gated else None)
        if weight.gradient:
            options = sizes | {"skip_zeros": True}
            factors = {"x": dy, "dy": x.buffer} if flipped else source | {"dy": dy}
            step = program.add(
                "dense_weight_gradient",
                Role.SUM,
                work,
                options,
                1,
                dweight=weight.gradient,
                **factors,
            )
            step.may_update = not small
        bias_gradient(program, dy, 1, outputs, bias)

    step = multiply(False, y=program.rows(outputs), bias=bias.value if bias else None, **source)
    back = backward_at_once if few and weight.gradient else backward
    y = program.result(step, (outputs,), back if is_live(x, weight, bias) else None)
    y.product = None if flipped else (weight.value, outputs)
    return y


def _is_small(program: Program, weight: Weight, width: int) -> bool:
    """Whether every thread had better read all these weights, and keep to its own rows."""
    # After a convolution the rows are dearer to part with, and a narrow layer has quicker methods.
    convolved = any(step.positions > 1 for step in program.steps)
    passed = weight.gradient and not (convolved or isa.narrow(width, program.itemsize))
    return weight.value.size <= (PASSED_WEIGHT_BYTES if passed else RESIDENT_WEIGHT_BYTES)


def _depth_shares(depth: int, rows: int, updated: bool) -> int:
    """Threads that split the depth each keep to their own weights, and to their own part of x. That
    pays while their slabs are small beside the weights, and sooner if those are `updated`."""
    least = 2 if updated and depth >= 3 * rows else 1
    return 1 << (max(min(MOST_DEPTH_SHARES, depth // max(8 * rows, 64)), least).bit_length() - 1)


def _has_few_rows(program: Program, outputs: int, small: bool) -> bool:
    """Whether few_rows.c beats the tile. It gains most where the weights are beyond the cache."""
    vectors = outputs / isa.lanes(program.itemsize)
    most_rows = 1 if vectors < 2 else 8 if small else 16
    return program.batch_size <= most_rows and vectors <= MOST_BAND_VECTORS


def _suits_dots(program: Program, inputs: int, outputs: int) -> bool:
    """Whether dot.h will take this product, and so wants the weights transposed."""
    deep = inputs >= 4 * min(outputs, 8) * isa.lanes(program.itemsize)
    return deep and isa.narrow(outputs, program.itemsize)
