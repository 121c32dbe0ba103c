"""Training by SGD or Adam: an update for each batch."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from .._arrays import Array, aligned_copy, aligned_zeros
from .._data.examples import Examples
from .._kernels.memory import aligned_bytes
from .._model import plans
from .._model.model import Model
from .._optimizers import MiniBatchOptimizer
from .._planner.steps import clock_for
from .._schedules import Schedule
from . import divergence
from .progress import Progress
from .sources import Source
from .trainer import Trainer


class MiniBatchTrainer(Trainer):
    counts_hits = True  # without which the accuracy is 0

    def __init__(
        self,
        model: Model,
        optimizer: MiniBatchOptimizer,
        regime: plans.Regime,
        *,
        share_moments: bool = False,
    ) -> None:
        """With `share_moments`, it updates the model's own, which saves copying them."""
        super().__init__(model, optimizer, regime)
        self._optimizer = optimizer
        self._rule = optimizer._rule()
        self._watch = divergence.Watch(model)
        for name in self._rule.moments:
            moment = self._kept_moments.get(name)
            if moment is None:
                moment = self._zeros()
            elif not share_moments:
                moment = aligned_copy(moment)
            self.state.moments[name] = moment
        # Only clipping reads the gradient where no layer writes it.
        gradient = (
            self._zeros() if optimizer.clip_norm else aligned_bytes(self.state.weights.nbytes)
        )
        self._scratch = {"gradient": gradient, "penalty": np.zeros(1)}
        self._steps_in_epoch = 0

    def epoch(
        self, source: Source, progress: Progress, number: int, may_end: bool
    ) -> dict[str, float]:
        """It ends at once if the loss is not finite."""
        loss = hits = rows = 0.0
        longest: Examples | None = None
        parts = (
            (examples, batch_size, *part)
            for examples, batch_size in source.epoch(self.state.epochs)
            for part in self._train(examples, batch_size, source.steps)
        )
        for examples, batch_size, part, results in parts:
            longest = examples if longest is None or len(examples) >= len(longest) else longest
            part_loss = self._watch.observe(part, results["loss"], batch_size)
            rows += len(part)
            if not self._watch.is_finite:
                break
            loss += part_loss
            if self.counts_hits and not self.architecture.is_regression:
                hits += float(results["hit"].sum(dtype=float))
            progress.advance(len(part))
        assert longest is not None
        self._end_epoch(longest, number, may_end)
        return {"loss": loss / rows, "accuracy": hits / rows}

    def step(self, examples: Examples) -> float:
        """One update on the examples as one batch. Returns their mean loss before it."""
        ((_, results),) = self._train(examples, len(examples), None)
        loss = float(results["loss"].sum()) / len(examples)
        when = f"at step {self.state.steps}"
        if not math.isfinite(loss):
            divergence.fail(self.current(), examples, when, f"the loss became {loss}")
        divergence.check_finite(self.current(), examples, when)
        return loss

    def _train(
        self, examples: Examples, batch_size: int, epoch_steps: int | None
    ) -> Iterator[tuple[Examples, dict[str, Array]]]:
        """Go through the examples, pausing every 50 ms or so with those done and their results."""
        if batch_size == 1:
            self._check_lone_row()
        plan = plans.training(self.architecture, examples.form, self._rule, self.regime, batch_size)
        arrays = self.state.arrays() | self.state.moments | self._scratch
        for part in examples.parts(plans.rows_per_call(plan, examples.most_rows)):
            steps = -(-len(part) // batch_size)
            fed = part.feed(self.architecture.dtype) | {"clock": self._clock(steps, epoch_steps)}
            self._count(steps)
            plan.run(len(part), arrays | fed, self.threads)
            yield part, fed

    def _end_epoch(self, examples: Examples, number: int, may_end: bool) -> None:
        self.state.epochs += 1
        self.state.schedule_epochs += 1
        self._steps_in_epoch = 0
        self._watch.check(self.current, examples, f"in epoch {number}", final=may_end)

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

    def _clock(self, steps: int, epoch_steps: int | None) -> Array:
        state, rate = self.state, self._optimizer.learning_rate
        rates = self._scheduled(rate, steps, epoch_steps) if isinstance(rate, Schedule) else rate
        return clock_for(
            steps, seed=state.seed, draws=state.steps, step=state.moment_steps, learning_rate=rates
        )

    def _count(self, steps: int) -> None:
        state = self.state
        state.steps += steps
        state.moment_steps += steps
        state.schedule_steps += steps
        self._steps_in_epoch += steps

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

    def _zeros(self) -> Array:
        return aligned_zeros(self.architecture.weights.size, self.architecture.dtype)
