"""Under a flat prior, classes that a plane separates have no best fit."""

from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._data.rows import CHUNK_VALUES, slices
from ._basis import Basis
from ._data import Data
from ._prior import Prior


def check_separation(
    data: Data,
    prior: Prior,
    basis: Basis,
    at: Array,
    curvature: Callable[[], Array | None] | None,
    factor: Array | None,
    tol: float,
) -> None:
    """A solver then runs off in a direction whose curvature, at first near 1, vanishes."""
    vanished = max(1e-6, 100 * tol**2)  # along such a run, the curvature is about the decrement²
    if factor is not None and factor.diagonal().min() ** 2 > vanished:
        return
    suspects, hessian = [at], curvature() if curvature else None
    if hessian is not None and np.isfinite(hessian).all():
        curvatures, directions = np.linalg.eigh(hessian, "U")
        level = directions[:, curvatures < vanished]
        suspects.append((level @ (at.ravel() @ level)).reshape(at.shape))
    for suspect in suspects:
        direction = (
            basis.raw(suspect * (prior.is_flat if basis.rotation is None else 1)) * prior.is_flat
        )
        if _separates(data, direction):
            columns = len(basis.center)
            scaled: Array = direction[:, :columns] / basis.scale[:columns]
            sizes = abs(scaled).max(axis=0)
            names = [data.columns.names[i] for i in np.flatnonzero(sizes > 1e-3 * sizes.max())]
            raise ValueError(
                f"Perfect separation: the columns {names[:12]}{' and more' * (len(names) > 12)} "
                "tell some rows' class with certainty, so under a flat prior their coefficients "
                'grow without end; use prior_scale="auto" or a finite number.'
            )


def _separates(data: Data, direction: Array) -> bool:
    """Whether moving that way costs no row anything, and has made some all but certain."""
    columns, worst, best = data.x.shape[1], 0.0, 0.0
    every = np.vstack([np.zeros(direction.shape[1]), direction])
    for rows in slices(data.x.shape[0], max(1, CHUNK_VALUES // max(every.shape))):
        logits = data.x[rows] @ every[:, :columns].T + every[:, columns:].sum(axis=1)
        margins = np.take_along_axis(logits, data.labels[rows, None], 1) - logits
        margins = margins if data.weights is None else margins[data.weights[rows] > 0]
        worst, best = margins.min(initial=worst), margins.max(initial=best)
    ends = np.array(data.ranks.gather((worst, best)))
    # Margins are log-odds: a thousandth is the solver's slack, and 3 is a chance of 95%.
    return bool(ends.min() >= -1e-3 and ends.max() > 3)
