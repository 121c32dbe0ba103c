"""Regressions to fit."""

import numpy as np
from sklearn.datasets import load_iris


def drawn(rows, columns, classes=2, seed=0):
    """Correlated columns with offsets, and labels from a softmax of them."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
    logits = z @ rng.standard_normal((columns, classes)) / np.sqrt(columns)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return z * rng.uniform(0.5, 2, columns) + rng.uniform(-2, 2, columns), y


def iris():
    """Versicolor against virginica, with a column of ones: 60 rows to train and 40 to test."""
    x, y = (array[50:] for array in load_iris(return_X_y=True))
    x, train = np.hstack([np.ones((100, 1)), x]), np.arange(100) % 50 < 30
    return x[train], y[train] - 1, x[~train], y[~train] - 1
