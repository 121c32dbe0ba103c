"""Tells training that has blown up from training that is merely noisy.

A blow-up need not end in NaN. With ReLUs, the loss often leaps, every unit dies, and the loss
settles at that of a guess.
"""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from .._arrays import Array, norm
from .._data.examples import Examples
from .._model.model import Model
from ..layers import Standardize

LEAP = 10  # times the starting loss on the same rows, or times 1 if that is less
RUIN = 100
SAMPLE_ROWS = 256


class DivergenceError(FloatingPointError):
    """Training blew up. The network has the weights that it had before the call."""


class Watch:
    """Follows one fit, from the model that it started with."""

    def __init__(self, start: Model) -> None:
        self._start = start
        self._first: float | None = None
        self._peak = -math.inf
        self._peak_batch: Examples
        self._last: tuple[Examples, slice]  # the latest batch

    @property
    def is_finite(self) -> bool:
        return self._peak < math.inf

    def observe(self, examples: Examples, losses: Array, batch_size: int) -> float:
        """Take note of some batches, given each row's loss. Returns the sum of those."""
        sums = np.add.reduceat(losses, np.arange(0, len(losses), batch_size))
        if self._first is None:
            self._first = sums.item(0) / min(batch_size, len(losses))
        worst = int(sums.argmax())  # the first NaN, if there is one
        rows = slice(worst * batch_size, min((worst + 1) * batch_size, len(losses)))
        self._note(examples, rows, sums.item(worst) / (rows.stop - rows.start))
        self._last = examples, slice(-min(batch_size, SAMPLE_ROWS), None)
        return float(sums.item() if len(sums) == 1 else sums.sum())

    def check(
        self, current: Callable[[], Model], examples: Examples, when: str, *, final: bool
    ) -> None:
        """At the end of an epoch. No later loss will show what a `final` one's last update did."""
        if self.is_finite and final:
            now, (last, rows) = current(), self._last
            check_finite(now, examples, when)
            self._note(last, rows, now.mean_loss(last[rows]))
        if not self.is_finite:
            fail(current(), self._peak_batch, when, f"the loss became {self._peak}")
        if _is_within(LEAP, self._peak, self._first or 0):
            return
        now, before = current(), self._start.mean_loss(self._peak_batch)
        if _is_within(LEAP, self._peak, before):
            return
        leap = f"the loss leapt from {before:.3g} to {self._peak:.3g}"
        sample = examples[:: -(-len(examples) // SAMPLE_ROWS)]
        if not _is_within(RUIN, now.mean_loss(sample), self._start.mean_loss(sample)):
            fail(now, sample, when, leap)
        if _is_dead(now, sample) and not _is_dead(self._start, sample):
            fail(now, sample, when, f"{leap}, and the outputs no longer depend on the input")

    def _note(self, examples: Examples, rows: slice, loss: float) -> None:
        if not loss <= self._peak:
            self._peak, self._peak_batch = loss, examples[rows]


def is_finite(model: Model) -> bool:
    weights, statistics = model.state.weights, model.state.statistics
    sound_weights = math.isfinite(norm(weights)) or np.isfinite(weights).all()
    return bool(sound_weights and np.isfinite(statistics).all())


def check_finite(now: Model, examples: Examples, when: str) -> None:
    if not is_finite(now):
        fail(now, examples, when, "the weights are no longer finite")


def fail(now: Model, examples: Examples, when: str, symptom: str) -> NoReturn:
    sample = examples[:SAMPLE_ROWS]
    cause = f"the learning rate of {now.state.optimizer!r}; lower it"
    if not hasattr(now.state.optimizer, "learning_rate"):
        cause = "the size of the inputs, the targets or the weights; rescale them"
    largest = float(np.abs(sample.x.take(sample.numbers), dtype=float).max())
    if largest > 20 and not isinstance(now.architecture.layers[0], Standardize):
        cause = (
            f"inputs as large as {largest:.3g}; make nn.Standardize() the first layer, "
            "or else lower the learning rate"
        )
    raise DivergenceError(
        f"Training diverged {when}: {symptom}. The likely cause is {cause}. "
        "The network has the weights that it had before this call."
    )


def _is_within(factor: float, loss: float, reference: float) -> bool:
    return bool(loss <= factor * max(reference, 1))


def _is_dead(model: Model, sample: Examples) -> bool:
    """Whether most rows get exactly the same outputs."""
    outputs = np.concatenate([outputs for _, _, outputs in model.losses(sample)])
    return bool(np.unique(outputs, axis=0, return_counts=True)[1].max() > 0.75 * len(sample))
