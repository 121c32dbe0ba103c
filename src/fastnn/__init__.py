"""Fast, trustworthy training and inference of small neural networks on CPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from . import layers, ops
from ._config import get_include, get_num_threads, set_num_threads, show_config
from ._network import Network, load
from ._optimizers import SGD, Adam, AdamW, Optimizer
from ._report import History, Report
from ._schedules import CosineDecay, OneCycle, Schedule, StepDecay
from ._training.divergence import DivergenceError
from ._training.options import Augment, EarlyStopping
from ._version import __version__
from .layers import *  # noqa: F403

if TYPE_CHECKING:
    from . import datasets as datasets
    from . import embedding as embedding
    from . import plot as plot
    from . import reference as reference

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Augment",
    "CosineDecay",
    "DivergenceError",
    "EarlyStopping",
    "History",
    "Network",
    "OneCycle",
    "Optimizer",
    "Report",
    "Schedule",
    "StepDecay",
    "__version__",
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
    if name in ("datasets", "embedding", "plot", "reference"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
