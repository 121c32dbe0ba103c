"""A regression's checked rows, labels and weights, and the moments of its columns."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._data.labels import class_numbers, label_array, listed
from .._data.schema import row_weights
from .._kernels.logistic import Regression
from .._ranks import ALONE, Ranks
from ._columns import Columns, Matrix, dense_rows

MOST_CLASSES = 1000
ROUNDING = 1e-15  # a column whose deviation is a smaller share of its mean is constant


class Data(NamedTuple):
    columns: Columns
    x: Matrix
    classes: Array  # sorted
    labels: Array  # their numbers
    weights: Array | None
    ranks: Ranks


class Moments(NamedTuple):
    """Weighted, for each column."""

    mean: Array
    variance: Array
    is_indicator: Array


def checked_data(
    columns: Columns,
    x: Matrix,
    y: Any,
    weights: Any,
    classes: Array | None = None,
    ranks: Ranks = ALONE,
) -> Data:
    """By default, the classes are those of the rows that have any weight."""
    rows, labels = x.shape[0], label_array(y, "y")
    if not rows:
        raise ValueError("x has no rows; pass at least one of each class.")
    if labels.shape not in ((rows,), (rows, 1)):
        mend = "; for one-hot rows, pass y.argmax(axis=1)" * (labels.shape[:1] == (rows,))
        raise ValueError(
            f"y must be ({rows},), a label for each row of x, but it is {labels.shape}{mend}."
        )
    labels = labels.ravel()
    if weights is not None:
        weights = row_weights(weights, rows, "sample_weight")
        if not weights.any():
            raise ValueError("Every sample_weight is zero; give some rows of each class a weight.")
        labels = np.where(weights > 0, labels, labels[weights.argmax()])
    if classes is not None:
        return Data(columns, x, classes, class_numbers(labels, classes, "y"), weights, ranks)
    return Data(columns, x, *_classes_and_numbers(labels, ranks), weights, ranks)


def moments(data: Data, total: float) -> Moments:
    """This is also the check that x is finite. `total` is the sum of the weights."""
    if not data.columns.width:
        return Moments(np.zeros(0), np.zeros(0), np.zeros(0, bool))
    # Measuring from a row that counts keeps the digits, and a constant exactly constant.
    row = 0 if data.weights is None else int(data.weights.argmax())
    if not np.isfinite(origin := dense_rows(data.x, slice(row, row + 1))[0]).all():
        data.columns.check_finite(data.x)
    origin = data.ranks.first(origin)
    if isinstance(data.x, np.ndarray):
        sums = Regression(data.x, data.weights, origin, np.ones(len(origin))).moments()
    else:
        sums = _sparse_sums(data, origin)
    if not np.isfinite(sums).all():
        data.columns.check_finite(data.x)
        name = data.columns.names[np.argmin(np.isfinite(sums).all(axis=0))]
        raise ValueError(f"The squares of column {name!r} overflow; divide it by a constant.")
    sums = data.ranks.total(sums)
    shift, square = sums[:2] / total
    mean, variance = origin + shift, square - shift * shift
    variance[variance <= (ROUNDING * mean) ** 2] = 0
    return Moments(mean, variance, sums[2] == 0)


def _classes_and_numbers(labels: Array, ranks: Ranks) -> tuple[Array, Array]:
    # Two classes nearly always both show in a few rows, and then the rest need no sorting.
    few = sorted(set(labels[:: 1 + len(labels) // 256].tolist()))
    if len(few) == 2 and ranks.count == 1:
        second = labels == few[1]
        if np.count_nonzero(second) + np.count_nonzero(labels == few[0]) == len(labels):
            return np.array(few, labels.dtype), second.astype(np.int32)
    classes = np.unique(np.concatenate(ranks.gather(np.unique(labels))))
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes[0].item()!r}; pass rows of at least two.")
    if len(classes) > MOST_CLASSES or (
        len(classes) > 2 and labels.dtype.kind == "f" and (classes % 1).any()
    ):
        raise ValueError(
            f"y has {len(classes):,} different values, {listed(classes)}, which look continuous; "
            f"pass class labels, of at most {MOST_CLASSES:,} classes."
        )
    return classes, np.searchsorted(classes, labels.astype(classes.dtype, copy=False)).astype(
        np.int32
    )


def _sparse_sums(data: Data, origin: Array) -> Array:
    """The same sums as the kernel's."""
    x, weights = data.x, np.ones(data.x.shape[0]) if data.weights is None else data.weights
    total = weights.sum()

    def summed(values: Array) -> Array:
        return np.asarray(type(x)((values, x.indices, x.indptr), x.shape).T @ weights)

    with np.errstate(all="ignore"):
        gaps, blank = x.data - origin[x.indices], total - summed(np.ones(x.nnz))
        blank[blank < 1e-12 * total] = 0
        sums = summed(gaps) - blank * origin, summed(gaps * gaps) + blank * origin**2
        return np.array([*sums, summed(np.abs(x.data * (x.data - 1)))])
