"""Bayesian logistic and softmax regression, by Newton's method with step halving."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._activations import log_softmax
from ._common import Array


class LogisticFit(NamedTuple):
    coef: Array
    intercept: Array
    covariance: Array
    objective: float


def logistic_objective(
    x: Array, targets: Array, coef: Array, mean: Array, precision: Array, weights: Array
) -> tuple[float, Array, Array]:
    """The negative log posterior, with its gradient and Hessian by the flattened coefficients.

    `targets` is one-hot. `coef` and the prior are (features, classes), or for two classes
    (features, 1), and then the first class has the logit 0.
    """
    fixed = targets.shape[1] - coef.shape[1]
    log_p = log_softmax(np.hstack([np.zeros((len(x), fixed)), x @ coef]))
    p = np.exp(log_p[:, fixed:])
    value = np.sum(precision * (coef - mean) ** 2) / 2 - weights @ (targets * log_p).sum(axis=1)
    gradient = (x.T * weights) @ (p - targets[:, fixed:]) + precision * (coef - mean)
    hessian = np.zeros(coef.shape * 2)
    for j, k in np.ndindex(p.shape[1], p.shape[1]):
        hessian[:, j, :, k] = (x.T * (weights * p[:, j] * ((j == k) - p[:, k]))) @ x
    return (
        float(value),
        gradient.ravel(),
        hessian.reshape(coef.size, -1) + np.diag(precision.ravel()),
    )


def fit_logistic(
    x: ArrayLike,
    y: ArrayLike,
    *,
    prior_scale: ArrayLike,
    prior_mean: ArrayLike = 0.0,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> LogisticFit:
    """`fastnn.fit_logistic`, for well-scaled arrays and a prior given in numbers."""
    table, targets = np.asarray(x, float), np.asarray(y)[:, None] == np.unique(np.asarray(y))
    (rows, columns), logits = table.shape, 1 if targets.shape[1] == 2 else targets.shape[1]
    table = np.hstack([table, np.ones((rows, int(fit_intercept)))])
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    coef, mean, precision = np.zeros((3, table.shape[1], logits))
    mean.T[:, :columns] = np.transpose(prior_mean)
    precision.T[:, :columns] = 1 / np.transpose(prior_scale) ** 2

    def objective(coef: Array) -> tuple[float, Array, Array]:
        return logistic_objective(table, targets, coef, mean, precision, weights)

    for _ in range(200):
        value, gradient, hessian = objective(coef)
        # Adding one number to all classes' intercepts changes nothing, so the Hessian is singular.
        covariance = np.linalg.pinv(hessian, 1e-13, hermitian=True)
        step = (covariance @ gradient).reshape(coef.shape)
        if gradient @ step.ravel() < 1e-20:
            break
        while objective(coef - step)[0] > value * (1 + 1e-13):
            step /= 2
        coef = coef - step
    coef = coef[:, 0] if logits == 1 else coef
    return LogisticFit(coef[:columns], coef[columns:].sum(axis=0), covariance, value)
