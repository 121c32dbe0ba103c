"""Walks the layers, letting each declare its weights and add its operations to a program."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._planner.program import Program, Shape, Tensor, Weight
from .._planner.steps import Buffer, Per
from ..layers import Layer
from ..layers._base import Kind
from ..layers._initializers import Start


@dataclass(frozen=True, eq=False, repr=False)
class Slot:
    """A named array's place in a flat vector."""

    span: slice
    shape: Shape
    start: Start
    frozen: bool = False
    l2: float = 0.0


class Slots(dict[str, Slot]):
    size = 0

    def add(
        self, name: str, shape: Shape, start: Start, frozen: bool = False, l2: float = 0.0
    ) -> int:
        """Append an array, and return its offset."""
        offset, self.size = self.size, self.size + math.prod(shape)
        self[name] = Slot(slice(offset, self.size), shape, start, frozen, l2)
        return offset

    def doubles(self, name: str) -> Buffer:
        """One of the statistics, as a plan sees it."""
        span = self[name].span
        return Buffer(8 * (span.stop - span.start), Per.CALL, "statistics", 8 * span.start)


class Stop(NamedTuple):
    """Where a walk ends early: at the named layer's output, or else at its input."""

    name: str
    after: bool


class _Stopped(Exception):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


class LayerError(ValueError):
    """A layer does not fit its input. The message already says which."""


class Placed:
    """A layer in a network: its `Site` while it builds, and the record of it afterwards."""

    def __init__(
        self, trace: Trace, name: str, layer: Layer, frozen: bool, before_rectifier: bool
    ) -> None:
        self._trace, self.name, self.layer = trace, name, layer
        self.frozen, self.before_rectifier = frozen, before_rectifier
        self.program, self.training, self.learning = trace.program, trace.training, trace.learning
        self.number = len(trace.placed) + 1
        self.shape: Shape = ()
        self.parameters = self.flops = 0

    def weight(self, name: str, shape: Shape, start: Start, l2: float = 0.0) -> Weight:
        offset = self._trace.weights.add(f"{self.name}.{name}", shape, start, self.frozen, l2)
        self.program.decays[offset * self.program.itemsize] = l2
        self.parameters += math.prod(shape)
        return self._weight_in(self._trace.weights[f"{self.name}.{name}"])

    def tied_weight(self, layer: str, shape: Shape) -> Weight:
        slot = self._trace.weights.get(f"{layer}.weight")
        if slot is None or slot.shape != shape:
            found = f"has {slot.shape}" if slot else "has none, or comes later"
            raise ValueError(
                f"it needs a weight of {shape} to be tied to, but layer {layer} {found}; "
                "make the two mirror each other."
            )
        return self.program.tied(self._weight_in(slot))

    def _weight_in(self, slot: Slot) -> Weight:
        size, offset = math.prod(slot.shape), slot.span.start
        wanted = self._trace.gradients and not slot.frozen
        return Weight(
            self.program.fixed(size, "weights", offset),
            self.program.fixed(size, "gradient", offset) if wanted else None,
        )

    def statistic(self, name: str, size: int, start: float) -> Buffer:
        self._trace.statistics.add(f"{self.name}.{name}", (size,), Start(start))
        return self._trace.statistics.doubles(f"{self.name}.{name}")

    def branch(self, name: str, layers: Sequence[Layer], x: Tensor) -> Tensor:
        return self._trace.sequence(f"{self.name}.{name}", layers, x, self)


@dataclass(eq=False, repr=False)
class Trace:
    """One walk. Every walk of the same layers gives each weight the same place."""

    program: Program
    gradients: bool = False
    training: bool = False
    learning: bool = False
    stop: Stop | None = None
    probe: Callable[[Placed, Tensor], Tensor] | None = None  # sees each layer's output
    weights: Slots = field(default_factory=Slots)
    statistics: Slots = field(default_factory=Slots)
    placed: list[Placed] = field(default_factory=list)

    def run(self, layers: Sequence[Layer], x: Tensor) -> Tensor:
        try:
            return self.sequence("", layers, x, None)
        except _Stopped as stopped:
            return stopped.tensor

    def sequence(
        self, prefix: str, layers: Sequence[Layer], x: Tensor, block: Placed | None
    ) -> Tensor:
        # Whether a rectifier comes next, looking past neutral layers; from the last layer back.
        rectifier_next = [bool(block and block.before_rectifier)]
        for layer in reversed(layers[1:]):
            neutral = layer._kind is Kind.NEUTRAL
            rectifier_next.append(rectifier_next[-1] if neutral else layer._kind is Kind.RECTIFIER)
        for number, layer in enumerate(layers):
            site = Placed(
                self,
                f"{prefix}{number}",
                layer,
                layer.frozen or bool(block and block.frozen),
                rectifier_next.pop(),
            )
            self.placed.append(site)
            x = self._build(site, x)
        return x

    def _build(self, site: Placed, x: Tensor) -> Tensor:
        if self.stop == (site.name, False):
            raise _Stopped(x)
        try:
            y = site.layer._build(site, x)
        except LayerError:
            raise
        except ValueError as error:
            raise LayerError(f"{type(site.layer).__name__} (layer {site.name}): {error}") from None
        site.shape = y.shape
        if self.stop == (site.name, True):
            raise _Stopped(y)
        return self.probe(site, y) if self.probe else y
