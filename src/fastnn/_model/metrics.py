"""How well a model does on some examples."""

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._ranks import Ranks
from .._report import Report
from .model import Model


def scores(model: Model, examples: Examples) -> Report:
    schema = model.state.schema
    ranks = examples.ranks
    tally = (
        _Errors(schema.output_shape[-1], ranks.first(_targets(examples[:1])))
        if schema.is_regression
        else _Answers(model)
    )
    loss = 0.0
    for part, losses, outputs in model.losses(examples):
        loss += float(losses.sum())
        weights = np.ones(len(part)) if part.weights is None else part.weights[part.numbers]
        tally.add(part, outputs, weights)
    return Report(loss=ranks.total(loss) / ranks.total(len(examples)), **tally.results(ranks))


def likeliest_classes(logits: Array) -> Array:
    """Each row's most probable class, from one logit or from one for each class."""
    return np.asarray(
        (logits[:, 0] > 0).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(axis=1)
    )


def true_classes(examples: Examples) -> Array:
    """Each row's class number; for soft targets, the most probable."""
    if examples.labels is not None:
        return np.asarray(examples.labels[examples.numbers])
    return np.concatenate(
        [likeliest_classes(_targets(part) - 0.5) for part in examples.parts(1 << 14)]
    )


def _targets(examples: Examples) -> Array:
    assert examples.targets is not None
    return examples.targets.take(examples.numbers).reshape(len(examples), -1).astype(float)


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(np.divide(part, whole, out=np.full(len(whole), np.nan), where=whole > 0))


class _Answers:
    """Accuracy, and the recall of each class; with many labels, of each label's presence."""

    def __init__(self, model: Model) -> None:
        self._schema = schema = model.state.schema
        self._true, self._found = np.zeros((2, schema.class_count or schema.output_shape[-1]))
        self._right = self._weight = 0.0

    def add(self, examples: Examples, logits: Array, weights: Array) -> None:
        count = len(self._true)
        right: Array
        if self._schema.class_count:
            truth = true_classes(examples)
            right = likeliest_classes(logits) == truth
            self._true += np.bincount(truth, weights, count)
            self._found += np.bincount(truth, weights * right, count)
        else:
            present, said = (
                (a > limit).reshape(len(weights), -1, count)
                for a, limit in ((_targets(examples), 0.5), (logits, 0))
            )
            right = (present == said).mean(axis=(1, 2))
            self._true += np.einsum("i,ijk->k", weights, present)
            self._found += np.einsum("i,ijk->k", weights, present & said)
        self._right += float((weights * right).sum())
        self._weight += float(weights.sum())

    def results(self, ranks: Ranks) -> dict[str, object]:
        schema, (found, true) = self._schema, ranks.total(np.array([self._found, self._true]))
        names = (
            schema.labels.tolist()
            if schema.class_count
            else schema.target_columns or range(len(self._true))
        )
        recall = dict(zip(names, _share(found, true).tolist(), strict=True))
        return {"accuracy": ranks.total(self._right) / ranks.total(self._weight), "recall": recall}


class _Errors:
    """The root mean squared error and R² of each target, or each channel of an image."""

    def __init__(self, count: int, first_row: Array) -> None:
        self._errors, self._sums, self._squares = np.zeros((3, count))
        self._origin = first_row[0, :count]  # deviations from it keep their digits
        self._weight = 0.0

    def add(self, examples: Examples, outputs: Array, weights: Array) -> None:
        shape = len(weights), -1, len(self._errors)
        targets, outputs = _targets(examples).reshape(shape), outputs.reshape(shape)
        errors, deviations = outputs - targets, targets - self._origin
        self._errors += np.einsum("i,ijk,ijk->k", weights, errors, errors)
        self._sums += np.einsum("i,ijk->k", weights, deviations)
        self._squares += np.einsum("i,ijk,ijk->k", weights, deviations, deviations)
        self._weight += float(weights.sum()) * targets.shape[1]

    def results(self, ranks: Ranks) -> dict[str, object]:
        errors, sums, squares = ranks.total(np.array([self._errors, self._sums, self._squares]))
        weight = ranks.total(self._weight)
        return {
            "rmse": np.sqrt(errors / weight),
            "r2": 1 - _share(errors, squares - sums**2 / weight),
        }
