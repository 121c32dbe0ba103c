"""How far to go along a direction. `noise` is the share of a value that may be rounding."""

import math
from typing import NamedTuple

from .._arrays import Array
from .points import Objective, Point, dot

SUFFICIENT = 1e-4  # of the decrease that the slope promises
FLATTENED = 0.9  # of the slope
MOST_TRIALS = 40


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float


def backtrack(
    objective: Objective, start: Point, direction: Array, slope: float, step: float, ceiling: float
) -> tuple[Point, float] | None:
    """The first of ever shorter steps that ends sufficiently far below the `ceiling`."""
    for _ in range(MOST_TRIALS):
        point = objective(start.x + (direction if step == 1 else step * direction))
        if point.value <= ceiling + SUFFICIENT * step * slope:
            return point, step
        # The minimum of the parabola through what is known.
        share = -step * slope / (2 * (point.value - start.value - step * slope))
        step *= min(share, 0.5) if share > 0.1 else 0.1
    return None


def wolfe(
    objective: Objective, start: Point, direction: Array, slope: float, step: float, noise: float
) -> tuple[Point, float] | None:
    """A step that meets the strong Wolfe conditions; failing that, the best that descends."""
    slack = noise * abs(start.value)
    low, high, best = _Trial(0, start.value, slope), None, None
    for _ in range(MOST_TRIALS):
        point = objective(start.x + (direction if step == 1 else step * direction))
        trial = _Trial(step, point.value, dot(point.gradient, direction))
        ceiling = min(start.value + SUFFICIENT * step * slope, low.value) + slack
        descends = point.value < ceiling and math.isfinite(trial.slope)
        if descends and abs(trial.slope) <= -FLATTENED * slope:
            return point, step
        if descends and point.value < (best[0] if best else start).value:
            best = point, step
        # An acceptable step always lies between the two.
        if descends and trial.slope < 0:
            low = trial
        else:
            high = trial
        if high and high.step - low.step < 1e-3 * high.step:
            break
        step = _between(low, high) if high else 4 * step
    return best


def _between(low: _Trial, high: _Trial) -> float:
    """The minimum of the cubic through both, kept away from them."""
    width = high.step - low.step
    bend = low.slope + high.slope - 3 * (high.value - low.value) / width
    root = math.sqrt(max(bend * bend - low.slope * high.slope, 0))
    divisor = high.slope - low.slope + 2 * root
    share = 1 - (high.slope + root - bend) / divisor if divisor else 0.5
    return low.step + width * (min(share, 0.9) if share > 0.1 else 0.1)
