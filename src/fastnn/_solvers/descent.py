"""Gradient descent."""

import math
from collections import deque
from collections.abc import Callable, Iterator

from .._arrays import Array
from .line_search import backtrack
from .points import Iterate, Objective, Point, dot


def descent(objective: Objective, point: Point, noise: float) -> Iterator[Iterate]:
    """With Barzilai and Borwein's step lengths, which must beat only the worst of recent values."""
    values, steps, step = deque([point.value], 10), deque([1.0], 50), 0.0
    while True:
        slope = -dot(point.gradient, point.gradient)
        # The longest recent step stands for the inverse of the least curvature.
        yield Iterate(point, step, math.sqrt(-slope * max(steps)))
        ceiling = max(values) + noise * abs(point.value)
        found = backtrack(objective, point, -point.gradient, slope, steps[-1], ceiling)
        if not found or not slope:
            return
        flattening = -slope - dot(found[0].gradient, point.gradient)
        point, step = found
        values.append(point.value)
        steps.append(step * -slope / flattening if flattening > 0 else 2 * step)


def fixed_descent(
    objective: Objective, point: Point, step: float, metric: Callable[[Array], Array]
) -> Iterator[Iterate]:
    """x -= step·metric(g), until that goes uphill by more than rounding could."""
    yield Iterate(point, 0.0, math.sqrt(dot(point.gradient, point.gradient)))
    highest = point.value + 1e-9 * abs(point.value)
    while (point := objective(point.x - step * metric(point.gradient))).value <= highest:
        yield Iterate(point, step, math.sqrt(dot(point.gradient, point.gradient)))
