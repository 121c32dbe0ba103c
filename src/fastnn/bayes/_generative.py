"""Softmax layers in closed form: Bayes' rule, for features from a known family."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import ops
from .._arrays import Array, as_numbers, first_row
from .._data.rows import CHUNK_VALUES, slices
from ._columns import dense_rows, read_table
from ._data import Data, checked_data


class OutputLayer(NamedTuple):
    """``softmax(features @ weight + bias)`` is the probability of each of `classes`."""

    weight: Array
    bias: Array
    classes: Array


def exponential_layer(features: ArrayLike, labels: ArrayLike) -> OutputLayer:
    """For features of at least 0, as after a ReLU, that are independent and exponential in a class.

    A weight is -1 over its feature's mean in its class. Where a feature is dead in a class, that
    mean is as if one more row had the overall mean. One that is dead everywhere gets weights of 0.
    """
    data, counts, means = _class_means(features, labels)
    if data.x.min(initial=0) < 0:
        row = first_row(data.x < 0)
        raise ValueError(
            f"Row {row} of the features has {data.x[row].min()}, "
            "but exponential ones are at least 0; use gaussian_layer."
        )
    overall = counts @ means / counts.sum()
    alive = overall > 0
    rates = 1 / np.where(alive, np.maximum(means, overall / (counts[:, None] + 1)), 1)
    bias = np.log(rates).sum(axis=1) + np.log(counts / counts.sum())
    return OutputLayer(np.where(alive, -rates, 0).T, bias, data.classes)


def gaussian_layer(features: ArrayLike, labels: ArrayLike) -> OutputLayer:
    """For Gaussian features whose covariance all classes share: linear discriminant analysis.

    Directions in which no class varies, such as dead features, are ignored.
    """
    data, counts, means = _class_means(features, labels)
    covariance = np.zeros((data.columns.width,) * 2)
    for rows in _chunks(data):
        deviations = dense_rows(data.x, rows) - means[data.labels[rows]]
        covariance += ops.matmul(deviations.T, deviations) / counts.sum()
    spread = np.sqrt(covariance.diagonal())
    scale = 1 / np.where(spread > 1e-13 * np.abs(means).max(axis=0), spread, np.inf)
    precision = (
        scale * np.linalg.pinv(scale * covariance * scale[:, None], 1e-10, True) * scale[:, None]
    )
    # A shift of all logits changes nothing, and this one keeps them small.
    center = counts @ means / counts.sum()
    weight = precision @ (means - center).T
    bias = np.log(counts / counts.sum()) - ((means + center) * weight.T).sum(axis=1) / 2
    return OutputLayer(weight, bias, data.classes)


def _class_means(features: ArrayLike, labels: ArrayLike) -> tuple[Data, Array, Array]:
    """The data, and each class's count and mean. Images are flattened, as by `Dense`."""
    array = as_numbers(features, "features")
    data = checked_data(
        *read_table(array.reshape(len(array), -1) if array.ndim > 2 else array), labels, None
    )
    data.columns.check_finite(data.x)
    counts = np.bincount(data.labels)
    members = np.eye(len(counts))
    sums = sum(
        ops.matmul(members[data.labels[rows]].T, dense_rows(data.x, rows)) for rows in _chunks(data)
    )
    return data, counts, sums / counts[:, None]


def _chunks(data: Data) -> list[slice]:
    return list(slices(len(data.x), 1 + CHUNK_VALUES // max(data.columns.width, len(data.classes))))
