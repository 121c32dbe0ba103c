"""Fitting by scikit-learn's rules, for the classifier and the regressor alike."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import Rows
from .._data.schema import row_weights
from .._model import answers, editing
from .._model.architecture import Architecture
from .._model.measuring import measured
from .._model.model import Model
from .._model.state import State
from .._network import Network, holding
from .._training import divergence
from .._training.sampling import split
from .._training.trainer import Trainer
from ..layers import Dense
from ._conventions import Design, architecture_for, drawn_weights, score
from ._settings import Settings
from ._tables import as_rows, drawn_seed, flat_like, rounded_once, row_shape
from ._trainers import AllAtOnce, InBatches

OUTPUT_ACTIVATIONS = {
    "cross_entropy": "softmax",
    "binary_cross_entropy": "logistic",
    "mse": "identity",
}
LEAST_ADAPTIVE_RATE = 1e-6


def works_in_batches(estimator: Settings) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError('partial_fit needs solver="adam" or "sgd", not "lbfgs".')
    return True


class NetworkEstimator(Settings):
    """A subclass says how to encode its targets."""

    network_: Network
    loss_curve_: list[float]
    best_loss_: float | None
    validation_scores_: list[float] | None
    best_validation_score_: float | None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train until the loss or the validation score settles, or for `max_iter` epochs.

        Parameters
        ----------
        X : (n, features) array, DataFrame or sparse matrix
        y : (n,) or (n, outputs) array
        sample_weight : (n,) array, optional
            How many times each row counts.
        """
        resume = self.warm_start and self.__sklearn_is_fitted__()
        model, examples, validation = self._prepare(X, y, sample_weight, resume)
        model = model.with_state(optimizer=None, moments={})
        self._restart_stopping()
        if self.solver == "lbfgs":
            converged = self._fit_at_once(model, examples)
        else:
            converged = self._fit_in_batches(model, examples, self.max_iter, validation)
        if not converged:
            limit = "max_iter" if self.n_iter_ == self.max_iter else "max_fun"
            warnings.warn(
                f'solver="{self.solver}" has not converged after {self.n_iter_} iterations; '
                f"raise {limit}, or scale the data.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @property
    def coefs_(self) -> Sequence[Array]:
        """Each layer's ``(in, out)`` weight, read-only. Assign them all to change them."""
        return self._arrays("weight")

    @coefs_.setter
    def coefs_(self, arrays: Sequence[Array]) -> None:
        self.network_.set_parameters(dict(zip(self._names("weight"), arrays, strict=True)))

    @property
    def intercepts_(self) -> Sequence[Array]:
        """Each layer's bias, read-only. Assign them all to change them."""
        return self._arrays("bias")

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[Array]) -> None:
        self.network_.set_parameters(dict(zip(self._names("bias"), arrays, strict=True)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _encode(self, y: Array, resume: bool, classes: ArrayLike | None) -> tuple[Array, int, str]:
        """``(n,)`` class numbers or ``(n, outputs)`` targets; the outputs; and the loss."""
        raise NotImplementedError

    def _outputs(self, X: Any) -> Array:
        """``(n, outputs)`` logits or values."""
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, accept_sparse="csr")
        model, rows = self.network_._model, as_rows(table)
        parts = map(rows.take, rows.chunks()) if issparse(table) else [table]
        shape = -1, *model.architecture.input_shape
        inputs = model.state.schema.inputs
        outputs = [answers.finite_outputs(model, inputs(part.reshape(shape))) for part in parts]
        return flat_like(np.concatenate(outputs), table)

    def _partial_fit(self, X: Any, y: Any, weights: Any, classes: ArrayLike | None = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit holds out no rows; pass early_stopping=False.")
        model, examples, _ = self._prepare(X, y, weights, self.__sklearn_is_fitted__(), classes)
        self._fit_in_batches(model, examples, 1)
        return self

    def _prepare(
        self, X: Any, y: Any, weights: Any, resume: bool, classes: ArrayLike | None = None
    ) -> tuple[Model, Examples, Examples | None]:
        """The model to train, a new one unless it is to `resume`, and the examples to train and
        to validate it on."""
        self._check_settings()
        if not resume:
            self.__dict__.pop("network_", None)
        X, y = validate_data(self, X, y, reset=not resume, accept_sparse="csr", multi_output=True)
        targets, outputs, loss = self._encode(y.toarray() if issparse(y) else y, resume, classes)
        shape = row_shape(self.input_shape, X.shape[1])
        design = Design((*self._hidden_layers(), Dense(outputs)), shape, loss, outputs)
        model = self._resumed(design) if resume else self._started(design)
        examples, validation = _examples(model, X, targets, weights), None
        if self.early_stopping and self.solver != "lbfgs":
            schema, seed = model.state.schema, model.state.seed
            examples, validation = split(examples, schema, self.validation_fraction, seed)
            if len(validation) < 2:
                raise ValueError("One row is too few to validate on; raise validation_fraction.")
            validation = validation.with_unit_mean_weight()
        # alpha weighs against a batch's summed loss, and l2 against its mean.
        batch_weight = self._batch_rows(len(examples)) * _mean_weight(examples)
        examples = examples.with_unit_mean_weight()
        l2 = self.alpha * design.loss_ratio / batch_weight
        model = replace(model, architecture=architecture_for(design, model.architecture.dtype, l2))
        self.n_iter_ = 0
        return measured(model, lambda: [examples], scale_targets=False), examples, validation

    def _started(self, design: Design) -> Model:
        usual = "float64" if self.solver == "lbfgs" else "float32"
        dtype = np.dtype(usual if self.dtype is None else self.dtype)
        architecture = architecture_for(design, dtype, 0.0)
        rng = check_random_state(self.random_state)
        weights = drawn_weights(architecture, self.activation, rng) if self.layers is None else {}
        model = Model(architecture, State.initial(architecture, drawn_seed(rng)), threads=0)
        self._design, self.n_outputs_ = design, design.outputs
        self.out_activation_ = OUTPUT_ACTIVATIONS[design.loss]
        self.n_layers_ = 1 + len(_named(architecture, "weight"))
        self.t_, self.loss_curve_, self.validation_scores_ = 0, [], None
        self._restart_stopping()
        return editing.with_arrays(model, "weights", weights)

    def _resumed(self, design: Design) -> Model:
        same_type = self.dtype is None or np.dtype(self.dtype) == self.network_.dtype
        if design != self._design or not same_type:
            raise ValueError(
                "The layers, input_shape, dtype or number of outputs have changed since the last "
                "fit; restore them, or call fit with warm_start=False."
            )
        return self.network_._model

    def _restart_stopping(self) -> None:
        self._stale_epochs, self._slowdown = 0, 1.0
        self.best_loss_ = self.best_validation_score_ = None

    def _fit_at_once(self, model: Model, examples: Examples) -> bool:
        """Run L-BFGS, and say whether it converged."""
        trainer = AllAtOnce(model, examples)
        with self._keeping(trainer):
            while self.n_iter_ < self.max_iter:
                self._record(*trainer.advance(self.n_iter_ + 1))
                slope = trainer.steepest_slope / self._design.loss_ratio
                if trainer.finished or slope <= self.tol:
                    return True
                if trainer.evaluations > self.max_fun:
                    break
        return False

    def _fit_in_batches(
        self, model: Model, examples: Examples, epochs: int, validation: Examples | None = None
    ) -> bool:
        """Run Adam or SGD, and say whether it converged."""
        rows, ratio = len(examples), self._design.loss_ratio
        optimizer = self._optimizer(self.learning_rate_init / self._slowdown, ratio)
        # A few epochs would not repay the copy, and a Standardize wants all the digits.
        if epochs > 4 and self.layers is None:
            examples = rounded_once(examples, model.architecture.dtype)
        trainer = InBatches(model, optimizer, examples, self._batch_rows(rows), self.shuffle)
        with self._keeping(trainer):
            for epoch in range(1, epochs + 1):
                self._record(*trainer.advance(epoch, last=epoch == epochs))
                self.t_ += rows
                gain = self._validation_gain(trainer, validation) if validation else self._gain()
                self._stale_epochs = self._stale_epochs + 1 if gain < self.tol else 0
                if self.solver == "sgd":
                    self._follow_schedule(trainer)
                if self._stale_epochs > self.n_iter_no_change:
                    return True
        return False

    @contextmanager
    def _keeping(self, trainer: Trainer) -> Iterator[None]:
        """Keep what the trainer learns, even after Ctrl-C, unless it diverges."""
        try:
            yield
        except divergence.DivergenceError as error:
            error.add_note("Put a StandardScaler before this estimator, or cut learning_rate_init.")
            raise
        except KeyboardInterrupt:
            if divergence.is_finite(model := trainer.best or trainer.current()):
                self.network_ = holding(model)
            raise
        self.network_ = holding(trainer.best or trainer.current())

    def _follow_schedule(self, trainer: InBatches) -> None:
        before, stalled = self._slowdown, self._stale_epochs > self.n_iter_no_change
        can_slow = self.learning_rate_init / before > LEAST_ADAPTIVE_RATE
        if self.learning_rate == "invscaling":
            self._slowdown = (self.t_ + 1) ** self.power_t
        elif self.learning_rate == "adaptive" and stalled and can_slow:
            self._slowdown, self._stale_epochs = 5 * before, 0
        else:
            return
        # scikit-learn's velocity includes the rate, so it keeps its size when the rate falls.
        rate, ratio = self.learning_rate_init / self._slowdown, self._design.loss_ratio
        trainer.change_to(self._optimizer(rate, ratio), self._slowdown / before)

    def _record(self, loss: float, penalty: float) -> None:
        """Note an iteration. scikit-learn reports a regression's loss as a mean over outputs."""
        ratio = self._design.loss_ratio
        self.loss_ = loss / (2 if self._design.loss == "mse" else ratio) + penalty / ratio
        self.loss_curve_.append(self.loss_)
        self.n_iter_ += 1
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")

    def _gain(self) -> float:
        best = np.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = min(best, self.loss_)
        return best - self.loss_

    def _validation_gain(self, trainer: Trainer, validation: Examples) -> float:
        latest = score(trainer.current(), validation)
        best = -np.inf if self.best_validation_score_ is None else self.best_validation_score_
        self.validation_scores_ = [*(self.validation_scores_ or ()), latest]
        if latest > best:
            self.best_validation_score_, trainer.best = latest, trainer.snapshot()
        if self.verbose:
            print(f"Validation score: {latest:f}")
        return latest - best

    def _names(self, kind: str) -> list[str]:
        check_is_fitted(self)
        if self.layers is not None:
            raise AttributeError("With layers=, the weights are in network_.parameters.")
        return _named(self.network_._model.architecture, kind)

    def _arrays(self, kind: str) -> tuple[Array, ...]:
        """Read-only, because changes to these copies would be lost."""
        names, parameters = self._names(kind), self.network_.parameters
        return tuple(np.broadcast_to(parameters[name], parameters[name].shape) for name in names)


def _named(architecture: Architecture, kind: str) -> list[str]:
    return [name for name in architecture.weights if name.endswith(kind)]


def _examples(model: Model, table: Any, targets: Array, weights: Any) -> Examples:
    count, architecture = len(targets), model.architecture
    x = as_rows(table)
    y = None if architecture.loss == "cross_entropy" else Rows(targets.reshape(count, -1), "y")
    for rows in (x, y) if y else (x,):
        rows.check_finite(architecture.dtype)
    if weights is not None:
        weights = row_weights(weights, count, "sample_weight")
        if not weights.any():
            raise ValueError("Every sample_weight is zero; give some rows a weight.")
    return Examples(np.arange(count), x, targets if targets.ndim == 1 else None, y, weights)


def _mean_weight(examples: Examples) -> float:
    return 1.0 if examples.weights is None else float(examples.weights[examples.numbers].mean())
