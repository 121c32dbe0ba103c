"""Limited-memory BFGS."""

import math
from collections.abc import Iterator
from operator import mul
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
        # Dot products, by slot: [2 * i][j] is s_i·y_j, unless i is newer, and the next row y_i·y_j.
        self._with_y = [[0.0] * length for _ in range(2 * length)]
        self._with_gradient: list[float] = []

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
            if not (
                self._with_y[2 * newest][newest] > 0 and self._with_y[2 * newest + 1][newest] > 0
            ):
                self.count = 0  # only a failed line search gives a pair without curvature

    def direction(self) -> Array:
        """-H⁻¹g."""
        if not self.count:
            return -self._rows[:1].ravel()
        slots = [n % self.length for n in range(max(0, self.count - self.length), self.count)]
        sy, yy, dots = self._with_y[::2], self._with_y[1::2], self._with_gradient
        # The recursion's vector is g + Σ of_y·y in the first loop, and then also has Σ of_s·s.
        of_s, of_y = [0.0] * len(slots), [0.0] * len(slots)
        for i in reversed(slots):
            of_y[i] = -(dots[2 * i] + sum(map(mul, sy[i], of_y))) / sy[i][i]
        scale = sy[slots[-1]][slots[-1]] / yy[slots[-1]][slots[-1]]
        for i in slots:
            y_dot = scale * (dots[2 * i + 1] + sum(map(mul, yy[i], of_y)))
            y_dot += sum([row[i] * factor for row, factor in zip(sy, of_s, strict=False)])
            of_s[i] = -of_y[i] - y_dot / sy[i][i]
        factors = [-scale, *(f for s, y in zip(of_s, of_y, strict=True) for f in (-s, -scale * y))]
        return matmul(np.array([factors], self._rows.dtype), self._rows[: len(factors)]).ravel()

    def _measure(self, slot: int) -> None:
        """Every vector's dot products with the gradient and with one y."""
        used, y_row = 2 * min(self.count, self.length), 2 + 2 * slot
        dots = matmul(self.pairs[:used], self._rows[: y_row + 1 : y_row].T)
        self._with_gradient, with_y = dots.T.tolist()
        for row, product in zip(self._with_y, with_y, strict=False):
            row[slot] = product
        self._with_y[2 * slot + 1][: used // 2] = with_y[1::2]


def lbfgs(
    objective: Objective,
    point: Point,
    memory: Memory,
    *,
    first_step: float | None = None,
    noise: float = 0.0,
) -> Iterator[Iterate]:
    """With no memory, it tries `first_step` times the gradient, or at most a length of 1."""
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
