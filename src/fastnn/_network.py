"""The network that users hold: it checks their input, and replaces its model as it learns."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import ops
from ._arrays import Array, as_numbers, first_row
from ._config import checked_threads
from ._data.examples import Examples
from ._data.labels import checked_classes, class_numbers, infer_classes, label_array
from ._data.rows import Rows, column_names, input_rows
from ._model.architecture import Architecture
from ._model.metrics import scores
from ._model.model import Model
from ._model.state import State, named
from ._optimizers import Optimizer
from ._options import whole_number
from ._report import Report
from ._training import fit
from ._training.trainer import Trainer
from .layers import Layer


class Network:
    """A feed-forward network. ``print(net)`` shows its shapes, parameters and FLOPs.

    Parameters
    ----------
    layers : list of Layer
        The last one gives logits; the loss applies the softmax.
    input_shape : int or tuple of int
        Of one row: ``(features,)`` or ``(height, width, channels)``.
    loss : {"cross_entropy"}
    dtype : {"float32", "float64"}
    seed : int, optional
        Of the starting weights and the shuffling. None draws a fresh one.
    threads : int, optional
        Overrides `set_num_threads` for this network.
    """

    def __init__(
        self,
        layers: Iterable[Layer],
        input_shape: int | Sequence[int],
        loss: str = "cross_entropy",
        *,
        dtype: DTypeLike = "float32",
        seed: int | None = 0,
        threads: int | None = None,
    ) -> None:
        architecture = Architecture(layers, input_shape, loss, dtype)
        seed = int(np.random.default_rng().integers(1 << 53)) if seed is None else seed
        state = State.initial(architecture, whole_number(seed, "seed", 0))
        self._model = Model(architecture, state, checked_threads(threads))
        self._changing = threading.Lock()

    def __repr__(self) -> str:
        return self._model.architecture.summary()

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._model.architecture.layers

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._model.architecture.input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self._model.architecture.output_shape

    @property
    def loss(self) -> str:
        return self._model.architecture.loss

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._model.architecture.dtype

    @property
    def classes(self) -> Array | None:
        """The label of each output, fixed at the first `fit`."""
        classes = self._model.state.classes
        return None if classes is None else classes.copy()

    @property
    def threads(self) -> int | None:
        """This network's thread count, or None to follow `set_num_threads`."""
        return self._model.threads or None

    @threads.setter
    def threads(self, count: int | None) -> None:
        with self._exclusively():
            self._model = replace(self._model, threads=checked_threads(count))

    @property
    def parameters(self) -> dict[str, Array]:
        """Copies of the weights and biases, under names such as ``"1.weight"``."""
        return named(self._model.state.weights, self._model.architecture.weights)

    @property
    def statistics(self) -> dict[str, Array]:
        """Copies of what the layers have measured from data, such as ``"0.mean"``."""
        return named(self._model.state.statistics, self._model.architecture.statistics)

    def set_parameters(self, parameters: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of `parameters`. If any value is unfit, nothing changes."""
        with self._exclusively():
            slots, state = self._model.architecture.weights, self._model.state.copy()
            for name, value in parameters.items():
                if name not in slots:
                    raise ValueError(f"There is no parameter {name!r}; the network has {list(slots)}.")
                array, shape = as_numbers(value, name), slots[name].shape
                if array.shape != shape:
                    raise ValueError(
                        f"{name} must be {shape}, but got {array.shape}; dense weights are (in, out) "
                        "and convolution weights (kh, kw, in/groups, out)."
                    )
                Rows(array, name).check_finite(self.dtype)
                state.weights[slots[name].span] = array.ravel()
            self._model = replace(self._model, state=state)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        epochs: int = 10,
        batch_size: int = 32,
        optimizer: Optimizer | None = None,
        validation_data: tuple[ArrayLike, ArrayLike] | None = None,
        classes: ArrayLike | None = None,
        shuffle: bool = True,
        progress: bool | None = None,
    ) -> Report:
        """Train, continuing from any earlier fit. Ctrl-C keeps what has been learned so far.

        Parameters
        ----------
        x : (n, *input_shape) array
            Of any type of number, used as given. ``(n, h, w)`` is accepted for one channel.
        y : (n,) array
            Whole numbers in ``0..K-1``, or any K distinct labels, for a network with K outputs.
        epochs, batch_size : int
        optimizer : Optimizer, optional
            By default the current one, at first ``Adam(1e-3)``. One of the same kind keeps the moments.
        validation_data : (x, y), optional
            Evaluated after each epoch.
        classes : (K,) array, optional
            The label of each output, if y does not show them all or their order matters.
        shuffle : bool
            Take the rows in a new order in each epoch.
        progress : bool, optional
            Show a progress bar; by default, only on a terminal or in a notebook.

        Returns
        -------
        history : Report
            Lists with an entry for each epoch: "loss" and "accuracy", as met during the epoch, and
            with validation data "val_loss" and "val_accuracy".

        Raises
        ------
        DivergenceError
            If training blows up. The network is then as it was before the call.
        """
        epochs, batch_size = whole_number(epochs, "epochs"), whole_number(batch_size, "batch_size")
        with self._exclusively():
            model = self._model
            state = replace(model.state, columns=model.state.columns or column_names(x))
            if classes is not None:
                state.classes = _agreed_classes(model, classes)
            model, examples = _examples(replace(model, state=state), x, y)
            validation = None
            if validation_data is not None:
                if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
                    raise TypeError("validation_data must be a pair, (x, y).")
                _, validation = _examples(model, *validation_data, prefix="validation ")
            trainer = Trainer(model, optimizer)
            trainer.measure_inputs(examples.x)
            start = replace(model, state=replace(model.state, statistics=trainer.state.statistics.copy()))
            course = fit.Course(examples, validation, epochs, batch_size, shuffle, progress)
            try:
                history = fit.run(trainer, start, course)
            except KeyboardInterrupt:
                if np.isfinite(trainer.state.weights).all():
                    self._model = trainer.current()
                raise
            self._model = trainer.current()
        return history

    def __call__(self, x: ArrayLike) -> Array:
        """The last layer's outputs, ``(n, *output_shape)``; NaN for a row that is not finite."""
        model = self._model
        return model.outputs(_inputs(model, x))

    def activations(self, x: ArrayLike, layer: int) -> Array:
        """The outputs of the layer with this index, which may count from the end."""
        model, count = self._model, len(self.layers)
        if whole_number(layer, "layer", -count) >= count:
            raise ValueError(f"layer must be below {count}, the number of layers, but got {layer}.")
        return model.outputs(_inputs(model, x), layer % count + 1)

    def predict(self, x: ArrayLike) -> Array:
        """The most probable label of each row, as labels were given to `fit`."""
        model = self._model
        return np.asarray(model.classes[_finite_logits(model, x).argmax(axis=1)])

    def predict_proba(self, x: ArrayLike) -> Array:
        """Each class's probability, ``(n, K)``, in the order of `classes`."""
        return ops.softmax(_finite_logits(self._model, x))

    def evaluate(self, x: ArrayLike, y: ArrayLike) -> Report:
        """The mean "loss", the "accuracy", and the "recall" of each class (NaN if y has none of it)."""
        return scores(*_examples(self._model, x, y))

    def gradients(self, x: ArrayLike, y: ArrayLike) -> dict[str, Array]:
        """The gradient of the mean loss, keyed like `parameters`. Nothing changes."""
        model, examples = _examples(self._model, x, y)
        return named(model.mean_gradient(examples).astype(self.dtype), model.architecture.weights)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._changing.acquire(blocking=False):
            raise RuntimeError("This network is being fitted; wait for that to finish, or use a copy.")
        try:
            yield
        finally:
            self._changing.release()


def _inputs(model: Model, x: ArrayLike, name: str = "x") -> Rows:
    return input_rows(x, model.architecture.input_shape, model.state.columns, name)


def _examples(model: Model, x: ArrayLike, y: ArrayLike, prefix: str = "") -> tuple[Model, Examples]:
    """Checked examples, and the model with their classes if it had none."""
    rows, labels = _inputs(model, x, f"{prefix}x"), label_array(y, f"{prefix}y")
    if not len(rows):
        raise ValueError(f"{prefix}x has no rows; pass at least one.")
    if labels.shape not in ((len(rows),), (len(rows), 1)):
        raise ValueError(
            f"{prefix}y must have one label for each of the {len(rows)} rows of x, but it is {labels.shape}."
        )
    rows.check_finite(model.architecture.dtype)
    if model.state.classes is None:
        classes = infer_classes(labels, model.architecture.outputs)
        model = replace(model, state=replace(model.state, classes=classes))
    return model, Examples(rows, class_numbers(labels.ravel(), model.classes, f"{prefix}y"))


def _agreed_classes(model: Model, classes: ArrayLike) -> Array:
    given, known = checked_classes(classes, model.architecture.outputs), model.state.classes
    if known is not None and given.tolist() != known.tolist():
        raise ValueError(
            f"The first fit fixed the classes as {known.tolist()}; build a new network for {given.tolist()}."
        )
    return given


def _finite_logits(model: Model, x: ArrayLike) -> Array:
    rows = _inputs(model, x)
    logits = model.outputs(rows).reshape(len(rows), model.architecture.outputs)
    if not np.isfinite(logits).all():
        rows.check_finite(model.architecture.dtype)
        raise ValueError(
            f"Row {first_row(~np.isfinite(logits))} of x overflows the network; check its scale "
            "against the training data's."
        )
    return logits
