"""The parameters that the classifier and the regressor share, and their checks."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from .._optimizers import SGD, Adam, MiniBatchOptimizer
from .._options import one_of, real_number, whole_number
from ..layers import Dense, Layer, ReLU, Sigmoid, Tanh
from ..layers._base import checked_layers

ACTIVATIONS = {"identity": (), "logistic": (Sigmoid(),), "tanh": (Tanh(),), "relu": (ReLU(),)}
_IN_BATCHES = (
    "batch_size",
    "learning_rate_init",
    "shuffle",
    "early_stopping",
    "validation_fraction",
    "n_iter_no_change",
)
SOLVER_OPTIONS = {
    "adam": (*_IN_BATCHES, "beta_1", "beta_2", "epsilon"),
    "sgd": (*_IN_BATCHES, "learning_rate", "power_t", "momentum", "nesterovs_momentum"),
    "lbfgs": ("max_fun",),
}


@dataclass(eq=False, repr=False)
class Settings(BaseEstimator):
    """The parameters of `NetworkClassifier` and `NetworkRegressor`.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
    activation : {"relu", "tanh", "logistic", "identity"}
    solver : {"adam", "sgd", "lbfgs"}
    alpha : float
        Adds ``alpha / 2 * Σ w²``, without the biases, to each batch's summed loss.
    batch_size : int or "auto", which is 200
    learning_rate : {"constant", "invscaling", "adaptive"}
        For "sgd". "invscaling" divides the rate by ``(rows seen + 1) ** power_t``. "adaptive"
        divides it by 5 where the fit would have stopped, until it is 1e-6 or less.
    learning_rate_init, power_t : float
    max_iter : int
        The most epochs, or iterations of "lbfgs", in one call of `fit`.
    shuffle : bool
    random_state : int, RandomState or None
    tol, n_iter_no_change : float, int
        The fit stops after more than so many epochs in a row that gain less than `tol`. For
        "lbfgs", it stops once no entry of the gradient exceeds `tol`.
    verbose : bool
        Print each epoch's loss.
    warm_start : bool
        `fit` starts from the last fit's weights.
    momentum, nesterovs_momentum : float, bool
        For "sgd".
    early_stopping, validation_fraction : bool, float
        Judge the epochs by the score on this share of the rows, and keep the best.
    beta_1, beta_2, epsilon : float
        For "adam".
    max_fun : int
        For "lbfgs", the fit ends with the iteration that passes this many evaluations of the loss.
    layers : list of Layer, optional
        The hidden layers, instead of `hidden_layer_sizes` and `activation`. The output layer is
        added to them.
    input_shape : tuple of int, optional
        What each row of X is reshaped to, such as ``(28, 28, 1)``.
    dtype : {"float32", "float64"}, optional
        Of the arithmetic; by default float64 for "lbfgs", and otherwise float32.
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15_000
    layers: Sequence[Layer] | None = None
    input_shape: int | Sequence[int] | None = None
    dtype: DTypeLike | None = None

    def _check_settings(self) -> None:
        used = SOLVER_OPTIONS[one_of(self.solver, "solver", SOLVER_OPTIONS)]
        one_of(self.learning_rate, "learning_rate", ("constant", "invscaling", "adaptive"))
        for name in ("alpha", "power_t", "tol"):
            real_number(getattr(self, name), name)
        for name in ("learning_rate_init", "epsilon"):
            real_number(getattr(self, name), name, strictly=True)
        for name in ("momentum", "validation_fraction", "beta_1", "beta_2"):
            real_number(getattr(self, name), name, 0, 1)
        for name in ("max_iter", "max_fun"):
            whole_number(getattr(self, name), name)
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, but got {getattr(self, name)!r}.")
        if self.n_iter_no_change != np.inf:
            whole_number(self.n_iter_no_change, "n_iter_no_change")
        if idle := self._changed(*set().union(*SOLVER_OPTIONS.values()).difference(used)):
            warnings.warn(
                f'solver="{self.solver}" makes no use of {idle}; leave that out, or change solver.',
                stacklevel=4,
            )

    def _changed(self, *names: str) -> str:
        """Those that differ from their defaults, as text."""
        return ", ".join(
            name
            for name in sorted(names)
            if not np.array_equal(getattr(self, name), getattr(Settings, name))
        )

    def _hidden_layers(self) -> tuple[Layer, ...]:
        if self.layers is not None:
            if replaced := self._changed("hidden_layer_sizes", "activation"):
                raise ValueError(f"layers takes the place of {replaced}; pass one or the other.")
            return checked_layers(self.layers)
        bend = ACTIVATIONS[one_of(self.activation, "activation", ACTIVATIONS)]
        return tuple(
            layer
            for units in np.ravel(self.hidden_layer_sizes).tolist()
            for layer in (Dense(whole_number(units, "hidden_layer_sizes")), *bend)
        )

    def _batch_rows(self, rows: int) -> int:
        if self.solver == "lbfgs":
            return rows
        size = 200 if self.batch_size == "auto" else whole_number(self.batch_size, "batch_size")
        return min(size, rows)

    def _optimizer(self, rate: float, loss_ratio: float) -> MiniBatchOptimizer:
        """One that takes scikit-learn's steps on a loss that is `loss_ratio` times its own."""
        if self.solver == "adam":
            epsilon = self.epsilon * loss_ratio
            return Adam(rate, beta1=self.beta_1, beta2=self.beta_2, epsilon=epsilon)
        nesterov = bool(self.nesterovs_momentum and self.momentum)
        return SGD(rate / loss_ratio, self.momentum, nesterov=nesterov)
