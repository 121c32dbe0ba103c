"""Autoencoders: a network whose targets are its inputs."""

import copy
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Array
from ._data.rows import CHUNK_VALUES, column_names, slices
from ._model import answers, editing, file
from ._model.architecture import checked_shape
from ._model.model import Model
from ._model.state import Coder
from ._network import Network, holding
from ._optimizers import LBFGS, Adam, MiniBatchOptimizer, Optimizer
from ._options import one_of, real_number, whole_number
from ._ranks import Ranks
from ._report import History, Report
from .layers import (
    GELU,
    BatchNorm,
    Concat,
    Dense,
    Dropout,
    Flatten,
    GaussianNoise,
    Layer,
    LeakyReLU,
    ReLU,
    Reshape,
    Residual,
    Sigmoid,
    Sparsity,
    Standardize,
    Tanh,
)
from .layers._base import checked_layers
from .layers._products import Product, with_l2

ACTIVATIONS = {
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "gelu": GELU,
}
MOST_FULL_BATCH_ROWS = 2000  # by default
USUAL_STEPS = 10_000  # of a mini-batch optimiser


class Autoencoder:
    """Learns to reconstruct its input from a code.

    It centres each feature and divides by `scale`, and undoes both at the output. In those inner
    units it minimises the mean over rows of the summed squared error, plus ``l2 / 2 * Σ w²``
    without the biases, plus ``sparsity * Σ KL(sparsity_target ‖ a code unit's mean)``.

    Parameters
    ----------
    input_shape : int or tuple of int
        Of one row.
    latent : int or float
        The units of one hidden layer, or with a float, their share of the input's size; by default
        0.03. The output is linear.
    activation : {"sigmoid", "tanh", "relu", "leaky_relu", "gelu", None}
        The hidden layer's.
    encoder, decoder : lists of Layer
        Instead of `latent` and `activation`. The decoder must give as many values as the input has.
    l2, sparsity, sparsity_target : float
    tied : bool
        The decoder uses the encoder's weights, in reverse order and transposed.
    noise, dropout : float
        For denoising: in training, the input gets Gaussian noise of this standard deviation, in
        inner units, and this share of its values is replaced by their means.
    scale : "range", "std" or float
        The training data's range, each feature's standard deviation (for tables), or a number.
    dtype, seed, threads
        As for `Network`.
    """

    def __init__(
        self,
        input_shape: int | Sequence[int],
        latent: int | float | None = None,
        activation: str | None = "sigmoid",
        *,
        encoder: Iterable[Layer] | None = None,
        decoder: Iterable[Layer] | None = None,
        l2: float = 0.0,
        sparsity: float = 0.0,
        sparsity_target: float = 0.05,
        tied: bool = False,
        noise: float = 0.0,
        dropout: float = 0.0,
        scale: Literal["range", "std"] | float = "range",
        dtype: DTypeLike = "float32",
        seed: int | None = 0,
        threads: int | None = None,
    ) -> None:
        shape = checked_shape(input_shape)
        size = math.prod(shape)
        inward: list[Layer] = [Flatten(), Standardize()]
        inward += [GaussianNoise(noise)] if real_number(noise, "noise") else []
        inward += [Dropout(dropout)] if real_number(dropout, "dropout", 0, 1) else []
        if encoder is None and decoder is None:
            encoder, decoder = _one_hidden_layer(
                size, 0.03 if latent is None else latent, activation
            )
        elif encoder is None or decoder is None or latent is not None or activation != "sigmoid":
            raise ValueError("Pass both encoder and decoder, or else latent and activation.")
        elif len(shape) > 1:
            inward.append(Reshape(shape))
        inward += checked_layers(encoder)
        outward: list[Layer] = [*checked_layers(decoder), Flatten()]
        # A network's "mse" is the mean over the features, not their sum, so penalties shrink alike.
        if real_number(sparsity, "sparsity"):
            if not isinstance(inward[-1], Sigmoid):
                raise ValueError(
                    'sparsity needs a code from 0 to 1; use activation="sigmoid", '
                    "or end the encoder with Sigmoid()."
                )
            target = real_number(sparsity_target, "sparsity_target", 0, 1, strictly=True)
            outward.insert(0, Sparsity(sparsity / size, target))
        layers = (*inward, *(_tied(inward, outward) if tied else outward))
        if real_number(l2, "l2"):
            layers = with_l2(layers, l2 / size)
        model = Network(layers, shape, "mse", dtype=dtype, seed=seed, threads=threads)._model
        if model.architecture.outputs != size:
            raise ValueError(
                f"The decoder gives {model.architecture.placed[-2].shape}, "
                f"but the input is {shape}; make it end in that shape, or in Dense({size})."
            )
        rule = (
            one_of(scale, "scale", ("range", "std"))
            if isinstance(scale, str)
            else real_number(scale, "scale", strictly=True)
        )
        self.__setstate__(holding(model.with_state(coder=Coder(len(inward), rule))))

    def __repr__(self) -> str:
        return (
            f"Autoencoder from {self.input_shape} to a code of {self.code_shape}\n{self.network!r}"
        )

    @property
    def network(self) -> Network:
        """The one that is trained. Its outputs are the reconstructions, flattened."""
        return self._network

    @property
    def encoder(self) -> Network:
        """A copy of the half that makes codes, scaling included, to stack or to give a head."""
        return holding(self._halves()[0])

    @property
    def decoder(self) -> Network:
        """A copy of the half that makes flat reconstructions from codes."""
        return holding(self._halves()[1])

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._network.input_shape

    @property
    def code_shape(self) -> tuple[int, ...]:
        return self._halves()[0].architecture.output_shape

    @property
    def parameters(self) -> dict[str, Array]:
        """Copies of the network's."""
        return self._network.parameters

    def fit(
        self,
        x: ArrayLike,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        optimizer: Optimizer | None = None,
        validation_data: ArrayLike | None = None,
        callbacks: Iterable[Callable[[Autoencoder, int, Report], object]] = (),
        **options: Any,
    ) -> History:
        """Train on the rows of x, continuing from any earlier fit.

        By default a first fit takes up to 500 iterations of `LBFGS`. With over 2,000 rows, a
        `batch_size`, noise or batch norm, it takes about 10,000 steps of `Adam`.

        `validation_data` is more rows like x. The other options are those of `Network.fit`. The
        history's losses are per value, in inner units.
        """
        net = self._network
        with Ranks(options.get("comm")) as ranks:
            if options.get("augment") is not None:
                raise ValueError(
                    "augment would move the inputs but not their targets; add moved copies to x, "
                    "or for denoising, build the Autoencoder with noise= or dropout=."
                )
            callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
            targets = self._targets(x)
            count = ranks.total(len(targets))
            validation = (
                None
                if validation_data is None
                else (validation_data, self._targets(validation_data, "validation_data"))
            )
            if optimizer is None and net.optimizer is None:
                unfit = BatchNorm | Dropout | GaussianNoise
                noisy = any(
                    isinstance(site.layer, unfit) for site in net._model.architecture.placed
                )
                optimizer = (
                    Adam() if noisy or batch_size or count > MOST_FULL_BATCH_ROWS else LBFGS()
                )
            if epochs is None and isinstance(optimizer or net.optimizer, MiniBatchOptimizer):
                steps = max(
                    1, count // whole_number(32 if batch_size is None else batch_size, "batch_size")
                )
                epochs = max(10, USUAL_STEPS // steps)
        return net.fit(
            x,
            targets,
            epochs=epochs,
            batch_size=batch_size,
            optimizer=optimizer,
            validation_data=validation,
            callbacks=[self._with_self(callback) for callback in callbacks],
            **options,
        )

    def encode(self, x: ArrayLike) -> Array:
        """Each row's code."""
        rows = self._network._model.state.schema.inputs(x)  # only the whole knows of the fit
        return answers.finite_outputs(self._halves()[0], rows)

    def decode(self, code: ArrayLike) -> Array:
        """Reconstructions from codes, shaped like the input and in its units."""
        return answers.predictions(self._halves()[1], code).reshape(-1, *self.input_shape)

    def reconstruct(self, x: ArrayLike) -> Array:
        """Each row as the autoencoder sees it, shaped like x and in its units."""
        return self._network.predict(x).reshape(np.shape(x))

    def reconstruction_error(self, x: ArrayLike) -> Array:
        """Each row's mean squared error, in x's units. Rows unlike the training data score high."""
        model = self._network._model
        rows = model.state.schema.inputs(x)
        errors = np.empty(len(rows))
        for chunk in slices(len(rows), 1 + CHUNK_VALUES // rows.size):
            given = rows.take(chunk)
            gaps = model.outputs(model.state.schema.inputs(given))
            gaps = gaps - given.reshape(gaps.shape)
            errors[chunk] = np.einsum("ij,ij->i", gaps, gaps, dtype=float) / rows.size
        if not np.isfinite(errors).all():
            self._network.predict(x)  # which names the row
        return errors

    def save(self, path: file.Path, *, optimizer: bool = True) -> None:
        """Write the autoencoder for `load`, as `Network.save` does."""
        self._network.save(path, optimizer=optimizer)

    def __copy__(self) -> Autoencoder:
        return copy.deepcopy(self)

    def __getstate__(self) -> Network:
        return self._network

    def __setstate__(self, network: Network) -> None:
        self._network = network
        self._split: tuple[Model, tuple[Model, Model]] | None = None

    def _halves(self) -> tuple[Model, Model]:
        model, split = self._network._model, self._split
        if not split or split[0] is not model:
            assert model.state.coder
            cut = model.state.coder.encoder_layers
            split = self._split = (
                model,
                (editing.with_head(model, (), cut, None, "mse"), editing.tail(model, cut)),
            )
        return split[1]

    def _targets(self, x: ArrayLike, name: str = "x") -> Any:
        rows = self._network._model.state.schema.inputs(x, name)
        return x if column_names(x) else rows.array.reshape(len(rows), rows.size)

    def _with_self(self, callback: Any) -> Any:
        """The callback, given this autoencoder in place of its network."""
        return (lambda _, *news: callback(self, *news)) if callable(callback) else callback


def _one_hidden_layer(
    size: int, latent: int | float, activation: str | None
) -> tuple[list[Layer], list[Layer]]:
    if isinstance(latent, numbers.Integral):
        units = whole_number(latent, "latent")
    elif real_number(latent, "latent", strictly=True) > 1:
        raise ValueError(
            f"A float latent is a share of the input, up to 1.0, but got {latent}; for units, "
            "pass an int."
        )
    else:
        units = max(1, round(latent * size))
    bend = (
        [] if activation is None else [ACTIVATIONS[one_of(activation, "activation", ACTIVATIONS)]()]
    )
    return [Dense(units), *bend], [Dense(size)]


def _tied(inward: list[Layer], outward: list[Layer]) -> list[Layer]:
    owners = [number for number, layer in enumerate(inward) if isinstance(layer, Product)]
    if any(map(_has_inner_weights, (*inward, *outward))):
        raise ValueError(
            "tied=True cannot pair the layers inside a Residual or a Concat; "
            "leave it out, and give the decoder's layers tied_to= instead."
        )
    if len(owners) != sum(isinstance(layer, Product) for layer in outward):
        raise ValueError(
            "tied=True needs as many layers with weights in the decoder as in the encoder."
        )
    return [
        replace(layer, tied_to=owners.pop()) if isinstance(layer, Product) else layer
        for layer in outward
    ]


def _has_inner_weights(layer: Layer) -> bool:
    branches: Sequence[Sequence[Layer]] = ()
    if isinstance(layer, Residual):
        branches = layer.layers, layer.shortcut
    elif isinstance(layer, Concat):
        branches = layer.branches
    return any(
        isinstance(inner, Product) or _has_inner_weights(inner)
        for branch in branches
        for inner in branch
    )
