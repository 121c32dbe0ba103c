"""The loop over epochs."""

from dataclasses import dataclass

import numpy as np

from .._data.examples import Examples
from .._model.metrics import scores
from .._model.model import Model
from .._report import Report
from .divergence import Watch
from .progress import Progress
from .trainer import Trainer


@dataclass(frozen=True)
class Course:
    """What `fit` was asked to do."""

    examples: Examples
    validation: Examples | None
    epochs: int
    batch_size: int
    shuffle: bool
    progress: bool | None


def run(trainer: Trainer, start: Model, course: Course) -> Report:
    """Train for the course's epochs, and return the history."""
    watch = Watch(start, course.examples)
    history = Report()
    with Progress(course.progress, course.epochs, len(course.examples)) as progress:
        for epoch in range(1, course.epochs + 1):
            progress.start_epoch(epoch)
            metrics = _train_epoch(trainer, course, watch, progress)
            now = trainer.current()
            watch.check(now, epoch, final=epoch == course.epochs)
            if course.validation is not None:
                found = scores(now, course.validation)
                metrics |= {f"val_{name}": found[name] for name in metrics}
            for name, value in metrics.items():
                history.setdefault(name, []).append(value)
            progress.show(metrics)
    return history


def _train_epoch(trainer: Trainer, course: Course, watch: Watch, progress: Progress) -> dict[str, float]:
    loss, hits = 0.0, 0
    for rows, results in trainer.epoch(course.examples, course.batch_size, course.shuffle):
        watch.observe(rows, results["loss"], course.batch_size)
        if not watch.is_finite:
            break
        loss += float(results["loss"].sum())
        hits += int(np.count_nonzero(results["hit"]))
        progress.advance(len(rows))
    return {"loss": loss / len(course.examples), "accuracy": hits / len(course.examples)}
