"""Limited-memory BFGS."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays import Array, aligned_zeros
from .._kernels.direct import matmul
from .line_search import wolfe
from .points import Iterate, Objective, Point, dot


class Memory:
    """The latest steps s, and the changes y in the gradient that they caused.

    The two-loop recursion only ever combines these vectors and the gradient, so it runs on their
    dot products. The long vectors are then read twice in an iteration, by two matrix products.
    """

    def __init__(self, size: int, dtype: Any, length: int) -> None:
        self.length = length
        self.count = 0  # of all pairs so far; the newest overwrites the oldest
        stride = size + -size % 16
        self._rows = aligned_zeros((1 + 2 * length) * stride, dtype).reshape(-1, stride)[:, :size]
        self.pairs = self._rows[1:]  # s, y, s, y, ...; the row before them is the gradient
        self._with_y = np.zeros((2 * length, length))
        self._with_gradient = np.zeros(2 * length)

    def resume(self, count: int) -> None:
        """Go on from `pairs`, as the caller has filled them in."""
        self.count = count
        for slot in range(min(count, self.length)):
            self._measure(slot)

    def move(self, old: Point | None, new: Point) -> None:
        """Take note of a step, or only of the gradient."""
        self._rows[0] = new.gradient
        if old is not None:
            slot = self.count % self.length
            np.subtract(new.x, old.x, out=self.pairs[2 * slot])
            np.subtract(new.gradient, old.gradient, out=self.pairs[2 * slot + 1])
            self.count += 1
        if self.count:
            newest = (self.count - 1) % self.length
            self._measure(newest)
            if not min(self._with_y[2 * newest : 2 * newest + 2, newest]) > 0:
                self.count = 0  # only a failed line search gives a pair without curvature

    def direction(self) -> Array:
        """-H⁻¹g."""
        kept = min(self.count, self.length)
        slots = np.arange(self.count - kept, self.count) % self.length  # oldest first
        sy, yy = self._with_y[2 * slots][:, slots], self._with_y[2 * slots + 1][:, slots]
        yy = np.triu(yy) + np.triu(yy, 1).T  # each y has met only those before it
        scale = sy[-1, -1] / yy[-1, -1] if kept else 1.0
        first, second = self._with_gradient[2 * slots], np.zeros(kept)
        for i in reversed(range(kept)):
            first[i] = (first[i] - sy[i, i + 1 :].dot(first[i + 1 :])) / sy[i, i]
        y_dots = scale * (self._with_gradient[2 * slots + 1] - yy.dot(first))
        for i in range(kept):
            second[i] = first[i] - (y_dots[i] + sy[:i, i].dot(second[:i])) / sy[i, i]
        factors = np.empty((1, 1 + 2 * kept), self._rows.dtype)
        factors[0, 0], factors[0, 1 + 2 * slots] = -scale, -second
        factors[0, 2 + 2 * slots] = scale * first
        return np.asarray(matmul(factors, self._rows[: 1 + 2 * kept])[0])

    def _measure(self, slot: int) -> None:
        """Every vector's dot products with the gradient and with one y."""
        used, y_row = 2 * min(self.count, self.length), 2 + 2 * slot
        dots = matmul(self.pairs[:used], self._rows[: y_row + 1 : y_row].T)
        self._with_gradient[:used], self._with_y[:used, slot] = dots.T


def lbfgs(
    objective: Objective,
    point: Point,
    memory: Memory,
    *,
    first_step: float | None = None,
    noise: float = 0.0,
) -> Iterator[Iterate]:
    """With nothing remembered, it tries `first_step` times the gradient, or at most a length of 1."""
    memory.move(None, point)
    step = 0.0
    while True:
        direction = memory.direction()
        slope = dot(point.gradient, direction)
        if memory.count and not slope < 0:
            memory.count = 0
            continue
        yield Iterate(point, step, math.sqrt(abs(slope)))
        if not slope < 0:
            return
        step = 1.0 if memory.count else first_step or min(1, 1 / math.sqrt(-slope))
        if found := wolfe(objective, point, direction, slope, step, noise):
            memory.move(point, found[0])
            point, step = found
        elif memory.count:
            memory.count, step = 0, 0.0
        else:
            return
