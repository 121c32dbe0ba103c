"""The core's trainers, taken an epoch at a time.

`Network.fit` copies and tests the weights for its callbacks after every epoch, which on a small
table costs more than the epoch does.
"""

import numpy as np

from .._data.examples import Examples
from .._model.model import Model
from .._model.plans import Regime
from .._optimizers import LBFGS, MiniBatchOptimizer
from .._solvers.points import dot
from .._training.full_batch import FullBatchTrainer
from .._training.mini_batch import MiniBatchTrainer
from .._training.progress import Progress
from .._training.sources import Arrays

SILENT = Progress(False, 0, None)
STALL = 2e-8  # over ten iterations; SciPy's L-BFGS stops at a relative gain of 2e-9 in one


class InBatches(MiniBatchTrainer):
    counts_hits = False

    def __init__(
        self,
        model: Model,
        optimizer: MiniBatchOptimizer,
        examples: Examples,
        batch_size: int,
        shuffle: bool,
    ) -> None:
        super().__init__(model, optimizer, Regime())
        seed = model.state.seed if shuffle and batch_size < len(examples) else None
        no_lone_row = model.architecture.lone_row_batch_norm() is not None
        self._source = Arrays(examples, batch_size, seed, no_lone_row)
        self._penalized = [
            (slot.l2 / 2, self.state.weights[slot.span])
            for slot in model.architecture.weights.values()
            if slot.l2 and not slot.frozen
        ]

    def advance(self, number: int, last: bool) -> tuple[float, float]:
        """Train for an epoch. Returns its mean loss, and the penalty at its start."""
        penalty = sum(factor * dot(weight, weight) for factor, weight in self._penalized)
        return self.epoch(self._source, SILENT, number, last)["loss"], penalty

    def change_to(self, optimizer: MiniBatchOptimizer, momentum_factor: float) -> None:
        """Go on with an optimiser that differs only in its learning rate."""
        self._optimizer = self.state.optimizer = optimizer
        for moment in self.state.moments.values():
            moment *= momentum_factor


class AllAtOnce(FullBatchTrainer):
    def __init__(self, model: Model, examples: Examples) -> None:
        super().__init__(model, LBFGS(tol=STALL), Regime(), examples)
        self._source = Arrays(examples, len(examples), None, False)

    def advance(self, number: int) -> tuple[float, float]:
        """Take one step. Returns the loss and the penalty after it."""
        metrics = self.epoch(self._source, SILENT, number, True)
        return metrics["loss"], metrics["objective"] - metrics["loss"]

    @property
    def steepest_slope(self) -> float:
        return float(np.abs(self._point.gradient).max())

    @property
    def evaluations(self) -> int:
        return self._objective.evaluations
