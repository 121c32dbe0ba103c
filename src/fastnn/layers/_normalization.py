"""Layers that centre and scale."""

from dataclasses import dataclass

from .._planner import rows
from .._planner.program import Tensor
from ._base import Layer, Site


@dataclass(frozen=True, repr=False)
class Standardize(Layer):
    """``(x - mean) * scale``, for each channel of an image or feature of a table.

    The first `fit` measures both from the training rows, so that the result has mean 0 and variance
    1; a constant channel gets a scale of 1. Until then the layer changes nothing.
    """

    def _build(self, site: Site, x: Tensor) -> Tensor:
        mean, scale = site.statistic("mean", x.shape[-1], 0), site.statistic("scale", x.shape[-1], 1)
        return rows.standardize(site.program, x, mean, scale)
