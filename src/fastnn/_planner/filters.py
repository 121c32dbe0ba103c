"""The families of kernels for a convolution and its gradients, and the choice among them."""

from typing import Any

from .._kernels import isa
from .products import packed, product_work
from .program import Program, Weight
from .steps import MOVE_WORK, Buffer, Role, Step
from .window import Axis, window_options

MOST_WINOGRAD_CHANNELS = 512  # MOST_CHANNELS in winograd.h, which sizes its arrays
L2_BYTES, L3_BYTES = 1 << 20, 16 << 20  # of weights, that stay there from call to call
L3_WORK, MEMORY_WORK = 8, 16  # the products that fit in the time that one weight takes to arrive


class Filters:
    """The three products of one convolution, from `inputs` channels to `outputs`, done directly."""

    family = "convolve"
    reads_padding = True  # the others skip it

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
        self.uses = self.positions  # of each weight, by one row
        self._forward_weights: dict[str, Buffer] = {}
        self.padded_axes = tuple(
            axis._replace(size=axis.before + axis.size + axis.after, before=0, after=0)
            if self.reads_padding
            else axis
            for axis in axes
        )

    @property
    def work(self) -> float:
        return (
            self.positions
            * self.groups
            * product_work(self.taps * self.inputs // self.groups, self.outputs // self.groups)
        )

    def forward_weights(self) -> dict[str, Buffer]:
        """As `apply` takes them. They are prepared once."""
        self._forward_weights = self._forward_weights or self._weights(False)
        return self._forward_weights

    def padded(self, x: Buffer) -> Buffer:
        """x as `apply` and `weight_gradient` take it."""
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
            self.uses,
            x=padded,
            bias=bias.value if bias else None,
            y=y,
            **self.forward_weights(),
        )

    def spread(self, dy: Buffer, dx: Buffer, bias: Weight | None = None) -> Step:
        return self.program.add(
            f"{self.family}_input_gradient",
            Role.ROWS,
            self.work,
            self._options(self.axes),
            self.uses,
            dy=dy,
            bias=bias.value if bias else None,
            dx=dx,
            **self._weights(True),
        )

    def weight_gradient(self, padded: Buffer, dy: Buffer, winners: Buffer | None = None) -> None:
        """With the `winners` of a 2×2 max-pool, dy is the gradient of that pool's result."""
        if self.weight.gradient:
            step = self.program.add(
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
            # Winograd's pays for a transform of the whole gradient in every call.
            step.whole_batch = self.family == "winograd" and self.uses < 48

    def suits_winners(self) -> bool:
        """Whether `pooled_weight_gradient` can take this window, with enough terms to repay it."""
        spans = [(axis.taps - 1) * axis.dilation + 1 for axis in self.axes]
        compact = spans[0] * spans[1] * self.inputs <= 4096 and all(
            axis.stride <= max(spans) for axis in self.axes
        )
        plain = self.family == "convolve" and self.groups == 1
        return (
            plain and compact and self.positions >= 64 and isa.picks_quickly(self.program.itemsize)
        )

    def _options(self, axes: tuple[Axis, ...]) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "groups": self.groups,
        } | window_options(*axes)

    def _weights(self, transposed: bool) -> dict[str, Buffer]:
        return {
            "weight": packed(
                self.program,
                self.weight,
                self.taps,
                self.inputs,
                self.outputs,
                self.groups,
                transposed,
            )
        }


