"""Bayesian fitting: logistic and softmax regression, and uncertainty for networks."""

from ._diagnostics import ConvergenceWarning
from ._generative import OutputLayer, exponential_layer, gaussian_layer
from ._hmc import Samples
from ._laplace import NetworkPosterior
from ._logistic import fit_logistic
from ._posterior import LogisticPosterior

__all__ = [
    "ConvergenceWarning",
    "LogisticPosterior",
    "NetworkPosterior",
    "OutputLayer",
    "Samples",
    "exponential_layer",
    "fit_logistic",
    "gaussian_layer",
]
