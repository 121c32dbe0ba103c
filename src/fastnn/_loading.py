"""Opens a model file as what it was saved from."""

import os
from typing import Any

from ._autoencoder import Autoencoder
from ._model import file
from ._network import holding


def load(path: str | os.PathLike[str]) -> Any:
    """The `Network` or `Autoencoder` that was saved there. Nothing in the file is run as code."""
    model = file.load(path)
    if model.state.coder is None:
        return holding(model)
    autoencoder = Autoencoder.__new__(Autoencoder)
    autoencoder.__setstate__(holding(model))
    return autoencoder
