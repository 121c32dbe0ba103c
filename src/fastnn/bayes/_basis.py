"""The coordinates in which the solvers work. They change the arithmetic, and never the answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._arrays import Array
from .._data.rows import CHUNK_VALUES, slices
from .._kernels.direct import matmul
from .._kernels.logistic import Regression
from ._columns import dense_rows
from ._data import Data, Moments
from ._prior import Prior

# A column that differs from a combination of others by a smaller share is that combination.
LEAST_INDEPENDENCE = 1e-13

type Evaluate = Callable[..., tuple[float, Array, Array | None]]  # as `Regression.evaluate`


class Basis(NamedTuple):
    """A row's features are ((x - center)·scale, then any intercept's scale) times any rotation."""

    center: Array  # (columns,)
    scale: Array  # (features,)
    rotation: Array | None = None  # upper triangular

    @property
    def has_intercept(self) -> bool:
        return len(self.scale) > len(self.center)

    def features(self, rows: Array) -> Array:
        z = np.ones((len(rows), len(self.scale)))
        np.subtract(rows, self.center, out=z[:, : len(self.center)])
        z *= self.scale
        return z if self.rotation is None else matmul(z, self.rotation)

    def raw(self, coefficients: Array) -> Array:
        """(..., features) coefficients, as those of x's own columns and the intercept."""
        raw = (
            coefficients if self.rotation is None else coefficients @ self.rotation.T
        ) * self.scale
        if self.has_intercept:
            raw[..., -1] -= (raw[..., :-1] * self.center).sum(axis=-1)
        return np.asarray(raw)

    def raw_descent(self, gradient: Array) -> Array:
        """The move that shifts the raw coefficients by their own gradient. There is no rotation."""
        if not self.has_intercept:
            return np.asarray(gradient / self.scale**2)
        move = gradient / self.scale
        move[:, :-1] += move[:, -1:] * self.center
        move[:, -1] += (move[:, :-1] * self.center).sum(axis=1)
        return np.asarray(move / self.scale)

    def log_determinant(self) -> float:
        """Of `raw`."""
        stretch = 1 if self.rotation is None else np.abs(self.rotation.diagonal())
        return float(np.log(self.scale * stretch).sum())

    def objective(self, data: Data, prior: Prior) -> Evaluate:
        """The negative log posterior of every rank's rows. Rank 0 adds the prior."""
        mean, precision = prior.of_differences()
        mean, precision = mean / self.scale, (precision * self.scale**2)[..., None]
        if self.rotation is not None:
            mean = solve_triangular(self.rotation, mean.T).T
            precision = self.rotation.T @ (precision * self.rotation)
        regression = Regression(data.x, data.weights, self.center, self.scale)
        regression.model(data.labels, self.rotation, mean, precision * (not data.ranks.number))

        def summed(at: Array, *options: Any) -> tuple[float, Array, Array | None]:
            value, gradient, square = regression.evaluate(at, *options)
            data.ranks.add(both := np.append(gradient, value))
            if square is not None:
                data.ranks.add(square)
            return float(both[-1]), both[:-1], square

        return summed if data.ranks.count > 1 else regression.evaluate


def scaled_basis(data: Data, moments: Moments, total: float, prior: Prior) -> Basis:
    """One in which the Hessian's diagonal starts near 1. Sparse columns are not centred."""
    columns, features = len(moments.mean), prior.mean.shape[1]
    centred = features > columns and isinstance(data.x, np.ndarray)
    squares = np.ones(features)
    squares[:columns] = moments.variance if centred else moments.variance + moments.mean**2
    curvature = squares * (total / 4) + prior.precision[0]
    curvature[curvature == 0] = 1
    return Basis(moments.mean if centred else np.zeros(columns), curvature**-0.5)


def rotated_basis(basis: Basis, data: Data, prior: Prior) -> Basis:
    """One with orthogonal features, for columns so alike that their Hessian loses its digits.

    QR needs only half as many.
    """
    side = len(basis.scale)
    triangle = np.diag(np.sqrt(prior.precision[0]) * basis.scale) * (not data.ranks.number)
    for rows in slices(data.x.shape[0], max(side, CHUNK_VALUES // side // 4)):
        roots = 0.5 if data.weights is None else np.sqrt(data.weights[rows, None] / 4)
        stacked = np.vstack([triangle, roots * basis.features(dense_rows(data.x, rows))])
        triangle = np.asarray(np.linalg.qr(stacked, "r"))
    triangle = np.asarray(np.linalg.qr(np.vstack(data.ranks.gather(triangle)), "r"))
    if (dependent := np.abs(triangle.diagonal()) < LEAST_INDEPENDENCE).any():
        last = int(dependent.argmax())
        null = np.append(
            solve_triangular(triangle[:last, :last], -triangle[:last, last]) if last else [],
            np.eye(1, side - last),
        )
        raise ValueError(_collinearity(null, basis, data))
    return basis._replace(rotation=solve_triangular(triangle, np.eye(side)))


def _collinearity(null: Array, basis: Basis, data: Data) -> str:
    names = [
        repr(name) for name, part in zip(data.columns.names, null, strict=False) if abs(part) > 1e-6
    ]
    offsets = np.abs(
        null[: len(basis.center)] * basis.scale[: len(basis.center)] * basis.center
    ).sum()
    if basis.has_intercept and abs(basis.raw(null)[-1]) > 1e-6 * (basis.scale[-1] + offsets):
        names.append("the intercept")
    fault = f"{' and '.join(names)} are collinear" if len(names) > 1 else f"{names[0]} is always 0"
    return (
        f"The columns do not determine their coefficients: {fault}, "
        "and the prior is too flat to settle it; "
        'drop such a column, or use prior_scale="auto".'
    )
