"""Updates a private copy of a network's state."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._arrays import Array, aligned_copy, aligned_zeros
from .._data.examples import Examples
from .._kernels.memory import aligned_bytes
from .._model import plans
from .._model.model import Model
from .._optimizers import Adam, Optimizer
from .._planner.steps import clock_for
from .._schedules import Schedule


class Trainer:
    def __init__(
        self,
        model: Model,
        optimizer: Optimizer | None,
        regime: plans.Regime,
        *,
        share_moments: bool = False,
    ) -> None:
        """With `share_moments`, it updates the model's own, which saves copying them."""
        self.architecture, self.threads, self.regime = model.architecture, model.threads, regime
        if all(slot.frozen for slot in self.architecture.weights.values()):
            raise ValueError("The network has no weights to train; add a layer that is not frozen.")
        self.state = replace(model.state, moments={}).copy()
        self.optimizer = self._adopt(optimizer)
        self._rule = self.optimizer._rule()
        kept = model.state.moments if type(self.optimizer) is type(model.state.optimizer) else {}
        for name in self._rule.moments:
            moment = kept.get(name)
            self.state.moments[name] = (
                self._zeros()
                if moment is None
                else moment
                if share_moments
                else aligned_copy(moment)
            )
        # Only clipping reads the gradient where no layer writes it.
        self._gradient = (
            self._zeros() if self.optimizer.clip_norm else aligned_bytes(self.state.weights.nbytes)
        )
        self._steps_in_epoch = 0
        self.best: Model | None = None  # under early stopping

    def current(self) -> Model:
        """A view of the weights, good until the next update."""
        return Model(self.architecture, replace(self.state), self.threads)

    def snapshot(self) -> Model:
        return Model(self.architecture, self.state.copy(), self.threads)

    def train(
        self, examples: Examples, batch_size: int, epoch_steps: int | None
    ) -> Iterator[tuple[Examples, dict[str, Array]]]:
        """Go through the examples, pausing every 50 ms or so with those done and their results."""
        if batch_size == 1:
            self._check_lone_row()
        plan = plans.training(self.architecture, examples.form, self._rule, self.regime, batch_size)
        arrays = self.state.arrays() | self.state.moments | {"gradient": self._gradient}
        for part in examples.parts(plans.rows_per_call(plan, examples.most_rows)):
            fed = part.feed(self.architecture.dtype) | {
                "clock": self._tick(-(-len(part) // batch_size), epoch_steps)
            }
            plan.run(len(part), arrays | fed, self.threads)
            yield part, fed

    def end_epoch(self) -> None:
        self.state.epochs += 1
        self.state.schedule_epochs += 1
        self._steps_in_epoch = 0

    def _check_lone_row(self) -> None:
        """Batch norm makes do with its running moments for one value, but it must have some."""
        site = self.architecture.lone_row_batch_norm()
        if (
            site
            and not self.state.statistics[self.architecture.statistics[f"{site.name}.mass"].span]
        ):
            raise ValueError(
                f"BatchNorm (layer {site.name}) cannot start on a batch of one row; "
                "use larger batches, or freeze it."
            )

    def _tick(self, steps: int, epoch_steps: int | None) -> Array:
        state, rate = self.state, self.optimizer.learning_rate
        rates = self._scheduled(rate, steps, epoch_steps) if isinstance(rate, Schedule) else rate
        clock = clock_for(
            steps, seed=state.seed, draws=state.steps, step=state.moment_steps, learning_rate=rates
        )
        state.steps += steps
        state.moment_steps += steps
        state.schedule_steps += steps
        self._steps_in_epoch += steps
        return clock

    def _scheduled(self, schedule: Schedule, steps: int, epoch_steps: int | None) -> Array:
        if schedule.steps:
            rates = schedule.rate(self.state.schedule_steps + np.arange(steps))
        elif epoch_steps:
            rates = schedule.rate(
                self.state.schedule_epochs + (self._steps_in_epoch + np.arange(steps)) / epoch_steps
            )
        else:
            raise ValueError(
                f"{schedule!r} counts epochs, whose length is not known here; "
                "give it steps= instead."
            )
        if schedule.learning_rate and not rates[-1]:
            warnings.warn(
                f"{schedule!r} has ended, so the learning rate is 0; "
                "pass a longer schedule or another rate.",
                stacklevel=1,
            )
        return rates

    def _adopt(self, optimizer: Optimizer | None) -> Optimizer:
        state = self.state
        optimizer = (state.optimizer or Adam()) if optimizer is None else optimizer
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be one such as nn.Adam(1e-3), but got {optimizer!r}.")
        if type(optimizer) is not type(state.optimizer):
            state.moment_steps = 0
        if optimizer != state.optimizer:
            state.schedule_steps = state.schedule_epochs = 0
        state.optimizer = optimizer
        return optimizer

    def _zeros(self) -> Array:
        return aligned_zeros(self.architecture.weights.size, self.architecture.dtype)
