"""The curvature of a network's likelihood, along its principal directions."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from .. import ops
from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import CHUNK_VALUES, Rows, slices
from .._kernels.symmetric import add_gram
from .._model import curvature
from .._model.model import Model
from .._model.state import named
from .._model.trace import Stop
from ..layers import Dense, Flatten, Reshape


class Spectrum(Protocol):
    curvatures: Array
    squared_norm: float  # of the uncertain weights

    def spread(self, x: Rows, variances: Array) -> Iterator[tuple[slice, Array]]:
        """For some rows at a time, their outputs' variances, or under a softmax their covariances,
        if the weights have these variances along the directions."""


class AllWeights:
    def __init__(self, model: Model, examples: Examples, precision: Array) -> None:
        weights = model.state.weights[curvature.trainable(model.architecture)].astype(float)
        if not 0 < len(weights) <= curvature.MOST_CURVED_WEIGHTS:
            raise ValueError(
                f'weights="all" takes from 1 to {curvature.MOST_CURVED_WEIGHTS:,} that are not '
                f'frozen, and this network has {len(weights):,}; pass weights="last".'
            )
        self._model, self.squared_norm = model, float((weights * weights).sum())
        self.curvatures, self._directions = np.linalg.eigh(
            curvature.gauss_newton(model, examples, precision), "U"
        )

    def spread(self, x: Rows, variances: Array) -> Iterator[tuple[slice, Array]]:
        model, size, root = self._model, len(variances), self._directions * np.sqrt(variances)
        outputs = model.architecture.outputs
        for rows in curvature.chunks(model, len(x), size):
            numbers = np.arange(rows.start, rows.stop)
            each_output = np.broadcast_to(np.eye(outputs), (len(numbers), outputs, outputs))
            slopes = curvature.jacobians(model, x, numbers, each_output, size)
            parts = ops.matmul(slopes.reshape(-1, size), root).reshape(slopes.shape)
            joint = model.architecture.loss == "cross_entropy"
            yield rows, np.einsum("nkd,nld->nkl" if joint else "nkd,nkd->nk", parts, parts)


class LastLayer:
    """The Kronecker product of the features' Gram matrix and the outputs' mean curvature. That is
    exact for regression, where every row has the same curvature."""

    _output_directions: Array | None

    def __init__(self, model: Model, examples: Examples, precision: Array) -> None:
        architecture = model.architecture
        last = max(
            (
                i
                for i, layer in enumerate(architecture.layers)
                if not isinstance(layer, Flatten | Reshape)
            ),
            default=0,
        )
        layer = architecture.layers[last]
        if not isinstance(layer, Dense) or layer.tied_to is not None:
            raise ValueError(
                'weights="last" needs a Dense layer with its own weights at the end, '
                f'not {layer!r}; add one, or for a small network pass weights="all".'
            )
        self._model, self._stop, self._has_bias = model, Stop(str(last), after=False), layer.bias
        own = {
            name: slot for name, slot in architecture.weights.items() if name.startswith(f"{last}.")
        }
        self.squared_norm = sum(
            float(np.square(w, dtype=float).sum()) for w in named(model.state.weights, own).values()
        )
        side, outputs = own[f"{last}.weight"].shape[0] + layer.bias, architecture.outputs
        if side > curvature.MOST_CURVED_WEIGHTS:
            raise ValueError(
                f"The last layer has {side:,} inputs, and the limit is "
                f"{curvature.MOST_CURVED_WEIGHTS:,}; put a narrower layer before it."
            )
        joint = architecture.loss == "cross_entropy"
        gram, squares, products, total = (
            np.zeros((side, side)),
            np.zeros(outputs),
            np.zeros((outputs,) * 2 * joint),
            0.0,
        )
        for part, _, logits in model.losses(examples):
            weights = np.ones(len(part)) if part.weights is None else part.weights[part.numbers]
            deviations, chances = curvature.output_curvature(model, part, logits, precision)
            squares, total = squares + (deviations**2).sum(axis=0), total + weights.sum()
            if joint:
                products += ops.matmul((deviations**2).T, chances)
            for rows in self._chunks(len(part)):
                add_gram(
                    gram,
                    self._features(part.x.take(part.numbers[rows])) * np.sqrt(weights[rows, None]),
                )
        of_features, self._feature_directions = np.linalg.eigh(gram, "U")
        of_outputs, self._output_directions = (
            np.linalg.eigh(np.diag(squares) - products) if joint else (squares, None)
        )
        self.curvatures = np.outer(of_features.clip(0), of_outputs.clip(0) / total)

    def spread(self, x: Rows, variances: Array) -> Iterator[tuple[slice, Array]]:
        axes = self._output_directions
        for rows in self._chunks(len(x)):
            along = ops.matmul(
                ops.matmul(self._features(x.take(rows)), self._feature_directions) ** 2, variances
            )
            yield rows, along if axes is None else (along[:, None] * axes) @ axes.T

    def _features(self, x: Array) -> Array:
        features = self._model.outputs(Rows(x, "x"), self._stop).reshape(len(x), -1)
        return np.hstack([features, np.ones((len(x), int(self._has_bias)))])

    def _chunks(self, count: int) -> Iterator[slice]:
        architecture = self._model.architecture
        pairs = architecture.outputs**2 * (architecture.loss == "cross_entropy")
        return slices(count, 1 + 4 * CHUNK_VALUES // max(architecture.widest_row, 4 * pairs))
