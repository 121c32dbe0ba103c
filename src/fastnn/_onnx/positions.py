"""Where the values of an ONNX row lie in a flattened channels-last row.

Reshapes and nearly all transposes keep them a few nested strides, whatever the row's size. They are
listed one by one only where a file has weights for each, or else within its limit on new arrays.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _limits as limits
from .._arrays import Array
from .._planner.program import Shape

type Loop = tuple[int, int]  # a count and a stride


@dataclass(frozen=True, eq=False)
class Positions:
    shape: Shape  # ONNX's
    loops: tuple[Loop, ...] = ()  # outermost first; they visit ONNX's values in order
    table: Array | None = None  # in place of the loops, where no strides can say it

    @staticmethod
    def of(shape: Shape, axis: int) -> Positions:
        """Those of a row of this shape, seen with its last axis moved to `axis`."""
        limits.TENSOR.check(math.prod(shape))
        loops = [(side, math.prod(shape[i + 1 :])) for i, side in enumerate(shape)]
        loops.insert(axis % len(shape), loops.pop())
        return Positions(tuple(side for side, _ in loops), _merged(loops))

    @staticmethod
    def joined(vectors: Sequence[Positions], room: limits.Limit) -> Positions:
        """Of vectors that lie end to end, each in an order of its own."""
        *starts, size = itertools.accumulate((vector.size for vector in vectors), initial=0)
        if all(vector == Positions.of(vector.shape, 0) for vector in vectors):
            return Positions.of((size,), 0)
        room.check(size)
        pieces = [vector.listed() + start for vector, start in zip(vectors, starts, strict=True)]
        return Positions((size,), table=np.concatenate(pieces))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Positions) or self.shape != other.shape:
            return False
        if self.table is None and other.table is None:
            return self.loops == other.loops
        return np.array_equal(self.listed(), other.listed())

    def listed(self) -> Array:
        """``(size,)``, in ONNX's order."""
        if self.table is not None:
            return self.table
        found: Array = np.zeros(1, np.int32)
        for count, stride in self.loops:
            found = np.add.outer(found, stride * np.arange(count, dtype=np.int32)).ravel()
        return found

    def reshaped(self, shape: Sequence[int]) -> Positions:
        return replace(self, shape=np.broadcast_to(np.False_, self.size).reshape(shape).shape)

    def transposed(self, order: Sequence[int], room: limits.Limit) -> Positions:
        shape = np.broadcast_to(np.False_, self.shape).transpose(order).shape
        if self.table is None and (by_axis := self._loops_by_axis()) is not None:
            return Positions(shape, _merged(loop for axis in order for loop in by_axis[axis]))
        room.check(self.size)
        return Positions(shape, table=self.listed().reshape(self.shape).transpose(order).ravel())

    def _loops_by_axis(self) -> list[list[Loop]] | None:
        """None if an axis ends part of the way through a turn of some loop."""
        waiting, by_axis = list(self.loops[::-1]), []
        for side in self.shape:
            own = []
            while side > 1:
                count, stride = waiting.pop()
                taken = min(side, count)
                if max(side, count) % taken:
                    return None
                own.append((taken, stride * (count // taken)))
                side //= taken
                if count > taken:
                    waiting.append((count // taken, stride))
            by_axis.append(own)
        return by_axis


def _merged(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    """As few as give the same positions, so that equal positions have equal loops."""
    merged: list[Loop] = []
    for count, stride in loops:
        if merged and merged[-1][1] == count * stride:
            merged[-1] = merged[-1][0] * count, stride
        elif count > 1:
            merged.append((count, stride))
    return tuple(merged)
