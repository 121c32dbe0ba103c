"""What a layer is, and what it may ask of the network around it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Protocol

from .._description import Description
from .._planner.program import Program, Shape, Tensor, Weight
from .._planner.steps import Buffer
from ._initializers import Start


class Site(Protocol):
    """One layer's place in a network that is being traced."""

    program: Program
    before_rectifier: bool
    flops: int  # for one row's forward pass, set by layers that multiply

    def weight(self, name: str, shape: Shape, start: Start) -> Weight: ...

    def statistic(self, name: str, size: int, start: float) -> Buffer:
        """Doubles that are measured from the data, not trained."""


class Kind(Enum):
    """What a layer means for the starting weights of the one before it."""

    RECTIFIER = auto()
    NEUTRAL = auto()  # the next layer decides
    OTHER = auto()


@dataclass(frozen=True, repr=False)
class Layer(Description):
    """The base of all layers."""

    _kind: ClassVar[Kind] = Kind.OTHER

    def _build(self, site: Site, x: Tensor) -> Tensor:
        """Declare the layer's weights, and add its operations to the program."""
        raise NotImplementedError


def expect_images(x: Tensor) -> None:
    if len(x.shape) != 3:
        mend = "add a channel axis to input_shape" if len(x.shape) == 2 else "put it before any Dense"
        raise ValueError(f"it needs images (height, width, channels), but gets {x.shape}; {mend}.")
