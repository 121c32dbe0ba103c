"""Follows where each value of an ONNX tensor lies in fastnn's channels-last rows.

Reshapes and transposes only rearrange an array of positions. An operator that needs its values in
some order either finds them so, or gets that by reordering the units of a dense layer before it.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _limits as limits
from .. import layers
from .._arrays import Array
from .._planner.program import Shape
from .steps import Step

_POINTWISE = (
    layers.Dropout | layers.GELU | layers.LeakyReLU | layers.ReLU | layers.Sigmoid | layers.Tanh
)


class LayoutError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "it needs values in an order that channels-last layers cannot give; "
            "work along the channels, and follow a flattened image with a dense layer"
        )


@dataclass(frozen=True, eq=False)
class Flow:
    """A tensor that depends on the input. Axes here are a row's: they leave out the batch."""

    step: Step
    positions: Array  # shaped like ONNX's row; where each value is in the step's flattened row
    batch: int

    @property
    def shape(self) -> Shape:
        return self.positions.shape

    @property
    def cost(self) -> int:
        """The values that it takes: one for each channel, or all if its positions are a copy."""
        return self.positions.size if self.positions.flags.writeable else self.step.shape[-1]

    def stand_in(self) -> Array:
        """An array of the whole tensor's shape that takes no memory."""
        return np.broadcast_to(np.False_, (self.batch, *self.shape))

    def row_axis(self, axis: int) -> int:
        """One of the whole tensor's axes, as a row's."""
        if not 0 < abs(axis) <= len(self.shape):
            raise ValueError(f"axis {axis} is not one of a row's; keep the batch's rows apart")
        return axis - 1 if axis > 0 else axis + len(self.shape)

    def at(self, step: Step) -> "Flow":
        """After a step that moves no value."""
        return replace(self, step=step)

    def reshaped(self, shape: Sequence[int]) -> "Flow":
        return replace(self, positions=self.positions.reshape(shape))

    def moved(self, step: Step, axis: int = 0) -> "Flow":
        """The outputs of a step, whose channels ONNX has on this axis."""
        return Flow(step, positions(step.shape, axis), self.batch)

    def has_channels_on(self, axis: int) -> bool:
        """Whether the step gives just this tensor, with this axis last."""
        return _are_same(self.positions, positions(self.step.shape, axis))

    def with_channels_on(self, axis: int, *, any_order: bool = False) -> "Flow":
        """The same tensor from a step that has this axis last. A vector may be in `any_order`."""
        shape = np.moveaxis(self.positions, axis, -1).shape
        wanted = self.positions if any_order and len(shape) == 1 else positions(shape, axis)
        return self.laid_out(wanted, shape)

    def laid_out(self, wanted: Array, shape: Shape) -> "Flow":
        """The same tensor at the `wanted` positions, from a step of this shape."""
        step = self.step
        if not _are_same(self.positions, wanted):
            if len(step.shape) > 1:
                raise LayoutError
            order = np.empty(wanted.size, np.intp)
            order[wanted] = self.positions
            step = _reordered(step, order)
        if step.shape != shape:
            layer = layers.Reshape(shape) if shape[1:] else layers.Flatten()
            step = step.variants.setdefault(layer, step.then(layer))
        return Flow(step, wanted, self.batch)

    def stored(self, values: Array) -> Array:
        """Values along axis 0, one for each channel or each item of a vector, in fastnn's order."""
        return values[np.argsort(self.positions)] if len(self.shape) == 1 else values


def positions(shape: Shape, axis: int) -> Array:
    """Those of a row of this shape, seen with its last axis moved to `axis`."""
    size = math.prod(shape)
    limits.TENSOR.check(size)
    return np.moveaxis(counting((size - 1).bit_length())[:size].reshape(shape), -1, axis)


@functools.cache
def counting(bits: int) -> Array:
    """The numbers below ``2**bits``, which tensors share until the import ends."""
    numbers = np.arange(1 << bits, dtype=np.int32)
    numbers.flags.writeable = False
    return numbers


def _are_same(first: Array, second: Array) -> bool:
    return first.__array_interface__ == second.__array_interface__ or np.array_equal(first, second)


def _reordered(step: Step, order: Array) -> Step:
    """A step whose value i is this one's ``order[i]``."""
    by_unit = _POINTWISE | layers.BatchNorm | layers.Standardize | layers.Dense
    if len(step.shape) > 1 or not isinstance(step.layer, by_unit):
        raise LayoutError
    key = order.tobytes()
    if key not in step.variants:
        parent = step.parents[0]
        step.variants[key] = replace(
            step,
            parents=(
                parent if isinstance(step.layer, layers.Dense) else _reordered(parent, order),
            ),
            weights={name: array[..., order] for name, array in step.weights.items()},
            statistics={name: array[order] for name, array in step.statistics.items()},
        )
    return step.variants[key]
