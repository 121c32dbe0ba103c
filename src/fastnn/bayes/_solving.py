"""Finds the mode of a regression's posterior, and the Hessian there."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._kernels.lbfgs_memory import Memory
from .._kernels.symmetric import Cholesky
from .._solvers.descent import descent, fixed_descent
from .._solvers.lbfgs import lbfgs
from .._solvers.newton import Thrift, newton, newton_direction, suits_floats, thrifty_newton
from .._solvers.points import MOST_HESSIAN_SIDE, Iterate, Objective, Point
from ._basis import Basis, Evaluate, rotated_basis
from ._data import Data
from ._prior import Prior
from ._separation import check_separation

NOISE = 1e-13  # of the objective, as a share of it
LEAST_PIVOT = 1e-9  # below this, the covariance would have under six sound digits
SAMPLE_ROWS = 10  # at the least, for each feature, in a Hessian that only steers
DEAR_HESSIAN = 1e6  # multiply-adds


class Settings(NamedTuple):
    solver: str
    step_size: float | None
    max_iter: int
    tol: float


PROBE = Settings("newton", None, 200, 1e-6)


class Mode(NamedTuple):
    basis: Basis
    at: Array  # (logits, features), in the basis
    value: float
    factor: Array | None  # the Hessian's, if that fits
    converged: bool
    trace: list[tuple[float, float, float]]  # value, decrement and step, from the start on

    def log_evidence(self, prior: Prior) -> float:
        """By Laplace's approximation. What has a flat prior counts with a density of 1."""
        assert self.factor is not None
        volume = self.basis.log_determinant() + math.log(2 * math.pi) / 2 * prior.is_flat.sum()
        width = len(self.at) * volume - np.log(self.factor.diagonal()).sum()
        return float(prior.log_determinant() / 2 + width - self.value)


def find_mode(data: Data, prior: Prior, basis: Basis, start: Array, settings: Settings) -> Mode:
    """`start` is (logits, features), in the basis."""
    may_be_endless = prior.leaves_free(len(basis.center)) and start.size <= MOST_HESSIAN_SIDE
    if may_be_endless and settings.solver != "newton":  # the others would take long to find out
        find_mode(data, prior, basis, start, PROBE)
    mode = _solve(data, prior, basis, start, settings, LEAST_PIVOT)
    if mode.factor is not None or start.size > MOST_HESSIAN_SIDE:
        return mode
    rotated = rotated_basis(basis, data, prior)
    if settings.solver == "gradient" and settings.step_size:  # its steps are in raw units
        assert rotated.rotation is not None
        start = np.linalg.solve(rotated.rotation, mode.at.T).T
        settings = settings._replace(max_iter=0)
        mode = _solve(data, prior, rotated, start, settings, 1e-15)._replace(trace=mode.trace)
    else:
        mode = _solve(data, prior, rotated, np.zeros_like(start), settings, 1e-15)
    if mode.factor is None:
        raise ValueError(
            "The posterior is too flat in some direction for float64, as when the classes are all "
            'but separated under a very wide prior; use a smaller prior_scale, or "auto".'
        )
    return mode


