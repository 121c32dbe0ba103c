"""`Autoencoder` as a transformer."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._arrays import Array
from .._autoencoder import Autoencoder
from .._optimizers import Optimizer
from .._options import whole_number
from ..layers import Layer
from ._tables import drawn_seed, flat_like, row_shape


@dataclass(eq=False, repr=False)
class AutoencoderTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transforms rows to the codes of an `Autoencoder`.

    Parameters
    ----------
    latent, activation, encoder, decoder, l2, sparsity, sparsity_target, tied, noise, dropout, \
scale, dtype
        As for `Autoencoder`.
    input_shape : tuple of int, optional
        What each row of X is reshaped to, for an `encoder` of images or signals.
    max_iter, batch_size, optimizer : optional
        The `epochs`, `batch_size` and `optimizer` of `Autoencoder.fit`.
    random_state : int, RandomState or None

    Attributes
    ----------
    autoencoder_ : Autoencoder
    loss_curve_ : list of float
    n_iter_ : int
    """

    latent: int | float | None = None
    activation: str | None = "sigmoid"
    _: KW_ONLY
    encoder: Sequence[Layer] | None = None
    decoder: Sequence[Layer] | None = None
    input_shape: int | Sequence[int] | None = None
    l2: float = 0.0
    sparsity: float = 0.0
    sparsity_target: float = 0.05
    tied: bool = False
    noise: float = 0.0
    dropout: float = 0.0
    scale: Literal["range", "std"] | float = "range"
    dtype: DTypeLike = "float32"
    max_iter: int | None = None
    batch_size: int | None = None
    optimizer: Optimizer | None = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn to reconstruct the rows of ``(n, features)`` X. Pipelines pass the unused y."""
        table = validate_data(self, X)
        options = self.get_params(deep=False)
        shape = row_shape(options.pop("input_shape"), table.shape[1])
        seed, epochs = drawn_seed(options.pop("random_state")), options.pop("max_iter")
        training = {name: options.pop(name) for name in ("batch_size", "optimizer")}
        autoencoder = Autoencoder(shape, seed=seed, **options)
        history = autoencoder.fit(
            table.reshape(-1, *shape),
            epochs=None if epochs is None else whole_number(epochs, "max_iter"),
            progress=False,
            **training,
        )
        self.autoencoder_, self.loss_curve_ = autoencoder, history["loss"]
        self.n_iter_ = len(self.loss_curve_)
        self._n_features_out = math.prod(autoencoder.code_shape)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Each row's code, flattened."""
        rows = self._rows(X)
        return flat_like(self.autoencoder_.encode(rows), rows)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Flat reconstructions from ``(n, code size)`` codes."""
        check_is_fitted(self)
        codes = check_array(X)
        if codes.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but a code has {self._n_features_out}; "
                "pass what transform gives."
            )
        rows = codes.reshape(-1, *self.autoencoder_.code_shape)
        return flat_like(self.autoencoder_.decode(rows), rows)

    def score_samples(self, X: ArrayLike) -> Array:
        """Minus each row's mean squared reconstruction error, so that anomalies score low."""
        rows = self._rows(X)
        return -self.autoencoder_.reconstruction_error(rows)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "autoencoder_")
        table = validate_data(self, X, reset=False)
        return np.asarray(table).reshape(-1, *self.autoencoder_.input_shape)
