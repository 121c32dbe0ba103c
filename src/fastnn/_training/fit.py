"""The loop over epochs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .._data.examples import Examples
from .._model.metrics import scores
from .._model.model import Model
from .._ranks import Ranks
from .._report import History, Report
from .options import EarlyStopping
from .progress import Progress
from .sources import Source
from .trainer import Trainer

# Takes a model that will not change, the epoch and its metrics, and says whether to stop.
type Observer = Callable[[Model, int, Report], bool]


@dataclass(frozen=True, eq=False, repr=False)
class Course:
    """What `fit` was asked to do."""

    source: Source
    validation: Examples | None
    epochs: int
    early_stopping: EarlyStopping | None
    observer: Observer | None
    progress: bool | None
    ranks: Ranks


def run(trainer: Trainer, course: Course) -> tuple[Model, History]:
    names = ["loss"] if trainer.architecture.is_regression else ["loss", "accuracy"]
    validated = [f"val_{name}" for name in names if course.validation]
    history = History({name: [] for name in (*names, *trainer.metrics, *validated)})
    best = course.early_stopping and _Best(course.early_stopping, history)
    with Progress(
        False if course.ranks.number else course.progress, course.epochs, course.source.rows
    ) as progress:
        for epoch in range(1, course.epochs + 1):
            progress.start_epoch(epoch)
            may_end = bool(epoch == course.epochs or best or course.observer)
            metrics = trainer.epoch(course.source, progress, epoch, may_end)
            if course.validation:
                found = scores(trainer.current(), course.validation)
                metrics = metrics | {f"val_{name}": found[name] for name in names}
            for name, values in history.items():
                values.append(metrics[name])
            metrics = {name: metrics[name] for name in history}
            progress.show(metrics)
            exhausted = best and best.is_exhausted(trainer)
            told = course.observer and course.observer(trainer.snapshot(), epoch, Report(metrics))
            if any(course.ranks.gather(bool(told or exhausted or trainer.finished))):
                break
    history.converged = trainer.converged
    return trainer.best or trainer.current(), history


class _Best:
    """The best epoch so far, by the metric that early stopping watches."""

    def __init__(self, rule: EarlyStopping, history: History) -> None:
        if rule.monitor not in history:
            needs_validation = rule.monitor.removeprefix("val_") in history
            mend = "pass validation_data or validation_fraction, or " * needs_validation
            raise ValueError(
                f"EarlyStopping watches {rule.monitor!r}, which this fit lacks; "
                f"{mend}watch one of {list(history)}."
            )
        self._rule, self._history = rule, history
        self._least = self._to_beat = math.inf
        self._stale_epochs = 0

    def is_exhausted(self, trainer: Trainer) -> bool:
        """Take note of the latest epoch, and say whether the patience has run out."""
        values = self._history[self._rule.monitor]
        badness = -values[-1] if "accuracy" in self._rule.monitor else values[-1]
        if badness < self._least:
            self._least, self._history.best_epoch = badness, len(values)
            trainer.best = trainer.snapshot()
        self._stale_epochs += 1
        if badness < self._to_beat:
            self._to_beat, self._stale_epochs = badness - self._rule.min_delta, 0
        return self._stale_epochs >= self._rule.patience
