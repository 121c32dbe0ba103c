"""Opens model files."""

import os
from typing import Any

from ._autoencoder import Autoencoder
from ._model import file
from ._network import Network, holding


def load(path: str | os.PathLike[str]) -> Any:
    """The `Network` or `Autoencoder` that was saved there. Nothing in the file is run as code."""
    model = file.load(path)
    if model.state.coder is None:
        return holding(model)
    autoencoder = Autoencoder.__new__(Autoencoder)
    autoencoder.__setstate__(holding(model))
    return autoencoder


def from_onnx(path: str | os.PathLike[str], *, loss: str | None = None) -> Network:
    """A network with the layers and weights of a feed-forward ONNX model. It needs onnx.

    Parameters
    ----------
    path : str or path
        Any external data files must lie beside it.
    loss : str, optional
        For further training. By default it is the one that `Network.to_onnx` recorded, or else
        "cross_entropy" for a vector of several logits and "mse" for anything else, and ``net(x)``
        is the model's output. Passing "cross_entropy" takes over a last Softmax or LogSoftmax, and
        "binary_cross_entropy" a last Sigmoid: ``net(x)`` then gives the logits before it.

    Returns
    -------
    Network
        Its images and signals are channels-last, even if the model's are channels-first.

    Raises
    ------
    ValueError
        If the file is damaged, or uses an operator or attribute that fastnn lacks.
    """
    from . import _onnx

    return holding(_onnx.load(path, loss))
