"""Class probabilities, averaged over Gaussian uncertainty in the logits."""

import math

import numpy as np

from .. import ops
from .._arrays import Array


def moderated_logit(mean: Array, variance: Array) -> Array:
    """Its sigmoid is near the mean of the sigmoid, by the probit approximation."""
    return np.asarray(mean / np.sqrt(1 + math.pi / 8 * np.maximum(variance, 0)))


def moderated_softmax(logits: Array, covariance: Array) -> Array:
    """From (n, K) and (n, K, K). A probability is 1 / Σ exp of its logit's differences from all
    the logits, and each difference is moderated. For two classes, that is all there is to it."""
    variances = covariance.diagonal(axis1=1, axis2=2)
    spread = variances[:, :, None] + variances[:, None] - 2 * covariance
    gaps = moderated_logit(logits[:, None] - logits[:, :, None], spread)
    return ops.softmax(ops.log_softmax(gaps).diagonal(axis1=1, axis2=2))
