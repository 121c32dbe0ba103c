"""Newton's method, kept in check by a line search or by Levenberg and Marquardt's damping."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv

from .._arrays import Array
from .._kernels.lbfgs_memory import Memory
from .._kernels.symmetric import Cholesky
from .line_search import backtrack
from .points import Iterate, Objective, Point, dot

# A damping of level n is 2**(n - MIDDLE_LEVEL) times the Hessian's mean diagonal.
MIDDLE_LEVEL = 60
FIRST_LEVEL = MIDDLE_LEVEL - 4
# Once the value has fallen to this share, the curvature has changed with it.
OUTDATED = 0.9
ROUGH_PIVOT = 1e-4  # a smaller share of the diagonal leaves a float too few digits to steer by


class Thrift(NamedTuple):
    """How to get by on few exact Hessians."""

    objective: Objective  # gives none
    sampled: Objective | None  # gives an estimate of everything, cheaply
    rough: Objective  # gives a Hessian that may have only a float's digits
    dearness: float  # how many evaluations without a Hessian cost as much as one with
    tol: float  # the decrement at which the caller will want an exact one

    def is_slow(self, decrement: float, rate: float) -> bool:
        """Whether reaching `tol` would cost more than a Hessian and the few steps that follow."""
        return bool(decrement * min(rate, 1) ** (self.dearness + 4) > self.tol)


def newton(
    objective: Objective, point: Point, first_step: float, noise: float
) -> Iterator[Iterate]:
    """The objective gives Hessians. It ends where one is singular."""
    step = 0.0
    while point.hessian and (factor := point.hessian.factor()) is not None:
        direction, slope = newton_direction(factor, point.gradient)
        yield Iterate(point, step, math.sqrt(-slope))
        ceiling = point.value + noise * abs(point.value)
        if not (found := backtrack(objective, point, direction, slope, first_step, ceiling)):
            return
        point, step = found


def thrifty_newton(
    objective: Objective, point: Point, thrift: Thrift, noise: float
) -> Iterator[Iterate]:
    """Like `newton`, but it keeps a Hessian L·Lᵀ for as long as that is cheaper than a new one.

    Meanwhile L-BFGS corrects it, in the coordinates Lᵀx, where it is the identity.
    """
    memory, factor, factored_at = Memory(len(point.x), float, 8), None, math.inf
    origin, may_round = np.zeros(len(point.x)), False
    before, heading, step, previous, source = point, origin, 0.0, math.inf, objective
    while True:
        if fresh := point.hessian is not None or point.value < OUTDATED * factored_at:
            factor, factored_at, memory.count = None, point.value, 0
            point, hessian = _steering(objective, thrift, point, source is thrift.rough)
            factor, may_round = hessian.factor(), suits_floats(hessian)
            del hessian
        if factor is None:
            return
        gradient = dtrsv(factor, point.gradient, lower=1)
        moved = Point(heading if step == 1 else step * heading, point.value, gradient)
        memory.move(None if fresh else before, moved)
        before, heading = Point(origin, point.value, gradient), memory.direction()
        slope = min(dot(gradient, heading), 0)
        yield Iterate(point, step, decrement := math.sqrt(-slope))

        # The share of the decrement that each further step should leave. A first correction's
        # says little.
        rate = min(0.1, decrement / math.sqrt(point.value or 1)) if fresh else decrement / previous
        if point.value + slope / 2 < OUTDATED * factored_at:
            source = thrift.objective if thrift.sampled else thrift.rough
        elif decrement * rate < thrift.tol / 3:
            source = objective
        else:
            is_slow = memory.count != 1 and thrift.is_slow(decrement, rate)
            source = thrift.rough if is_slow else thrift.objective
        if source is thrift.rough and not may_round:
            source = objective
        point, ceiling = point.first_order(), point.value + noise * abs(point.value)
        direction = dtrsv(factor, heading, lower=1, trans=1)
        if not (found := backtrack(source, point, direction, slope, 1, ceiling)):
            return
        (point, step), previous = found, decrement or math.inf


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
            if (factor := Cholesky(hessian.copy()).factor()) is not None:
                direction, slope = newton_direction(factor, gradient)
                trial = objective((point.x + direction).astype(point.x.dtype))
                if trial.value < point.value:
                    break
            level += 2
        promised = (damping * dot(direction, direction) - slope) / 2
        gain = (point.value - trial.value) / promised
        point, level = trial, max(1, level + (-2 if gain > 0.75 else 1 if gain < 0.25 else 0))
        yield point, level


def newton_direction(factor: Array, gradient: Array) -> tuple[Array, float]:
    """-H⁻¹g, and the slope along it. BLAS solves with a triangle on one thread."""
    half = dtrsv(factor, gradient, lower=1)
    return -dtrsv(factor, half, lower=1, trans=1), -dot(half, half)


def suits_floats(hessian: Cholesky | None) -> bool:
    """Whether the next Hessian, which will be like this one, could be a rough one."""
    return hessian is not None and hessian.least_pivot > 10 * ROUGH_PIVOT


def _steering(
    objective: Objective, thrift: Thrift, point: Point, is_rough: bool
) -> tuple[Point, Cholesky]:
    """The cheapest sound Hessian at the point, which keeps it only if it is exact."""
    if point.hessian and is_rough:
        if point.hessian.least_pivot > ROUGH_PIVOT:
            return point.first_order(), point.hessian
        point = point.first_order()
    elif not point.hessian and thrift.sampled:
        sample = thrift.sampled(point.x).hessian
        if sample and sample.least_pivot > 1e-9:
            return point, sample
    point = point if point.hessian else objective(point.x)
    assert point.hessian
    return point, point.hessian
