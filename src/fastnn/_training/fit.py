"""The loop over epochs, and the single step."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .._data.examples import Examples
from .._model.metrics import scores
from .._model.model import Model
from .._report import History, Report
from . import divergence
from .options import EarlyStopping
from .progress import Progress
from .sources import Source
from .trainer import Trainer

# Takes a model that will not change, the epoch and its metrics, and says whether to stop.
Observer = Callable[[Model, int, Report], bool]


@dataclass(frozen=True, eq=False, repr=False)
class Course:
    """What `fit` was asked to do."""

    source: Source
    validation: Examples | None
    epochs: int
    early_stopping: EarlyStopping | None
    observer: Observer | None
    progress: bool | None


def run(trainer: Trainer, start: Model, course: Course) -> tuple[Model, History]:
    names = ["loss"] if start.architecture.is_regression else ["loss", "accuracy"]
    history = History(
        {name: [] for name in names + [f"val_{name}" for name in names if course.validation]}
    )
    watch = divergence.Watch(start)
    best = course.early_stopping and _Best(course.early_stopping, history)
    with Progress(course.progress, course.epochs, course.source.rows) as progress:
        for epoch in range(1, course.epochs + 1):
            progress.start_epoch(epoch)
            metrics, latest = _train_epoch(trainer, course.source, watch, progress)
            now = trainer.current()
            may_end = bool(epoch == course.epochs or best or course.observer)
            watch.check(now, latest, f"in epoch {epoch}", final=may_end)
            if course.validation:
                found = scores(now, course.validation)
                metrics |= {f"val_{name}": found[name] for name in names}
            for name, values in history.items():
                values.append(metrics[name])
            metrics = {name: metrics[name] for name in history}
            progress.show(metrics)
            exhausted = best and best.is_exhausted(trainer)
            told = course.observer and course.observer(trainer.snapshot(), epoch, Report(metrics))
            if told or exhausted:
                break
    return trainer.best or trainer.current(), history


def step(trainer: Trainer, examples: Examples) -> float:
    """One update on the examples as one batch. Returns their mean loss before it."""
    ((_, results),) = trainer.train(examples, len(examples), None)
    loss = float(results["loss"].sum()) / len(examples)
    when = f"at step {trainer.state.steps}"
    if not math.isfinite(loss):
        divergence.fail(trainer.current(), examples, when, f"the loss became {loss}")
    divergence.check_finite(trainer.current(), examples, when)
    return loss


def _train_epoch(
    trainer: Trainer, source: Source, watch: divergence.Watch, progress: Progress
) -> tuple[dict[str, float], Examples]:
    """Its metrics, and some of its examples. It ends at once if the loss is not finite."""
    loss = hits = rows = 0.0
    longest: Examples | None = None
    parts = (
        (examples, batch_size, *part)
        for examples, batch_size in source.epoch(trainer.state.epochs)
        for part in trainer.train(examples, batch_size, source.steps)
    )
    for examples, batch_size, part, results in parts:
        longest = examples if longest is None or len(examples) >= len(longest) else longest
        watch.observe(part, results["loss"], batch_size)
        rows += len(part)
        if not watch.is_finite:
            break
        loss += float(results["loss"].sum())
        if not trainer.architecture.is_regression:
            hits += float(results["hit"].sum(dtype=float))
        progress.advance(len(part))
    trainer.end_epoch()
    assert longest is not None
    return {"loss": loss / rows, "accuracy": hits / rows}, longest


class _Best:
    """The best epoch so far, by the metric that early stopping watches."""

    def __init__(self, rule: EarlyStopping, history: History) -> None:
        if rule.monitor not in history:
            mend = "pass validation_data or validation_fraction, or " * ("val_loss" not in history)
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
