"""Runs a network's plans over any number of rows, without changing its state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import CHUNK_VALUES, Rows, slices
from .._kernels.memory import aligned_bytes
from .._kernels.plan import Plan
from .._planner.steps import clock_for
from . import plans
from .architecture import Architecture
from .state import State
from .trace import Stop


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    architecture: Architecture
    state: State
    threads: int

    def with_state(self, **changes: Any) -> Model:
        return Model(self.architecture, replace(self.state, **changes), self.threads)

    def outputs(self, x: Rows, stop: Stop | None = None) -> Array:
        count = len(x.array)
        plan, shape = plans.forward(
            self.architecture, x.source, stop, plans.capacity(self.architecture, count)
        )
        y = np.empty((count, *shape), self.architecture.dtype)
        arrays = self._arrays_with_cache(stop)
        if count <= plan.batch_size and x.in_place:
            arrays["x"], arrays["y"] = x.array, y
            plan.run(count, arrays, self.threads)
            return y
        for chunk in slices(
            count, plans.rows_per_call(plan, count if x.in_place else CHUNK_VALUES // x.size)
        ):
            arrays["x"], arrays["y"] = x.take(chunk), y[chunk]
            plan.run(chunk.stop - chunk.start, arrays, self.threads)
        return y

    def predictor(self, count: int) -> tuple[Plan, dict[str, Array]]:
        """The plan that `outputs` runs on `count` rows of the network's type, and what it reads."""
        architecture = self.architecture
        capacity = plans.capacity(architecture, count)
        plan, _ = plans.forward(architecture, architecture.dtype, None, capacity)
        return plan, self._arrays_with_cache(None)

    def losses(
        self, examples: Examples, cached: bool = True
    ) -> Iterator[tuple[Examples, Array, Array]]:
        """A part of the examples at a time, with each row's weighted loss and its outputs."""
        architecture = self.architecture
        arrays = self._arrays_with_cache(None) if cached else self.state.arrays()
        plan = plans.evaluation(
            architecture, examples.form, plans.capacity(architecture, len(examples)), cached
        )
        most = min(examples.most_rows, CHUNK_VALUES // architecture.outputs)
        for part in examples.parts(plans.rows_per_call(plan, most)):
            fed = part.feed(architecture.dtype)
            outputs = np.empty((len(part), architecture.outputs), architecture.dtype)
            plan.run(len(part), arrays | fed | {"y": outputs}, self.threads)
            yield part, fed["loss"], outputs

    def mean_loss(self, examples: Examples) -> float:
        """For a few rows, which do not repay packing the weights."""
        parts = self.losses(examples, cached=False)
        return sum(float(loss.sum()) for _, loss, _ in parts) / len(examples)

    def mean_gradient(self, examples: Examples, training: bool) -> Array:
        """Of the loss over all the examples. In `training` they are one batch."""
        architecture, size, count = self.architecture, self.architecture.weights.size, len(examples)
        capacity = count if training else plans.capacity(architecture, count)
        whole = count <= capacity
        plan = plans.gradient(architecture, examples.form, training, whole, capacity)
        gradient = np.zeros(size, architecture.dtype)
        arrays = self.state.arrays() | {"gradient": gradient, "clock": self.next_clock()}
        arrays["total"] = np.zeros(0 if whole else size)
        for part in examples.parts(plans.rows_per_call(plan, examples.most_rows)):
            plan.run(len(part), arrays | part.feed(architecture.dtype), self.threads)
        if not whole:
            np.divide(arrays["total"], count, out=gradient, casting="same_kind")
        return gradient

    def input_gradient(self, x: Rows, weighting: Array) -> Array:
        """Of each row's outputs times its `weighting`, which has their shape."""
        architecture = self.architecture
        plan = plans.input_gradient(architecture, x.source, plans.capacity(architecture, len(x)))
        scale = self.target_scale()
        dx = np.empty((len(x), *architecture.input_shape), architecture.dtype)
        for chunk in slices(
            len(x), plans.rows_per_call(plan, CHUNK_VALUES // max(x.size, architecture.outputs))
        ):
            dy = np.ascontiguousarray(weighting[chunk] / scale, architecture.dtype)
            plan.run(
                len(dy),
                self.state.arrays() | {"x": x.take(chunk), "dy": dy, "y": dx[chunk]},
                self.threads,
            )
        return dx

    def target_scale(self) -> Array:
        """What each target is multiplied by, on its way to the loss."""
        slot = self.architecture.statistics.get("target.scale")
        return self.state.statistics[slot.span] if slot else np.ones(1)

    def next_clock(self) -> Array:
        """The one with which the next training step would draw its random numbers."""
        return clock_for(1, seed=self.state.seed, draws=self.state.steps)

    def _arrays_with_cache(self, stop: Stop | None) -> dict[str, Array]:
        """The state's arrays and its packed weights, which are kept only for the whole network."""
        arrays = self.state.arrays()
        cache = None if stop else self.state.cache
        if cache is None:
            plan, size = plans.cache(self.architecture, stop)
            cache = aligned_bytes(size)
            plan.run(1, arrays | {"cache": cache}, self.threads)
            if not stop:
                self.state.cache = cache
        arrays["cache"] = cache
        return arrays
