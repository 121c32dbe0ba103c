"""Losses, each with its gradient."""

import numpy as np
from numpy.typing import ArrayLike

from ._activations import log_softmax, sigmoid
from ._common import Array, floats


def cross_entropy(
    logits: ArrayLike, labels: ArrayLike, *, label_smoothing: float = 0.0
) -> tuple[float, Array]:
    log_p, labels = log_softmax(logits), np.asarray(labels)
    rows, classes = log_p.shape
    targets = (labels if labels.ndim == 2 else labels[:, None] == np.arange(classes)).astype(
        log_p.dtype
    )
    targets = targets * (1 - label_smoothing) + label_smoothing / classes
    loss = -(targets * np.where(targets == 0, 0, log_p)).sum(dtype=np.float64)
    return float(loss) / rows, (np.exp(log_p) * targets.sum(axis=1, keepdims=True) - targets) / rows


def binary_cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, label_smoothing: float = 0.0
) -> tuple[float, Array]:
    logits, targets = floats(logits, targets)
    targets = targets * (1 - label_smoothing) + label_smoothing / 2
    losses = targets * np.logaddexp(0, -logits) + (1 - targets) * np.logaddexp(0, logits)
    return _mean(losses, sigmoid(logits) - targets)


def mse(outputs: ArrayLike, targets: ArrayLike) -> tuple[float, Array]:
    error = np.subtract(*floats(outputs, targets))
    return _mean(error * error, 2 * error)


def mae(outputs: ArrayLike, targets: ArrayLike) -> tuple[float, Array]:
    error = np.subtract(*floats(outputs, targets))
    return _mean(np.abs(error), np.sign(error))


def huber(outputs: ArrayLike, targets: ArrayLike, delta: float = 1.0) -> tuple[float, Array]:
    error = np.subtract(*floats(outputs, targets))
    losses = np.where(
        np.abs(error) <= delta, error * error / 2, delta * (np.abs(error) - delta / 2)
    )
    return _mean(losses, error.clip(-delta, delta))


def _mean(losses: Array, slopes: Array) -> tuple[float, Array]:
    return float(losses.mean(dtype=np.float64)), slopes / losses.size
