"""Fast, trustworthy training and inference of small neural networks on CPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from . import layers, ops
from ._autoencoder import Autoencoder
from ._config import get_include, get_num_threads, set_num_threads, show_config
from ._loading import from_onnx, load
from ._network import Network
from ._optimizers import LBFGS, SGD, Adam, AdamW, Newton, Optimizer
from ._report import History, Report
from ._schedules import CosineDecay, OneCycle, Schedule, StepDecay
from ._training.divergence import DivergenceError
from ._training.options import Augment, EarlyStopping
from ._version import __version__
from .layers import *  # noqa: F403

if TYPE_CHECKING:
    from . import bayes as bayes
    from . import datasets as datasets
    from . import embedding as embedding
    from . import plot as plot
    from . import reference as reference
    from . import sklearn as sklearn
    from .bayes import fit_logistic

__all__ = [
    "LBFGS",
    "SGD",
    "Adam",
    "AdamW",
    "Augment",
    "Autoencoder",
    "CosineDecay",
    "DivergenceError",
    "EarlyStopping",
    "History",
    "Network",
    "Newton",
    "OneCycle",
    "Optimizer",
    "Report",
    "Schedule",
    "StepDecay",
    "__version__",
    "fit_logistic",
    "from_onnx",
    "get_include",
    "get_num_threads",
    "load",
    "ops",
    "set_num_threads",
    "show_config",
]
__all__ += layers.__all__


def __getattr__(name: str) -> Any:
    """These load on first use, so that importing fastnn is quick and needs no extras."""
    if name in ("bayes", "datasets", "embedding", "plot", "reference", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "fit_logistic":
        return globals().setdefault(name, __getattr__("bayes").fit_logistic)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
