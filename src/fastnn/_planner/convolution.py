"""Convolutions and their transposes, forward and backward."""

from typing import Any

from .._kernels import isa
from .products import bias_gradient, is_live, packed, product_work
from .program import Program, Tensor, Weight
from .steps import MOVE_WORK, Buffer, Role, Step
from .window import Axis, Window, window_options


def convolution(
    program: Program,
    x: Tensor,
    window: Window,
    outputs: int,
    groups: int,
    weight: Weight,
    bias: Weight | None = None,
) -> Tensor:
    filters = _Filters(program, window.over(*x.shape[:2]), x.shape[2], outputs, groups, weight)
    padded = filters.padded(x.buffer)
    shape = (*(axis.outputs for axis in filters.axes), outputs)

    def backward(dy: Buffer) -> None:
        pooled_dy, winners, pool_shape = program.unpooled.get(dy, (dy, None, None))
        if pool_shape == shape and filters.suits_winners():
            windows = (shape[0] // 2) * (shape[1] // 2)
            filters.weight_gradient(padded, pooled_dy, winners)
            bias_gradient(program, pooled_dy, windows, outputs, bias, winners)
        else:
            filters.weight_gradient(padded, dy)
            bias_gradient(program, dy, filters.positions, outputs, bias)
        if x.needs_gradient:
            filters.spread(dy, program.gradient_of(x))

    step = filters.apply(padded, program.rows(filters.positions * outputs), bias)
    return program.result(step, shape, backward if is_live(x, weight, bias) else None)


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
    filters = _Filters(program, (height, width), outputs, x.shape[2], groups, weight)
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


class _Filters:
    """The three products of one convolution, from `inputs` channels to `outputs`."""

    def __init__(
        self,
        program: Program,
        axes: tuple[Axis, Axis],
        inputs: int,
        outputs: int,
        groups: int,
        weight: Weight,
    ) -> None:
        self.program, self.axes, self.weight = program, axes, weight
        self.inputs, self.outputs, self.groups = inputs, outputs, groups
        height, width = axes
        self.taps, self.positions = height.taps * width.taps, height.outputs * width.outputs
        self.depthwise = 1 < groups == inputs == outputs
        self.family = "depthwise" if self.depthwise else "convolve"
        per_group = (
            3 * self.taps
            if self.depthwise
            else product_work(self.taps * inputs // groups, outputs // groups)
        )
        self.work = self.positions * groups * per_group
        self.padded_axes = tuple(
            axis._replace(size=axis.before + axis.size + axis.after, before=0, after=0)
            for axis in axes
        )

    def padded(self, x: Buffer) -> Buffer:
        if self.padded_axes == self.axes:
            return x
        height, width = (
            axis._replace(outputs=padded.size)
            for axis, padded in zip(self.axes, self.padded_axes, strict=True)
        )
        size = height.outputs * width.outputs * self.inputs
        y = self.program.rows(size)
        self.program.add(
            "pad", Role.ROWS, MOVE_WORK * size, self._options((height, width)), x=x, y=y
        )
        return y

    def apply(self, padded: Buffer, y: Buffer, bias: Weight | None = None) -> Step:
        return self.program.add(
            self.family,
            Role.ROWS,
            self.work,
            self._options(self.padded_axes),
            self.positions,
            x=padded,
            weight=self._matrices(False),
            bias=bias.value if bias else None,
            y=y,
        )

    def spread(self, dy: Buffer, dx: Buffer, bias: Weight | None = None) -> Step:
        return self.program.add(
            f"{self.family}_input_gradient",
            Role.ROWS,
            self.work,
            self._options(self.axes),
            self.positions,
            dy=dy,
            weight=self._matrices(True),
            bias=bias.value if bias else None,
            dx=dx,
        )

    def weight_gradient(self, padded: Buffer, dy: Buffer, winners: Buffer | None = None) -> None:
        """With the `winners` of a 2×2 max-pool, dy is the gradient of that pool's result."""
        if self.weight.gradient:
            self.program.add(
                "pooled_weight_gradient" if winners else f"{self.family}_weight_gradient",
                Role.SUM,
                self.work / 2 if winners else self.work,
                self._options(self.padded_axes),
                self.positions // 4 if winners else self.positions,
                x=padded,
                dy=dy,
                index=winners,
                dweight=self.weight.gradient,
            )

    def suits_winners(self) -> bool:
        """Whether `pooled_weight_gradient` can take this window, and has enough terms to repay it."""
        spans = [(axis.taps - 1) * axis.dilation + 1 for axis in self.axes]
        compact = spans[0] * spans[1] * self.inputs <= 4096 and all(
            axis.stride <= max(spans) for axis in self.axes
        )
        return (
            compact
            and self.groups == 1
            and self.positions >= 64
            and isa.picks_quickly(self.program.itemsize)
        )

    def _options(self, axes: tuple[Axis, ...]) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "groups": self.groups,
        } | window_options(*axes)

    def _matrices(self, transposed: bool) -> Buffer:
        if self.depthwise:
            return self.weight.value
        return packed(
            self.program, self.weight, self.taps, self.inputs, self.outputs, self.groups, transposed
        )
