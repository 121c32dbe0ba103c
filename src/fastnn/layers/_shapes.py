"""Layers that rearrange values."""

from dataclasses import dataclass

from .._planner import pointwise
from .._planner.program import Tensor
from ._base import Kind, Layer, Site


@dataclass(frozen=True, repr=False)
class Flatten(Layer):
    """Each row as one vector, with the channels varying fastest. It costs nothing."""

    _kind = Kind.NEUTRAL

    def _build(self, site: Site, x: Tensor) -> Tensor:
        return pointwise.reshape(x, (x.size,))
