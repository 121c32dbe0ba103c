"""What objectives return, and what minimisers yield."""

from collections.abc import Callable
from typing import NamedTuple

from .._arrays import Array
from .._kernels.direct import matmul
from .._kernels.symmetric import Cholesky

# Beyond this, a Hessian takes over half a gigabyte.
MOST_HESSIAN_SIDE = 8192


class Point(NamedTuple):
    x: Array
    value: float
    gradient: Array
    hessian: Cholesky | None = None

    def first_order(self) -> Point:
        return Point(self.x, self.value, self.gradient)


class Iterate(NamedTuple):
    point: Point
    step: float  # the length, along its direction, that led here
    decrement: float  # √(gᵀH⁻¹g), with the H that the minimiser has in mind


type Objective = Callable[[Array], Point]


def dot(a: Array, b: Array) -> float:
    """Long ones stay away from BLAS, whose idle threads would spin beside ours."""
    return float(a.dot(b) if len(a) < 4096 else matmul(a[None], b[:, None])[0, 0])
