"""The stand-in for `MLPRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._arrays import Array
from ._estimator import NetworkEstimator, works_in_batches


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkRegressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):
    """A network for one or more real targets, which it takes as they are, unscaled.

    It takes the parameters of scikit-learn's ``MLPRegressor``, and `layers`, `input_shape` and
    `dtype`. They are described under `Settings`. The only `loss` is "squared_error".

    Attributes
    ----------
    network_ : Network
    coefs_, intercepts_, loss_, loss_curve_, best_loss_, n_iter_, t_, n_layers_, n_outputs_, \
out_activation_, validation_scores_, best_validation_score_
        As in scikit-learn.
    """

    loss: str = "squared_error"

    @available_if(works_in_batches)
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """``(n,)`` values for one target, and otherwise ``(n, targets)``."""
        values = self._outputs(X)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _encode(self, y: Array, resume: bool, classes: ArrayLike | None) -> tuple[Array, int, str]:
        if self.loss != "squared_error":
            raise ValueError(
                f'loss must be "squared_error", but got {self.loss!r}; for counts, transform y.'
            )
        targets = np.asarray(y, float).reshape(len(y), -1)
        return targets, targets.shape[1], "mse"


class MLPRegressor(NetworkRegressor):
    """`NetworkRegressor` under scikit-learn's name, from which `make_pipeline` names its step."""
