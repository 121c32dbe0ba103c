"""What a layer is, and what it may ask of the network around it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, fields, replace
from enum import Enum, auto
from typing import Any, ClassVar, Protocol

from .._description import Description
from .._planner.program import Program, Shape, Tensor, Weight
from .._planner.steps import Buffer
from ._initializers import Start


class Site(Protocol):
    """One layer's place in a network that is being traced."""

    program: Program
    number: int  # from 1, and unlike any other layer's
    training: bool  # use noise and the batch's own moments
    learning: bool  # also update running statistics, and add penalties
    frozen: bool
    before_rectifier: bool
    flops: int  # for one row's forward pass, set by layers that multiply

    def weight(self, name: str, shape: Shape, start: Start, l2: float = 0.0) -> Weight: ...

    def tied_weight(self, layer: str, shape: Shape) -> Weight:
        """The weight of an earlier layer, which must have this shape."""

    def statistic(self, name: str, size: int, start: float) -> Buffer:
        """Doubles that are measured from the data, not trained."""

    def branch(self, name: str, layers: Sequence[Layer], x: Tensor) -> Tensor:
        """x after layers that are nested in this one."""


class Kind(Enum):
    """What a layer means for the starting weights of the one before it."""

    RECTIFIER = auto()
    NEUTRAL = auto()  # the next layer decides
    OTHER = auto()


class Layer(Description):
    """The base of all layers. With ``frozen=True``, training changes nothing in a layer."""

    frozen: bool = field(default=False, kw_only=True)

    _kind: ClassVar[Kind] = Kind.OTHER

    def _build(self, site: Site, x: Tensor) -> Tensor:
        """Declare the layer's weights, and add its operations to the program."""
        raise NotImplementedError


def checked_layers(layers: Any) -> tuple[Layer, ...]:
    if not isinstance(layers, Iterable):
        raise TypeError(f"layers must be a list, such as [{layers!r}].")
    found = tuple(layers)
    for number, layer in enumerate(found):
        if not isinstance(layer, Layer):
            mend = f"; call it, as in {layer.__name__}()" if isinstance(layer, type) else ""
            raise TypeError(f"Layer {number} is {layer!r}, which is not a fastnn layer{mend}.")
    return found


def mapped(value: Any, change: Callable[[Layer], Layer]) -> Any:
    """Layers, or any of their options, with every layer in them changed, however deep it lies."""
    if isinstance(value, tuple):
        return tuple(mapped(item, change) for item in value)
    if not isinstance(value, Layer):
        return value
    options = {option.name: mapped(getattr(value, option.name), change) for option in fields(value)}
    return change(replace(value, **options))
