"""Walks the layers, letting each declare its weights and add its operations to a program."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._planner.program import Program, Shape, Tensor, Weight
from .._planner.steps import Buffer, Per
from ..layers import Layer
from ..layers._base import Kind
from ..layers._initializers import Start


@dataclass(frozen=True)
class Slot:
    """A named array's place in a flat vector."""

    span: slice
    shape: Shape
    start: Start


class Slots(dict[str, Slot]):
    size = 0

    def add(self, name: str, shape: Shape, start: Start) -> int:
        """Append an array, and return its offset."""
        offset, self.size = self.size, self.size + math.prod(shape)
        self[name] = Slot(slice(offset, self.size), shape, start)
        return offset


@dataclass
class Placed:
    """A layer in a network: its `Site` while it builds, and the record of it afterwards."""

    trace: "Trace" = field(repr=False)
    program: Program = field(repr=False)
    name: str
    layer: Layer
    before_rectifier: bool
    shape: Shape = ()
    parameters: int = 0
    flops: int = 0

    def weight(self, name: str, shape: Shape, start: Start) -> Weight:
        offset, size = self.trace.weights.add(f"{self.name}.{name}", shape, start), math.prod(shape)
        self.parameters += size
        gradient = self.program.fixed(size, "gradient", offset) if self.trace.gradients else None
        return Weight(self.program.fixed(size, "weights", offset), gradient)

    def statistic(self, name: str, size: int, start: float) -> Buffer:
        offset = self.trace.statistics.add(f"{self.name}.{name}", (size,), Start(start))
        return Buffer(8 * size, Per.CALL, "statistics", 8 * offset)


@dataclass
class Trace:
    """One walk. Every walk of the same layers gives each weight the same place."""

    program: Program
    gradients: bool = False
    weights: Slots = field(default_factory=Slots)
    statistics: Slots = field(default_factory=Slots)
    placed: list[Placed] = field(default_factory=list)

    def run(self, layers: Sequence[Layer], x: Tensor, count: int | None = None) -> Tensor:
        """x after the first `count` layers."""
        for number, layer in enumerate(layers[:count]):
            kinds = (later._kind for later in layers[number + 1 :])
            decisive = next((kind for kind in kinds if kind is not Kind.NEUTRAL), Kind.OTHER)
            site = Placed(self, self.program, str(number), layer, decisive is Kind.RECTIFIER)
            self.placed.append(site)
            try:
                x = layer._build(site, x)
            except ValueError as error:
                raise ValueError(f"{type(layer).__name__} (layer {site.name}): {error}") from None
            site.shape = x.shape
        return x