class FewInputs(Filters):
    """Input channels that would leave many lanes empty in the input gradient's product."""

    @staticmethod
    def suits(plain: Filters) -> bool:
        lanes, inputs = isa.lanes(plain.program.itemsize), plain.inputs
        # A tile of one vector is slower even when it is full.
        empty = -inputs % lanes + (inputs <= lanes) * lanes // 4
        pays = 2 * inputs <= lanes or empty * plain.outputs >= 4 * (inputs + -inputs % lanes)
        patches, dy = plain.positions * plain.taps * inputs, plain.positions * plain.outputs
        return pays and plain.groups == 1 and plain.taps > 1 and patches <= max(1 << 19, 8 * dy)

    def spread(self, dy: Buffer, dx: Buffer, bias: Weight | None = None) -> Step:
        program, size = self.program, self.taps * self.inputs
        pixels = (Axis(axis.outputs, axis.outputs, 1, 1, 1, 0, 0) for axis in self.axes)
        patches = program.rows(self.positions * size)
        program.add(
            "convolve",
            Role.ROWS,
            self.positions * product_work(self.outputs, size),
            {"inputs": self.outputs, "outputs": size, "groups": 1} | window_options(*pixels),
            self.positions,
            x=dy,
            weight=packed(program, self.weight, 1, size, self.outputs, 1, True),
            y=patches,
        )
        return program.add(
            "sum_patches",
            Role.ROWS,
            8 * MOVE_WORK * self.positions * self.taps,
            self._options(self.axes),
            x=patches,
            bias=bias.value if bias else None,
            dx=dx,
        )


class Depthwise(Filters):
    family = "depthwise"
    reads_padding = False

    @property
    def work(self) -> float:
        return 3 * self.positions * self.taps * self.outputs

    def _weights(self, transposed: bool) -> dict[str, Buffer]:
        return {"weight": self.weight.value}


class Winograd(Filters):
    family = "winograd"
    reads_padding = False
    POINTS = 36

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        height, width = self.axes
        self.uses = -(-height.outputs // 4) * -(-width.outputs // 4)

    @property
    def work(self) -> float:
        return (
            self.uses
            * self.POINTS
            * (1.1 * self.inputs * self.outputs + MOVE_WORK * (self.inputs + self.outputs))
        )

    @property
    def weight_work(self) -> float:
        return MOVE_WORK * self.POINTS * self.inputs * self.outputs

    def _weights(self, transposed: bool) -> dict[str, Buffer]:
        depth, columns = (self.outputs, self.inputs) if transposed else (self.inputs, self.outputs)
        size = depth * (columns + -columns % isa.lanes(self.program.itemsize))
        points = self.program.prepared(self.POINTS * (size + 32))  # with room for winograd.c's gaps
        options = {"inputs": self.inputs, "outputs": self.outputs, "transposed": transposed}
        self.program.add(
            "winograd_weights",
            Role.PREPARE,
            self.weight_work,
            options,
            weight=self.weight.value,
            y=points,
        )
        return {"weight": points, "other": self.weight.value}


def filters_for(
    program: Program,
    axes: tuple[Axis, Axis],
    inputs: int,
    outputs: int,
    groups: int,
    weight: Weight,
) -> Filters:
    arguments = program, axes, inputs, outputs, groups, weight
    if 1 < groups == inputs == outputs:
        return Depthwise(*arguments)
    direct = Filters(*arguments)
    if FewInputs.suits(direct):
        direct = FewInputs(*arguments)
    three_by_three = all((axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in axes)
    if (
        three_by_three
        and groups == 1
        and program.itemsize == 4
        and min(inputs, outputs) >= 8
        and isa.lanes(4) // 2 < max(inputs, outputs) <= MOST_WINOGRAD_CHANNELS
    ):
        fast = Winograd(*arguments)
        if fast.work + 2 * fast.weight_work / program.rows_per_preparation < 0.85 * direct.work:
            return fast
    return direct


def for_few_rows(filters: Filters) -> Filters:
    """For a prediction of very few rows, reading Winograd's larger weights can take longer than
    the direct products. The cache then holds both kinds, since it serves every batch size."""
    program = filters.program
    if not (program.cached and isinstance(filters, Winograd)):
        return filters
    direct = Filters(program, filters.axes, filters.inputs, filters.outputs, 1, filters.weight)
    values = filters.POINTS * filters.inputs * filters.outputs
    size = values * program.itemsize
    reading = values * (MEMORY_WORK if program.cache_bytes + size > L3_BYTES else L3_WORK)
    if size < L2_BYTES or reading <= direct.work:
        return filters
    direct.forward_weights()
    filters.forward_weights()
    return direct if program.batch_size * direct.work < reading else filters
