"""Tells training that has blown up from training that is merely noisy.

A blow-up need not end in NaN. With ReLUs, the loss often leaps, every unit dies, and the loss
settles at that of a guess.
"""

import math

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import Rows
from .._model.model import Model
from ..layers import Standardize

LEAP = 10  # times the starting loss on the same rows, or times 1 if that is less
RUIN = 100
SAMPLE_ROWS = 256


class DivergenceError(FloatingPointError):
    """Training blew up. The network is as it was before the call."""


class Watch:
    """Follows one fit, from the model that it started with."""

    def __init__(self, start: Model, examples: Examples) -> None:
        self._start, self._examples = start, examples
        self._first: float | None = None
        self._peak = 0.0
        self._peak_rows = self._last_rows = np.arange(0)

    def observe(self, rows: Array, losses: Array, batch_size: int) -> None:
        """Take note of some batches, given each row's number and loss."""
        sums = np.add.reduceat(losses, np.arange(0, len(rows), batch_size))
        if self._first is None:
            self._first = sums[0] / min(batch_size, len(rows))
        worst = int(sums.argmax())  # the first NaN, if there is one
        self._last_rows = rows[-min(batch_size, SAMPLE_ROWS) :]
        rows = rows[worst * batch_size : (worst + 1) * batch_size]
        self._note(rows, sums[worst] / len(rows))

    def _note(self, rows: Array, loss: float) -> None:
        if not loss <= self._peak:
            self._peak, self._peak_rows = loss, rows

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self._peak)

    def check(self, now: Model, epoch: int, *, final: bool) -> None:
        """At the end of an epoch. No later loss will show what a `final` one's last update did."""
        if final and self.is_finite:
            if not np.isfinite(now.state.weights).all():
                self._fail(now, epoch, "the weights are no longer finite")
            self._note(self._last_rows, now.mean_loss(self._examples, self._last_rows))
        if not self.is_finite:
            self._fail(now, epoch, f"the loss became {self._peak}")
        if self._is_within(LEAP, self._peak, self._first or 0):
            return
        before = self._start.mean_loss(self._examples, self._peak_rows)
        if self._is_within(LEAP, self._peak, before):
            return
        leap = f"the loss leapt from {before:.3g} to {self._peak:.3g}"
        sample = np.unique(np.linspace(0, len(self._examples) - 1, SAMPLE_ROWS).astype(np.int64))
        losses = (model.mean_loss(self._examples, sample) for model in (now, self._start))
        if not self._is_within(RUIN, *losses):
            self._fail(now, epoch, leap)
        x = Rows(self._examples.x.take(sample), "x")
        if _is_dead(now, x) and not _is_dead(self._start, x):
            self._fail(now, epoch, f"{leap}, and the outputs no longer depend on the input")

    @staticmethod
    def _is_within(factor: float, loss: float, reference: float) -> bool:
        return bool(loss <= factor * max(reference, 1))

    def _fail(self, now: Model, epoch: int, symptom: str) -> None:
        assert now.state.optimizer
        cause = f"the learning rate of {now.state.optimizer!r}; lower it"
        largest = float(np.abs(self._examples.x.take(self._peak_rows), dtype=float).max(initial=0))
        if largest > 20 and not isinstance(now.architecture.layers[0], Standardize):
            cause = (
                f"inputs as large as {largest:.3g}; make nn.Standardize() the first layer, "
                "or else lower the learning rate"
            )
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: {symptom}. The likely cause is {cause}. "
            "The network is as it was before this call."
        )


def _is_dead(model: Model, x: Rows) -> bool:
    """Whether most rows get exactly the same outputs."""
    outputs = model.outputs(x).reshape(len(x), -1)
    return bool(np.unique(outputs, axis=0, return_counts=True)[1].max() > 0.75 * len(x))
