"""How well a model does on some examples."""

import numpy as np

from .._data.examples import Examples
from .._report import Report
from .model import Model


def scores(model: Model, examples: Examples) -> Report:
    count = model.architecture.outputs
    loss, rows, hits = 0.0, np.zeros(count), np.zeros(count)
    for results in model.losses(examples):
        loss += float(results["loss"].sum())
        rows += np.bincount(results["labels"], minlength=count)
        hits += np.bincount(results["labels"], results["hit"], count)
    recall = np.divide(hits, rows, out=np.full(count, np.nan), where=rows > 0)
    return Report(
        loss=loss / len(examples),
        accuracy=float(hits.sum()) / len(examples),
        recall=dict(zip(model.classes.tolist(), recall.tolist(), strict=True)),
    )
