"""Finds the mode of a regression's posterior, and the Hessian there."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._kernels.logistic import Regression
from .._solvers.descent import descent, fixed_descent
from .._solvers.lbfgs import Memory, lbfgs
from .._solvers.newton import factorize, newton, reusing
from .._solvers.points import MOST_HESSIAN_SIDE, Iterate, Point
from ._basis import Basis, rotated_basis
from ._data import Data
from ._prior import Prior
from ._separation import check_separation

NOISE = 1e-13  # of the objective, as a share of it
LEAST_PIVOT = 1e-9  # below this, the covariance would have under six sound digits
SAMPLE_ROWS = 30  # for each coefficient, in a Hessian that only steers
DEAR_HESSIAN = 3e6  # multiply-adds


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
    may_be_endless = prior.is_flat[: len(basis.center)].any() and start.size <= MOST_HESSIAN_SIDE
    if may_be_endless and settings.solver != "newton":  # the others would take long to find out
        find_mode(data, prior, basis, start, PROBE)
    mode = _solve(data, prior, basis, start, settings, LEAST_PIVOT)
    if mode.factor is not None or start.size > MOST_HESSIAN_SIDE:
        return mode
    rotated = rotated_basis(basis, data, prior)
    if settings.solver == "gradient" and settings.step_size:  # its steps are in raw units
        assert rotated.rotation is not None
        start, settings = (
            np.linalg.solve(rotated.rotation, mode.at.T).T,
            settings._replace(max_iter=0),
        )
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
    regression, trace, converged = basis.regression(data, prior), [], False
    point = None
    for point, step, decrement in _iterates(regression, data, basis, start, settings):
        trace.append((point.value, decrement, step))
        # What Newton's method says without the exact Hessian is only a guess.
        converged = decrement <= settings.tol and (
            settings.solver != "newton" or point.hessian is not None
        )
        if converged or len(trace) > settings.max_iter:
            break
    if point is None or (point.hessian is None and start.size <= MOST_HESSIAN_SIDE):
        at = start.ravel() if point is None else point.x
        point = Point(at, *regression.evaluate(at, True))
    solved = (
        None if point.hessian is None else factorize(point.hessian, point.gradient, least_pivot)
    )
    mode = Mode(
        basis, point.x.reshape(start.shape), point.value, solved and solved[0], converged, trace
    )
    if prior.is_flat[: len(basis.center)].any():
        check_separation(data, prior, basis, mode.at, point.hessian, mode.factor, settings.tol)
    return mode


def _iterates(
    regression: Regression, data: Data, basis: Basis, start: Array, settings: Settings
) -> Iterator[Iterate]:
    def first_order(at: Array) -> Point:
        return Point(at, *regression.evaluate(at))

    def second_order(at: Array) -> Point:
        return Point(at, *regression.evaluate(at, True))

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
    rows = data.x.shape[0]
    if step or rows * start.size**2 / 2 < DEAR_HESSIAN:
        return newton(second_order, second_order(at), step or 1, NOISE)

    def thrifty() -> Iterator[Iterate]:
        last = at
        for iterate in _approach(regression, at, rows, settings.tol):
            last = iterate.point.x
            if iterate.decrement <= settings.tol / 2:
                break
            yield iterate
        yield from newton(second_order, second_order(last), 1, NOISE)

    return thrifty()


def _approach(regression: Regression, at: Array, rows: int, tol: float) -> Iterator[Iterate]:
    """Newton's method with Hessians from a sample of the rows, each used for several steps."""
    every = max(1, rows // (SAMPLE_ROWS * len(at))) | 1

    def exact(at: Array) -> Point:
        return Point(at, *regression.evaluate(at))

    def sampled(at: Array) -> Point:
        return Point(at, *regression.evaluate(at, True, every))

    if every > 4:  # then the sample's own mode is a cheap start
        for iterate in itertools.islice(newton(sampled, sampled(at), 1, NOISE), 8):
            at = iterate.point.x
            if iterate.decrement**2 < every * len(at):
                break
    point, first = exact(at), 0
    for _ in range(6):
        hessian = sampled(point.x).hessian
        assert hessian is not None
        if not (solved := factorize(hessian, point.gradient, LEAST_PIVOT)):
            return
        hessian, start = None, point
        for iterate in itertools.islice(reusing(exact, point, solved[0], NOISE), first, 25):
            point = iterate.point
            yield iterate
            if point.value < 0.85 * start.value:  # the curvature has changed with it
                break
        else:
            return
        first, solved = 1, None
