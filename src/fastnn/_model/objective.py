"""What training minimises, over all the examples at once, as a function of the weights."""

import numpy as np

from .._arrays import Array, aligned_zeros
from .._data.examples import Examples
from .._solvers.points import Point, dot
from ..layers import Sparsity
from . import plans
from .architecture import Architecture
from .model import Model

WHOLE_BYTES = 16 << 20  # if the widest layer's values take no more, the rows are one batch


def decay_vector(architecture: Architecture, weight_decay: float) -> Array | None:
    """Each weight's L2 factor, unless all are 0."""
    decay = np.zeros(architecture.weights.size, architecture.dtype)
    for slot in architecture.weights.values():
        decay[slot.span] = 0 if slot.frozen else weight_decay + slot.l2
    return decay if decay.any() else None


class TrainingObjective:
    """The mean loss and the penalties."""

    def __init__(
        self, model: Model, examples: Examples, smoothing: float, weight_decay: float
    ) -> None:
        self._model, self._examples = model, examples
        architecture, count = model.architecture, len(examples)
        self._count = examples.ranks.total(count)
        self.decay = decay_vector(architecture, weight_decay)
        # A sparsity penalty depends on means over all the rows.
        self._whole = (
            count * architecture.widest_row * architecture.dtype.itemsize <= WHOLE_BYTES
            or any(isinstance(site.layer, Sparsity) for site in architecture.placed)
        )
        regime = plans.Regime(smoothing, average=self._whole)
        capacity = count if self._whole else plans.capacity(architecture, count)
        self._plan = plans.full_batch(architecture, examples.form, regime, capacity)
        self._fed = examples.feed(architecture.dtype) if self._whole else None
        self._has_gaps = any(slot.frozen for slot in architecture.weights.values())
        self.evaluations = 0
        self._latest: tuple[Array, dict[str, float]]

    def __call__(self, weights: Array) -> Point:
        self.evaluations += 1
        examples, dtype, penalty = self._examples, weights.dtype, np.zeros(1)
        gradient = aligned_zeros(len(weights), dtype) if self._has_gaps else np.empty_like(weights)
        arrays = self._model.state.arrays() | {
            "weights": weights,
            "gradient": gradient,
            "penalty": penalty,
        }
        if not self._whole:
            arrays["total"] = np.zeros(len(weights))
        loss = hits = 0.0
        for part in examples.parts(plans.rows_per_call(self._plan, examples.most_rows)):
            fed = self._fed or part.feed(dtype)
            self._plan.run(len(part), arrays | fed, self._model.threads)
            loss += float(fed["loss"].sum()) / self._count
            if not self._model.architecture.is_regression:
                hits += float(fed["hit"].sum(dtype=float)) / self._count
        if examples.ranks.count > 1:
            loss, hits = examples.ranks.total(np.array([loss, hits])).tolist()
        self._latest = weights, {"loss": loss, "accuracy": hits}
        with np.errstate(all="ignore"):  # a line search may try weights that overflow
            if not self._whole:
                np.divide(arrays["total"], self._count, out=gradient, casting="same_kind")
            elif len(examples) < self._count:
                gradient *= len(examples) / self._count
            examples.ranks.add(gradient)
            if self.decay is not None:
                pull = self.decay * weights
                gradient += pull
                penalty += dot(pull, weights) / 2
        return Point(weights, loss + float(penalty[0]), gradient)

    def metrics(self, weights: Array) -> dict[str, float]:
        if weights is not self._latest[0]:
            self(weights)
        return self._latest[1]
