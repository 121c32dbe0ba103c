"""Follows where each value of an ONNX tensor lies in fastnn's channels-last rows.

Reshapes and transposes only change the `Positions`. An operator that needs its values in
some order either finds them so, or gets that by reordering the units of a dense layer before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _limits as limits
from .. import layers
from .._arrays import Array
from .._planner.program import Shape
from .positions import Positions
from .steps import Step

# On a vector, each output of these depends on its own input alone.
_BY_UNIT = (
    layers.BatchNorm
    | layers.Dropout
    | layers.GELU
    | layers.LeakyReLU
    | layers.ReLU
    | layers.Sigmoid
    | layers.Standardize
    | layers.Tanh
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
    positions: Positions  # in the step's row
    batch: int

    @property
    def shape(self) -> Shape:
        return self.positions.shape

    @property
    def cost(self) -> int:
        """The values that it takes: one for each channel, or all if its positions are a table."""
        return self.step.shape[-1] if self.positions.table is None else self.positions.size

    def stand_in(self) -> Array:
        """An array of the whole tensor's shape that takes no memory."""
        return np.broadcast_to(np.False_, (self.batch, *self.shape))

    def row_axis(self, axis: int) -> int:
        """One of the whole tensor's axes, as a row's."""
        if not 0 < abs(axis) <= len(self.shape):
            raise ValueError(f"axis {axis} is not one of a row's; keep the batch's rows apart")
        return axis - 1 if axis > 0 else axis + len(self.shape)

    def at(self, step: Step) -> Flow:
        """After a step that moves no value."""
        return replace(self, step=step)

    def reshaped(self, shape: Sequence[int]) -> Flow:
        return replace(self, positions=self.positions.reshaped(shape))

    def transposed(self, order: Sequence[int], room: limits.Limit) -> Flow:
        return replace(self, positions=self.positions.transposed(order, room))

    def moved(self, step: Step, axis: int = 0) -> Flow:
        """The outputs of a step, whose channels ONNX has on this axis."""
        return Flow(step, Positions.of(step.shape, axis), self.batch)

    def has_channels_on(self, axis: int) -> bool:
        """Whether the step gives just this tensor, with this axis last."""
        return self.positions == Positions.of(self.step.shape, axis)

    def with_channels_on(self, axis: int, *, any_order: bool = False) -> Flow:
        """The same tensor from a step that has this axis last. A vector may be in `any_order`."""
        sides = list(self.shape)
        sides.append(sides.pop(axis))
        shape = tuple(sides)
        wanted = self.positions if any_order and len(shape) == 1 else Positions.of(shape, axis)
        return self.laid_out(wanted, shape)

    def laid_out(self, wanted: Positions, shape: Shape) -> Flow:
        """The same tensor at the `wanted` positions, from a step of this shape."""
        step = self.step
        if self.positions != wanted:
            if not _can_reorder(step):
                raise LayoutError
            order = np.empty(wanted.size, np.intp)
            order[wanted.listed()] = self.positions.listed()
            step = _reordered(step, order)
        if step.shape != shape:
            layer = layers.Reshape(shape) if shape[1:] else layers.Flatten()
            step = step.variants.setdefault(layer, step.then(layer))
        return Flow(step, wanted, self.batch)

    def stored(self, values: Array) -> Array:
        """Values along axis 0, one for each channel or each item of a vector, in fastnn's order."""
        return values[np.argsort(self.positions.listed())] if len(self.shape) == 1 else values


def _can_reorder(step: Step) -> bool:
    """Whether its values are a dense layer's units, one for one."""
    while isinstance(step.layer, _BY_UNIT):
        step = step.parents[0]
    return isinstance(step.layer, layers.Dense)


def _reordered(step: Step, order: Array) -> Step:
    """A step whose value i is this one's ``order[i]``."""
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
