"""`fit_logistic` as a classifier."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import bayes
from .._arrays import Array
from .._options import one_of


@dataclass(eq=False, repr=False)
class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic or softmax regression whose probabilities allow for uncertain coefficients.

    Parameters
    ----------
    prior_scale, prior_mean, solver, fit_intercept, step_size, max_iter, tol
        As for `fit_logistic`. A number for `prior_scale` is scikit-learn's ``alpha ** -0.5``.
    method : {"laplace", "map"}
        Predict by the average over the posterior, or at its mode.

    Attributes
    ----------
    posterior_ : LogisticPosterior
    coef_ : (1, features) array for two classes, and otherwise (classes, features)
    intercept_ : (1,) or (classes,) array
    classes_ : (classes,) array
    n_iter_ : int
    """

    prior_scale: ArrayLike | Literal["auto", "evidence"] = "auto"
    _: KW_ONLY
    prior_mean: ArrayLike = 0.0
    solver: Literal["newton", "lbfgs", "gradient"] = "newton"
    fit_intercept: bool = True
    step_size: float | None = None
    max_iter: int | None = None
    tol: float = 1e-8
    method: Literal["laplace", "map"] = "laplace"

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the posterior, from ``(n, features)`` X, dense or sparse, and ``(n,)`` labels."""
        options = self.get_params(deep=False)
        one_of(options.pop("method"), "method", ("laplace", "map"))
        table, y = validate_data(self, X, y, accept_sparse="csr")
        if hasattr(self, "feature_names_in_") and hasattr(X, "iloc"):
            table = X.astype(float)  # so that the posterior knows the names
        check_classification_targets(y)
        with warnings.catch_warnings(action="ignore", category=bayes.ConvergenceWarning):
            posterior = bayes.fit_logistic(table, y, sample_weight=sample_weight, **options)
        self.posterior_, self.n_iter_ = posterior, posterior.iterations
        self.classes_ = posterior.classes.astype(np.asarray(y).dtype)
        self.coef_ = np.atleast_2d(posterior.coef.T)
        self.intercept_ = np.atleast_1d(posterior.intercept)
        if not posterior.converged:
            warnings.warn(
                f'solver="{self.solver}" has not converged after {self.n_iter_} iterations; '
                "raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> Array:
        """Each row's most probable label under `predict_proba`."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        """``(n, classes)`` probabilities, in the order of `classes_`."""
        check_is_fitted(self, "posterior_")
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        return self.posterior_.predict_proba(X, self.method)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
