"""Layers: immutable descriptions, which hold options and no weights."""

from ._activations import ReLU
from ._base import Layer
from ._normalization import Standardize
from ._pooling import MaxPool2d
from ._products import Conv2d, Dense
from ._shapes import Flatten

__all__ = ["Conv2d", "Dense", "Flatten", "Layer", "MaxPool2d", "ReLU", "Standardize"]
