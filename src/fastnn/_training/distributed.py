"""Mini-batch training by several ranks. Each batch takes rows from all, in proportion to their
own."""

import numpy as np

from .._data.examples import Examples
from .._model import plans
from .._model.model import Model
from .._model.streams import Stream, generator
from .._optimizers import MiniBatchOptimizer
from .mini_batch import MiniBatchTrainer
from .progress import Progress
from .sources import Arrays, Source


class DistributedTrainer(MiniBatchTrainer):
    def __init__(
        self, model: Model, optimizer: MiniBatchOptimizer, regime: plans.Regime, source: Arrays
    ) -> None:
        super().__init__(model, optimizer, regime)
        self._source, self._ranks = source, source.examples.ranks
        if source.batch_size < self._ranks.count:
            raise ValueError(
                f"batch_size is for all {self._ranks.count} ranks together; make it at least that."
            )
        counts = np.array(self._ranks.gather(len(source.examples)))
        steps = -(-counts.sum() // source.batch_size)
        # The largest rank has a row for every step, so no batch is empty.
        self._cuts = counts[:, None] * np.arange(steps + 1) // steps  # (ranks, steps + 1)
        self._scratch["gradient"] = self._zeros()

    def epoch(
        self, source: Source, progress: Progress, number: int, may_end: bool
    ) -> dict[str, float]:
        ranks, state, dtype = self._ranks, self.state, self.architecture.dtype
        examples, cuts = self._source.shuffled(state.epochs), self._cuts[ranks.number].tolist()
        batch_sizes, gradient = np.diff(self._cuts).sum(axis=0).tolist(), self._scratch["gradient"]
        update = plans.update(self.architecture, self._rule)
        clocks = self._clock(len(batch_sizes), len(batch_sizes))
        clocks[:, 2] = generator(state.seed, Stream.RANKS, ranks.number).integers(1 << 53)
        arrays = state.arrays() | state.moments | self._scratch
        losses, hits = np.empty(len(examples)), 0.0
        for start, stop, batch_size, clock in zip(
            cuts, cuts[1:], batch_sizes, clocks, strict=False
        ):
            arrays["clock"] = clock
            if stop - start == 1:
                self._check_lone_row()
            if stop > start:
                fed = examples[start:stop].feed(dtype)
                plans.training(
                    self.architecture, examples.form, None, self.regime, stop - start
                ).run(stop - start, arrays | fed, self.threads)
                losses[start:stop] = fed["loss"]
                hits += 0 if self.architecture.is_regression else float(fed["hit"].sum())
            with np.errstate(all="ignore"):  # the watch reports divergence
                gradient *= (stop - start) / batch_size
            ranks.add(gradient)
            update.run(1, arrays, self.threads)
            self._count(1)
            progress.advance(stop - start)
        self._average_statistics(examples)
        self._watch.observe(examples, losses, -(-len(examples) // len(batch_sizes)))
        self._end_epoch(examples, number, may_end)
        loss, accuracy = ranks.total(np.array([losses.sum(), hits])) / sum(batch_sizes)
        return {"loss": float(loss), "accuracy": float(accuracy)}

    def _average_statistics(self, examples: Examples) -> None:
        """Batch norm's, which each rank has kept for its own rows. The others stay to the bit."""
        first = self._ranks.first(self.state.statistics)
        with np.errstate(all="ignore"):
            gaps = (self.state.statistics - first) * (len(examples) / self._cuts[:, -1].sum())
            self.state.statistics[:] = first + self._ranks.total(gaps)
