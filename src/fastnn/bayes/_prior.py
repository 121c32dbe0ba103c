"""The Gaussian prior, and what it implies for the differences between classes.

Only differences between logits reach the likelihood. So with more than two classes the solvers fit
each class's difference from class 0, and the part that all classes share keeps its prior.
"""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_numbers
from ._data import Data, Moments

AUTO_SCALE = 2.5


class Prior(NamedTuple):
    """Each array is (1 or classes, features), with any intercept as the last feature."""

    mean: Array
    precision: Array  # 0 where it is flat

    @property
    def is_flat(self) -> Array:
        return np.asarray(self.precision[0] == 0)

    def leaves_free(self, columns: int) -> bool:
        """Whether it is flat for any coefficient but the intercept."""
        return bool(np.count_nonzero(self.precision[0, :columns]) < columns)

    def of_differences(self) -> tuple[Array, Array]:
        """The mean, (logits, features), and the precision, (logits, logits, features)."""
        if len(self.mean) == 1:
            return self.mean, self.precision[None]
        later = self.precision[1:]
        precision = later * (np.eye(len(later))[:, :, None] - self._shares()[1:, None])
        return self.mean[1:] - self.mean[0], precision

    def log_determinant(self) -> float:
        """Of that precision, over the features where it is not flat."""
        proper = self.precision[:, ~self.is_flat]
        return float(np.log(proper).sum() - (len(proper) > 1) * np.log(proper.sum(axis=0)).sum())

    def for_each_class(self, differences: Array, *, linear: bool = False) -> Array:
        """(..., logits, features) as (..., 1 or classes, features), with the likeliest shared part.

        Under a flat prior they sum to 0. With `linear`, they are deviations from a mean.
        """
        if len(self.mean) == 1:
            return differences
        every = np.concatenate([np.zeros_like(differences[..., :1, :]), differences], axis=-2)
        gaps = (0 if linear else self.mean * ~self.is_flat) - every
        return np.asarray(every + (self._shares() * gaps).sum(axis=-2, keepdims=True))

    def shared_deviation(self) -> Array:
        """For each feature, the standard deviation of that part given the differences."""
        total = self.precision.sum(axis=0)
        known = self.is_flat | (len(self.mean) == 1)
        return np.asarray(np.where(known, np.inf, total) ** -0.5)

    def _shares(self) -> Array:
        weights = np.where(self.is_flat, 1, self.precision)
        return np.asarray(weights / weights.sum(axis=0))


def auto_scale(moments: Moments) -> Array:
    unscaled = moments.is_indicator | (moments.variance == 0)
    return np.asarray(AUTO_SCALE / np.sqrt(np.where(unscaled, 1, moments.variance)))


def in_column_order(value: Any, name: str, data: Data) -> Any:
    """A pandas prior, by its labels: a row for each coefficient, and a column for each class."""
    if not hasattr(value, "iloc"):
        return value
    wanted = data.columns.names if data.columns.given else [], list(map(str, data.classes.tolist()))
    for axis, (index, names) in enumerate(zip(value.axes, wanted, strict=False)):
        labels = list(map(str, index))
        if sorted(labels) == sorted(set(names)):
            value = value.take([labels.index(each) for each in names], axis=axis)
        elif names and labels != names and list(index) != list(range(len(index))):
            raise ValueError(f"{name} has the labels {labels}, but needs {names}; rename them.")
    return value


def checked_prior(mean: Any, scale: Any, columns: int, classes: int, intercept: bool) -> Prior:
    """From numbers, or arrays with one for each column, or for each column and class."""
    both = np.zeros((2, 1 if classes == 2 else classes, columns + intercept))
    mean, scale = (
        _shaped(mean, "prior_mean", both.shape[1], columns),
        _shaped(scale, "prior_scale", both.shape[1], columns),
    )
    if not np.isfinite(mean).all():
        raise ValueError(f"prior_mean must be finite, but got {mean}.")
    if not (scale > 1e-150).all():
        raise ValueError(
            f"prior_scale must be above 0, or np.inf for a flat prior, but got {scale.min()}."
        )
    both[0, :, :columns], both[1, :, :columns] = mean, (1 / scale) ** 2
    if scale.ndim == 2 and ((both[1] == 0) != (both[1, 0] == 0)).any():
        raise ValueError("prior_scale must be np.inf for all of a feature's classes, or for none.")
    return Prior(both[0], both[1])


def _shaped(value: Any, name: str, lines: int, columns: int) -> Array:
    array = as_numbers(value, name).astype(float, copy=False)
    shapes = [(columns,), (columns, lines)][: 1 + (lines > 1)]
    if array.ndim and array.shape not in shapes:
        raise ValueError(
            f"{name} must be a number, or of shape {' or '.join(map(str, shapes))} like the "
            f"coefficients, but it is {array.shape}."
        )
    return array.T
