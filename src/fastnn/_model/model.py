"""Runs a network's plans over any number of rows, without changing its state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, aligned_zeros
from .._data.examples import Examples
from .._data.rows import CHUNK_VALUES, Rows, slices
from .._kernels.memory import aligned_bytes
from .._kernels.plan import Plan
from . import plans
from .architecture import Architecture
from .state import State


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    state: State
    threads: int

    @property
    def classes(self) -> Array:
        """The label of each output; its number, until a fit has fixed them."""
        return np.arange(self.architecture.outputs) if self.state.classes is None else self.state.classes

    def outputs(self, x: Rows, count: int | None = None) -> Array:
        """x after the first `count` layers."""
        capacity = plans.capacity(self.architecture, len(x))
        plan, shape = plans.forward(self.architecture, x.source, count, capacity)
        y = np.empty((len(x), *shape), self.architecture.dtype)
        arrays = self._arrays_with_cache(count)
        most = len(x) + capacity if x.in_place else CHUNK_VALUES // x.size
        for chunk in slices(len(x), plans.rows_per_call(plan, most)):
            arrays["x"], arrays["y"] = x.take(chunk), y[chunk]
            plan.run(chunk.stop - chunk.start, arrays, self.threads)
        return y

    def losses(self, examples: Examples, which: Array | None = None) -> Iterator[dict[str, Array]]:
        """For a chunk of the rows, or of those named, each one's "loss", "hit" and "labels"."""
        capacity = plans.capacity(self.architecture, len(examples if which is None else which))
        plan = plans.evaluation(self.architecture, examples.form, capacity)
        return self._through(plan, examples, self._arrays_with_cache(None), which)

    def mean_loss(self, examples: Examples, which: Array) -> float:
        return sum(float(fed["loss"].sum()) for fed in self.losses(examples, which)) / len(which)

    def mean_gradient(self, examples: Examples) -> Array:
        """Of the loss over all the examples, in doubles."""
        size = self.architecture.weights.size
        capacity = plans.capacity(self.architecture, len(examples))
        plan = plans.total_gradient(self.architecture, examples.form, capacity)
        total, gradient = np.zeros(size), aligned_zeros(size, self.architecture.dtype)
        for _ in self._through(plan, examples, self.state.arrays() | {"total": total, "gradient": gradient}):
            pass
        return total / len(examples)

    def _through(
        self, plan: Plan, examples: Examples, arrays: dict[str, Array], which: Array | None = None
    ) -> Iterator[dict[str, Array]]:
        total = len(examples if which is None else which)
        for chunk in slices(total, plans.rows_per_call(plan, examples.most_rows)):
            fed = examples.feed(np.arange(chunk.start, chunk.stop) if which is None else which[chunk])
            plan.run(chunk.stop - chunk.start, arrays | fed, self.threads)
            yield fed

    def _arrays_with_cache(self, count: int | None) -> dict[str, Array]:
        """The state's arrays with its packed weights, which are kept for the whole network alone."""
        arrays = self.state.arrays()
        cache = self.state.cache if count is None else None
        if cache is None:
            plan, size = plans.cache(self.architecture, count)
            cache = aligned_bytes(size)
            plan.run(1, arrays | {"cache": cache}, self.threads)
            if count is None:
                self.state.cache = cache
        arrays["cache"] = cache
        return arrays
