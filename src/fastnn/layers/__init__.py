"""Layers: immutable descriptions, which hold options and no weights."""

from ._activations import GELU, LeakyReLU, ReLU, Sigmoid, Softmax, Tanh
from ._base import Layer
from ._blocks import Concat, Residual
from ._normalization import BatchNorm, Standardize
from ._pooling import AvgPool1d, AvgPool2d, GlobalAvgPool, MaxPool1d, MaxPool2d, Upsample2d
from ._products import Conv1d, Conv2d, ConvTranspose2d, Dense
from ._regularizers import Dropout, GaussianNoise, Sparsity
from ._shapes import Flatten, Reshape

__all__ = [
    "GELU",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm",
    "Concat",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "Dense",
    "Dropout",
    "Flatten",
    "GaussianNoise",
    "GlobalAvgPool",
    "Layer",
    "LeakyReLU",
    "MaxPool1d",
    "MaxPool2d",
    "ReLU",
    "Reshape",
    "Residual",
    "Sigmoid",
    "Softmax",
    "Sparsity",
    "Standardize",
    "Tanh",
    "Upsample2d",
]
