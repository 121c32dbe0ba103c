"""Estimators for scikit-learn. `MLPClassifier` and `MLPRegressor` stand in for its own."""

from .._extras import needing

with needing("scikit-learn", "fastnn.sklearn"):
    import sklearn  # noqa: F401

from ._autoencoder import AutoencoderTransformer
from ._classifier import MLPClassifier, NetworkClassifier
from ._logistic import BayesianLogisticRegression
from ._regressor import MLPRegressor, NetworkRegressor

__all__ = [
    "AutoencoderTransformer",
    "BayesianLogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "NetworkClassifier",
    "NetworkRegressor",
]
