"""A list of steps in the making, with the tape from which its backward pass is written."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._kernels.plan import Plan
from .arena import lay_out
from .schedule import schedule
from .steps import MOVE_WORK, Buffer, Per, Role, Step

type Shape = tuple[int, ...]
_CACHED = Role.FOLD, Role.PREPARE


@dataclass(frozen=True, eq=False, repr=False)
class Weight:
    """A parameter, and where its gradient goes unless it is frozen."""

    value: Buffer
    gradient: Buffer | None = None


@dataclass(eq=False, repr=False)
class Tensor:
    """One value for each row. It has one consumer, which makes fusing safe."""

    buffer: Buffer
    shape: Shape
    needs_gradient: bool = False
    producer: Step | None = None
    source_step: Step | None = None  # the gather that can still standardise these values
    product: tuple[Buffer, int] | None = None  # the weights that made it, and their last axis
    rectified: bool = False  # it came out of a ReLU
    gradient: Buffer | None = None
    gated: bool = False  # its consumer has applied that ReLU's gradient

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Program:
    """Collects steps for batches of one float type.

    With `cached`, whatever depends on the weights alone lives in the caller's array "cache", and
    `compile_cache` gives the plan that fills it.
    """

    def __init__(self, dtype: np.dtype[Any], batch_size: int = 1, *, cached: bool = False) -> None:
        self.dtype, self.batch_size = dtype, batch_size
        # A cache serves plans of every batch size, so what it holds must not depend on that.
        self.rows_per_preparation = 8 if cached else batch_size
        self.itemsize: int = dtype.itemsize
        self.cached = cached
        self.cache_bytes = 0
        self.steps: list[Step] = []
        # A 2×2 max-pool's input gradients, each with its dy, its index and its shape.
        self.unpooled: dict[Buffer, tuple[Buffer, Buffer, Shape]] = {}
        self.decays: dict[int, float] = {}  # L2 factors, by their weights' offset in bytes
        self._tied_gradients: list[tuple[Buffer, Buffer]] = []
        self._tape: list[tuple[Tensor, Callable[[Buffer], None]]] = []

    def rows(self, size: int, array: str | None = None) -> Buffer:
        """`size` floats for each row."""
        return Buffer(size * self.itemsize, Per.ROW, array)

    def fixed(self, size: int, array: str | None = None, offset: int = 0) -> Buffer:
        """`size` floats in all, `offset` floats into the array."""
        return Buffer(size * self.itemsize, Per.CALL, array, offset * self.itemsize)

    def prepared(self, size: int) -> Buffer:
        """Room for `size` floats that depend on the weights alone."""
        if not self.cached:
            return self.fixed(size)
        buffer = Buffer(size * self.itemsize, Per.CALL, "cache", self.cache_bytes)
        self.cache_bytes += buffer.size + -buffer.size % 64
        return buffer

    def add(
        self,
        kernel: str,
        role: Role,
        work: float,
        options: dict[str, Any],
        positions: int = 1,
        **operands: Buffer | None,
    ) -> Step:
        given = {name: buffer for name, buffer in operands.items() if buffer is not None}
        step = Step(kernel, role, work * self.itemsize / 4, given, dict(options), positions)
        self.steps.append(step)
        return step

    def result(
        self, step: Step, shape: Shape, backward: Callable[[Buffer], None] | None = None
    ) -> Tensor:
        """The tensor that `step` writes. Any `backward` will be called with its gradient."""
        y = Tensor(
            step.operands.get("y") or step.operands["dx"],
            shape,
            backward is not None,
            producer=step,
        )
        if backward:
            self.record(y, backward)
        return y

    def record(self, y: Tensor, backward: Callable[[Buffer], None]) -> None:
        self._tape.append((y, backward))

    def recalled(self, x: Tensor) -> Buffer:
        """x's values for the backward pass: made again, where that is cheaper than keeping them."""
        if not x.producer or x.producer.kernel != "batch_norm":
            return x.buffer
        again = self.rows(x.size)
        self.steps.append(replace(x.producer, operands=x.producer.operands | {"y": again}))
        return again

    def gradient_of(self, x: Tensor) -> Buffer:
        """A buffer for x's gradient, which the caller fills."""
        x.gradient = self.rows(x.size)
        return x.gradient

    def tied(self, weight: Weight) -> Weight:
        """For a second use of a weight. Its gradients are added up when both are known."""
        if not weight.gradient:
            return weight
        self._tied_gradients.append((Buffer(weight.gradient.size, Per.CALL), weight.gradient))
        return Weight(weight.value, self._tied_gradients[-1][0])

    def backward(self) -> None:
        """Write the backward pass, once the last tensor has its gradient."""
        while self._tape:
            y, backward = self._tape.pop()
            if y.gradient:
                backward(y.gradient)
        for extra, total in self._tied_gradients:
            size = extra.size // self.itemsize
            self.add(
                "add_to_gradient",
                Role.BARRIER,
                2 * MOVE_WORK * size,
                {"outputs": size},
                x=extra,
                dweight=total,
            )

    def compile(self, *, flush_subnormals: bool = False) -> Plan:
        steps = [step for step in _needed(self.steps) if not (self.cached and step.role in _CACHED)]
        products = [step for step in steps if step.kernel == "matmul"]
        all_weights = sum(buffer.size for buffer in {step.operands["weight"] for step in products})
        for step in products:
            step.options["all_weights"] = all_weights
        return self._plan(steps, self.batch_size, flush_subnormals)

    def compile_cache(self) -> Plan:
        return self._plan([step for step in self.steps if step.role in _CACHED], 1, False)

    def _plan(self, steps: list[Step], batch_size: int, flush_subnormals: bool) -> Plan:
        stages = schedule(steps, batch_size, self.itemsize)
        return Plan(
            stages, lay_out(stages, batch_size), batch_size, self.itemsize, flush_subnormals
        )


def _needed(steps: list[Step]) -> list[Step]:
    """Without the steps whose results nobody reads. A buffer in the arena is written once, by the
    first step that names it."""
    writer = {buffer: step for step in reversed(steps) for buffer in step.operands.values()}
    read: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        if step.role not in (Role.ROWS, Role.PREPARE) or any(
            name in ("y", "dx", "loss")
            if buffer.array
            else buffer in read and writer[buffer] is step
            for name, buffer in step.operands.items()
        ):
            kept.append(step)
            read.update(step.operands.values())
    return kept[::-1]


def capacity_for(rows: int) -> int:
    """The batch size of the plan that serves `rows` rows, so that a few plans serve all."""
    return 1 << max(rows - 1, 0).bit_length()
