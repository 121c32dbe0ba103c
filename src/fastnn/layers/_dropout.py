"""Dropout."""

from dataclasses import dataclass

from .._options import real_number
from .._planner import pointwise
from .._planner.program import Tensor
from ._base import Kind, Layer, Site


@dataclass(frozen=True, eq=False, repr=False)
class Dropout(Layer):
    """In training, zeroes a share `rate` of the values and divides the rest by ``1 - rate``.

    It does nothing in prediction, or when frozen.
    """

    rate: float = 0.5

    _kind = Kind.NEUTRAL

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(rate=real_number(self.rate, "rate", 0, 1))

    def _build(self, site: Site, x: Tensor) -> Tensor:
        active = site.training and self.rate and not site.frozen
        return pointwise.dropout(site.program, x, self.rate, site.number) if active else x
