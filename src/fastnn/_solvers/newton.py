"""Newton's method, kept in check by a line search or by Levenberg and Marquardt's damping."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dposv

from .._arrays import Array
from .lbfgs import Memory, lbfgs
from .line_search import backtrack
from .points import Iterate, Objective, Point, dot

# A damping of level n is 2**(n - MIDDLE_LEVEL) times the Hessian's mean diagonal.
MIDDLE_LEVEL = 60
FIRST_LEVEL = MIDDLE_LEVEL - 4


def factorize(
    hessian: Array, gradient: Array, least_pivot: float = 0.0
) -> tuple[Array, Array] | None:
    """The lower triangle L with H = L·Lᵀ, and H⁻¹g; above L's diagonal is rubbish.

    None if a squared pivot is not above `least_pivot` times its diagonal entry, whose rounding
    would then swamp it.
    """
    factor, solution, failed = dposv(hessian.T, gradient, 1)
    if failed or (
        least_pivot and not (factor.diagonal() ** 2 > least_pivot * hessian.diagonal()).all()
    ):
        return None
    return factor, solution


def newton(
    objective: Objective, point: Point, first_step: float, noise: float
) -> Iterator[Iterate]:
    """The objective gives Hessians. It ends where one is singular."""
    step = 0.0
    while point.hessian is not None and (solved := factorize(point.hessian, point.gradient)):
        direction, solved = -solved[1], None
        slope = dot(point.gradient, direction)
        yield Iterate(point, step, math.sqrt(abs(slope)))
        ceiling = point.value + noise * abs(point.value)
        if not (found := backtrack(objective, point, direction, slope, first_step, ceiling)):
            return
        point, step = found


def reusing(objective: Objective, point: Point, factor: Array, noise: float) -> Iterator[Iterate]:
    """Newton's method with one approximate Hessian L·Lᵀ, which L-BFGS corrects as it goes."""
    origin, latest = point.x, point

    def whitened(offset: Array, found: Point | None = None) -> Point:
        nonlocal latest
        latest = found or objective(origin + dtrsv(factor, offset, lower=1, trans=1))
        return Point(offset, latest.value, dtrsv(factor, latest.gradient, lower=1))

    start, memory = whitened(np.zeros(len(origin)), point), Memory(len(origin), float, 10)
    for iterate in lbfgs(whitened, start, memory, first_step=1, noise=noise):
        if iterate.point.value != latest.value:  # the line search has failed
            return
        yield iterate._replace(point=latest)


def levenberg_marquardt(
    objective: Objective, curvature: Callable[[Array], Array], point: Point, level: int
) -> Iterator[tuple[Point, int]]:
    """Each step's point, with the level of damping from which to go on."""
    while True:
        hessian = curvature(point.x)
        diagonal, gradient = hessian.diagonal().copy(), point.gradient.astype(float)
        while True:
            if level > 2 * MIDDLE_LEVEL:
                return
            damping = 2.0 ** (level - MIDDLE_LEVEL) * (float(diagonal.mean()) or 1)
            np.fill_diagonal(hessian, diagonal + damping)
            if solved := factorize(hessian, gradient):
                trial = objective((point.x - solved[1]).astype(point.x.dtype))
                if trial.value < point.value:
                    break
            level += 2
        promised = (dot(gradient, solved[1]) + damping * dot(solved[1], solved[1])) / 2
        gain = (point.value - trial.value) / promised
        point, level = trial, max(1, level + (-2 if gain > 0.75 else 1 if gain < 0.25 else 0))
        yield point, level
