"""Batch normalisation, forward and backward. batch_norm.c describes the buffers."""

from dataclasses import replace

from .products import is_live
from .program import Program, Tensor, Weight
from .steps import MOVE_WORK, Buffer, Per, Role

_COEFFICIENTS = 5  # for each channel


def batch_norm(
    program: Program,
    x: Tensor,
    epsilon: float,
    from_batch: bool = True,
    momentum: float = 0.0,
    running: Buffer | None = None,
    *,
    weights: Weight,
) -> Tensor:
    """Along the last axis, by the batch's moments or the `running` ones, which move if there is a
    `momentum`. `weights` is the weight and then the bias."""
    channels, positions = x.shape[-1], x.size // x.shape[-1]
    half = weights.value.size // 2
    affine = {
        "weight": replace(weights.value, size=half),
        "bias": replace(weights.value, size=half, offset=weights.value.offset + half),
    }
    if program.cached and not from_batch and x.product and x.product[1] == channels:
        return _folded(program, x, epsilon, moment=running, **affine)
    layout = {"inputs": channels, "positions": positions}
    work, channel_work = 2 * MOVE_WORK * x.size, 300 * channels
    if from_batch:
        moments: Buffer | None = Buffer(8 * (2 * channels + 1), Per.CALL)
        sums = program.add(
            "batch_moments", Role.SUM, work, layout, positions, x=x.buffer, dweight=moments
        )
        sums.merger = "merge_moments"
        role, coefficients = Role.BARRIER, program.fixed(_COEFFICIENTS * channels)
    else:
        moments, role, coefficients = (
            running,
            Role.PREPARE,
            program.prepared(_COEFFICIENTS * channels),
        )
    program.add(
        "batch_norm_coefficients",
        role,
        channel_work,
        layout | {"epsilon": epsilon, "momentum": momentum},
        1,
        moment=moments,
        mean=running if from_batch and momentum else None,
        y=coefficients,
        **affine,
    )

    def backward(dy: Buffer) -> None:
        options, arrays = step.options, {"x": x.buffer, "dy": dy, "scale": coefficients}
        corrections = program.fixed(2 * channels) if from_batch and x.needs_gradient else None
        dweight = weights.gradient or program.fixed(2 * channels)
        if weights.gradient or corrections:
            program.add(
                "batch_norm_weight_gradient",
                Role.SUM,
                work,
                options,
                positions,
                dweight=dweight,
                **arrays,
            )
        if corrections:
            program.add(
                "batch_norm_corrections",
                Role.BARRIER,
                channel_work,
                layout,
                x=dweight,
                scale=coefficients,
                y=corrections,
            )
        if x.needs_gradient:
            program.add(
                "batch_norm_input_gradient",
                Role.ROWS,
                work,
                options,
                1,
                other=corrections,
                dx=program.gradient_of(x),
                **arrays,
            )

    step = program.add(
        "batch_norm",
        Role.ROWS,
        work,
        layout,
        x=x.buffer,
        scale=coefficients,
        y=program.rows(x.size),
    )
    return program.result(step, x.shape, backward if is_live(x, weights) else None)


def _folded(program: Program, x: Tensor, epsilon: float, **operands: Buffer | None) -> Tensor:
    """x, whose product now takes weights that have the normalisation in them."""
    assert x.product
    assert x.producer
    (old, channels), x.product = x.product, None
    size = old.size // program.itemsize
    both = program.prepared(size + channels)
    for step in program.steps:
        for name in [name for name, buffer in step.operands.items() if buffer is old]:
            step.operands[name] = replace(both, size=old.size)
    options = {"inputs": channels, "positions": size // channels, "epsilon": epsilon}
    old_bias = x.producer.operands.get("bias")
    program.add(
        "fold_batch_norm",
        Role.FOLD,
        MOVE_WORK * size,
        options,
        1,
        x=old,
        other=old_bias,
        y=both,
        **operands,
    )
    x.producer.operands["bias"] = replace(
        both, size=both.size - old.size, offset=both.offset + old.size
    )
    return x
