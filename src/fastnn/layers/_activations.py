"""Layers that apply a fixed function."""

from dataclasses import dataclass

from .._planner import pointwise
from .._planner.program import Tensor
from ._base import Kind, Layer, Site


@dataclass(frozen=True, repr=False)
class ReLU(Layer):
    """``max(x, 0)``."""

    _kind = Kind.RECTIFIER

    def _build(self, site: Site, x: Tensor) -> Tensor:
        return pointwise.relu(site.program, x)