def _solve(
    data: Data, prior: Prior, basis: Basis, start: Array, settings: Settings, least_pivot: float
) -> Mode:
    evaluate, trace, converged = basis.objective(data, prior), [], False
    has_hessian, is_free = start.size <= MOST_HESSIAN_SIDE, prior.leaves_free(len(basis.center))

    def factored(point: Point) -> tuple[Point, Array | None]:
        if point.hessian is None and has_hessian:
            point = _with_hessian(evaluate, point.x)
        return point, point.hessian.factor(least_pivot) if point.hessian else None

    point, factor, wanted = None, None, settings.tol
    for point, step, decrement in _iterates(evaluate, data, basis, start, settings):
        trace.append((point.value, decrement, step))
        reach = _last_reach(point, settings.tol)
        if settings.solver == "newton":
            converged = point.hessian is not None and decrement <= reach
        elif decrement <= wanted:  # by the solver's own guess at the Hessian, which may be far out
            point, factor = factored(point)
            exact = 0 if factor is None else math.sqrt(-newton_direction(factor, point.gradient)[1])
            converged = exact <= reach
            wanted = 0 if converged else decrement * reach / exact / 10
        # Without its digits, a Hessian steers nowhere. Under a flat prior that may be separation.
        is_lost = point.hessian and point.hessian.least_pivot <= least_pivot and not is_free
        if converged or len(trace) > settings.max_iter or (is_lost and basis.rotation is None):
            break
    if point is None:
        point = Point(start.ravel(), *evaluate(start.ravel())[:2])
    if not converged or settings.solver == "newton":
        point, factor = factored(point)
    if converged and factor is not None:  # a last step, too short to change the Hessian
        direction, slope = newton_direction(factor, point.gradient)
        point = point._replace(x=point.x + direction, value=point.value + slope / 2)
    mode = Mode(basis, point.x.reshape(start.shape), point.value, factor, converged, trace)
    if is_free:
        curvature = (lambda: evaluate(mode.at.ravel(), True)[2]) if has_hessian else None
        check_separation(data, prior, basis, mode.at, curvature, mode.factor, settings.tol)
    return mode


def _with_hessian(evaluate: Evaluate, at: Array, every: int = 1, rough: bool = False) -> Point:
    value, gradient, hessian = evaluate(at, True, every, rough)
    assert hessian is not None
    return Point(at, value, gradient, Cholesky(hessian))


def _last_reach(point: Point, tol: float) -> float:
    """The decrement of a step that changes the logits, and so the Hessian, by about tol."""
    return tol * math.sqrt(max(point.value, 1))


def _iterates(
    evaluate: Evaluate, data: Data, basis: Basis, start: Array, settings: Settings
) -> Iterator[Iterate]:
    def first_order(at: Array) -> Point:
        return Point(at, *evaluate(at)[:2])

    def second_order(at: Array) -> Point:
        return _with_hessian(evaluate, at)

    def rough(at: Array) -> Point:
        return _with_hessian(evaluate, at, rough=True)

    def raw_descent(gradient: Array) -> Array:
        return basis.raw_descent(gradient.reshape(start.shape)).ravel()

    at, step = start.ravel(), settings.step_size
    if settings.solver == "lbfgs":
        memory = Memory(start.size, float, 20)
        return lbfgs(first_order, first_order(at), memory, first_step=step or 1, noise=NOISE)
    if settings.solver == "gradient":
        if step and basis.rotation is None:
            return fixed_descent(first_order, first_order(at), step, raw_descent)
        return descent(first_order, first_order(at), NOISE)
    rows = data.ranks.total(data.x.shape[0])
    if step or rows * start.size**2 / 2 < DEAR_HESSIAN:
        return newton(second_order, second_order(at), step or 1, NOISE)

    # An odd stride, so that rows of alternating kinds are all seen.
    every, latest = min(rows // (SAMPLE_ROWS * start.shape[1]), 15) | 1, None

    def sampled(at: Array) -> Point:
        nonlocal latest
        if latest is None or latest.x is not at:
            may_round = suits_floats(latest.hessian if latest else None)
            latest = _with_hessian(evaluate, at, every, may_round)
        return latest

    if every > 1:
        at = _near_sample_mode(sampled, at, every)
    point = (first_order if every > 1 else second_order)(at)
    dearness = 2 + start.size / 17  # a Hessian's products, beside the time that reading x takes
    estimate = sampled if every > 1 else None
    thrift = Thrift(first_order, estimate, rough, dearness, _last_reach(point, settings.tol))
    return thrifty_newton(second_order, point, thrift, NOISE)


def _near_sample_mode(sampled: Objective, at: Array, every: int) -> Array:
    """A cheap start. The sample's own mode is off by a squared decrement of about every·len(at),
    so steps that are not well beyond that gain nothing."""
    for iterate in itertools.islice(newton(sampled, sampled(at), 1, NOISE), 8):
        at = iterate.point.x
        if iterate.decrement**2 < 3 * every * len(at):
            break
    return at
