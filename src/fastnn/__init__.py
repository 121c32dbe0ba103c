"""Fast, trustworthy training and inference of small neural networks on CPUs."""

from . import ops, reference
from ._config import get_num_threads, set_num_threads, show_config
from ._network import Network
from ._optimizers import SGD, Adam, Optimizer
from ._report import Report
from ._training.divergence import DivergenceError
from ._version import __version__
from .layers import Conv2d, Dense, Flatten, Layer, MaxPool2d, ReLU, Standardize
