"""Updates a private copy of a network's state."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._arrays import Array, aligned_zeros
from .._data.examples import Examples
from .._data.rows import Rows, mean_and_scale, slices
from .._kernels.memory import aligned_bytes
from .._model import plans
from .._model.model import Model
from .._model.state import Stream, generator
from .._optimizers import Adam, Optimizer
from ..layers import Standardize


class Trainer:
    def __init__(self, model: Model, optimizer: Optimizer | None) -> None:
        self.architecture, self.threads = model.architecture, model.threads
        self.state = model.state.copy()
        self.optimizer = self._adopt(optimizer)
        self._gradient = aligned_bytes(self.state.weights.nbytes)

    def current(self) -> Model:
        """A view of the weights, good until the next update."""
        return Model(self.architecture, replace(self.state), self.threads)

    def measure_inputs(self, x: Rows) -> None:
        """Give each new Standardize layer the statistics of what reaches it."""
        for number, site in enumerate(self.architecture.placed):
            if isinstance(site.layer, Standardize) and site.name not in self.state.measured:
                found = mean_and_scale(self._after_layers(x, number), site.shape[-1])
                for name, values in zip(("mean", "scale"), found, strict=True):
                    self.state.statistics[self.architecture.statistics[f"{site.name}.{name}"].span] = values
                self.state.measured |= {site.name}

    def epoch(self, examples: Examples, batch_size: int, shuffle: bool) -> Iterator[tuple[Array, dict[str, Array]]]:
        """One pass, pausing every 50 ms or so with the rows it took and their "loss" and "hit"."""
        state, rows = self.state, len(examples)
        order = np.arange(rows)
        if shuffle:
            generator(state.seed, Stream.SHUFFLE, state.epochs).shuffle(order)
        state.epochs += 1
        plan = plans.training(self.architecture, examples.form, self.optimizer, min(batch_size, rows))
        arrays = state.arrays() | state.moments | {"gradient": self._gradient}
        for chunk in slices(rows, plans.rows_per_call(plan, examples.most_rows)):
            count = chunk.stop - chunk.start
            fed = examples.feed(order[chunk]) | {"clock": self._tick(-(-count // plan.batch_size))}
            plan.run(count, arrays | fed, self.threads)
            yield order[chunk], fed

    def _tick(self, steps: int) -> Array:
        """The `batch_clock` of kernel.h for each of the next steps."""
        clock = np.empty((steps, 2))
        clock[:, 0] = np.arange(self.state.moment_steps, self.state.moment_steps + steps)
        clock[:, 1] = self.optimizer.learning_rate
        self.state.moment_steps += steps
        return clock

    def _adopt(self, optimizer: Optimizer | None) -> Optimizer:
        state = self.state
        optimizer = (state.optimizer or Adam()) if optimizer is None else optimizer
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be one such as nn.Adam(1e-3), but got {optimizer!r}.")
        if type(optimizer) is not type(state.optimizer):
            state.moments, state.moment_steps = {}, 0
        kept = state.moments
        state.moments = {name: kept[name] if name in kept else self._zeros() for name in optimizer._rule().moments}
        state.optimizer = optimizer
        return optimizer

    def _zeros(self) -> Array:
        return aligned_zeros(self.architecture.weights.size, self.architecture.dtype)

    def _after_layers(self, x: Rows, count: int) -> Iterator[Array]:
        model = self.current()
        for chunk in x.chunks(1 << 16):
            yield model.outputs(Rows(x.take(chunk), x.name), count) if count else x.take(chunk)
