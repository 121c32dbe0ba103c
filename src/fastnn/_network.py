"""The network that users hold. It checks their input, and replaces its model as it learns."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Array
from ._config import checked_threads
from ._data.examples import Examples
from ._model import answers, editing, file
from ._model.architecture import Architecture
from ._model.measuring import measured
from ._model.metrics import scores
from ._model.model import Model
from ._model.signals import signal_report
from ._model.state import State, named
from ._model.trace import Stop
from ._optimizers import MiniBatchOptimizer, Optimizer
from ._options import whole_number
from ._ranks import Ranks
from ._report import History, Report, Table
from ._training import divergence, fit, setup
from ._training.mini_batch import MiniBatchTrainer
from ._training.options import Augment, EarlyStopping
from ._training.sampling import ClassWeight
from ._training.trainer import chosen_optimizer
from .layers import Layer
from .layers._base import checked_layers

if TYPE_CHECKING:
    from .bayes import NetworkPosterior


class Network:
    """A feed-forward network. ``print(net)`` shows its shapes, parameters and FLOPs.

    Parameters
    ----------
    layers : list of Layer
        For classification the last one gives logits: the loss applies the softmax or the sigmoid.
    input_shape : int or tuple of int
        Of one row: ``(features,)``, ``(length, channels)`` or ``(height, width, channels)``.
    loss : {"cross_entropy", "binary_cross_entropy", "mse", "mae", "huber"}
    dtype : {"float32", "float64"}
    seed : int, optional
        Of the starting weights and of all that is random in training. None draws a fresh one.
    threads : int, optional
        Overrides `set_num_threads` for this network.
    huber_delta : float
        Where "huber" turns from square to linear, in standard deviations of scaled targets.
    """

    _model: Model

    def __init__(
        self,
        layers: Iterable[Layer],
        input_shape: int | Sequence[int],
        loss: str = "cross_entropy",
        *,
        dtype: DTypeLike = "float32",
        seed: int | None = 0,
        threads: int | None = None,
        huber_delta: float = 1.0,
    ) -> None:
        architecture = Architecture(layers, input_shape, loss, dtype, huber_delta)
        seed = int(np.random.default_rng().integers(1 << 53)) if seed is None else seed
        self._hold(Model(architecture, State.initial(architecture, seed), checked_threads(threads)))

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
    def optimizer(self) -> Optimizer | None:
        """The one that the last fit used."""
        return self._model.state.optimizer

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of `predict_proba`'s columns, as the first fit fixed them."""
        classes = self._model.state.schema.classes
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
        """Copies of what is measured from data and not trained, such as ``"0.mean"``."""
        return named(self._model.state.statistics, self._model.architecture.statistics)

    def set_parameters(self, parameters: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of `parameters`. If any value is unfit, nothing changes."""
        with self._exclusively():
            self._model = editing.with_arrays(self._model, "weights", parameters)

    def set_statistics(self, statistics: Mapping[str, ArrayLike]) -> None:
        """Replace some or all of `statistics`. No later fit measures a `Standardize` over them."""
        with self._exclusively():
            self._model = editing.with_arrays(self._model, "statistics", statistics)

    def with_head(
        self,
        layers: Iterable[Layer],
        keep: int | None = -1,
        freeze: bool = True,
        *,
        loss: str | None = None,
    ) -> Network:
        """A new network: ``self.layers[:keep]`` with their weights and statistics, then `layers`.

        The kept layers are frozen or thawed as `freeze` says, so ``with_head([], None, False)`` is
        this network with everything trainable. The loss is by default this network's.
        """
        count = len(self.layers)
        if keep is not None and whole_number(keep, "keep", -count) > count:
            raise ValueError(f"keep must be at most {count}, the number of layers, but got {keep}.")
        return holding(
            editing.with_head(
                self._model, checked_layers(layers), keep, bool(freeze), loss or self.loss
            )
        )

    def fit(
        self,
        x: ArrayLike | Iterable[Sequence[ArrayLike]],
        y: ArrayLike | None = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        optimizer: Optimizer | None = None,
        validation_data: Sequence[ArrayLike] | None = None,
        validation_fraction: float | None = None,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        classes: ArrayLike | None = None,
        scale_targets: bool = True,
        label_smoothing: float = 0.0,
        augment: Augment | None = None,
        shuffle: bool = True,
        early_stopping: EarlyStopping | None = None,
        callbacks: Iterable[Callable[[Network, int, Report], object]] = (),
        checkpoint: file.Path | None = None,
        progress: bool | None = None,
        comm: Any = None,
    ) -> History:
        """Train, continuing from any earlier fit. Ctrl-C keeps what has been learned so far.

        Parameters
        ----------
        x : (n, *input_shape) array, or an iterable of (x, y) or (x, y, sample_weight) batches
            Of any type of number, used as given. A last axis of 1 may be left out.
        y : (n,) labels, or (n, *output_shape) targets or probabilities
            Labels are whole numbers in ``0..K-1``, or any K distinct values.
        epochs : int
            By default 10; 1 for an iterator, which can be read only once; and 500 for `LBFGS` and
            `Newton`, which stop sooner if they converge.
        batch_size : int, by default 32
        optimizer : Optimizer, optional
            By default the current one, at first ``Adam(1e-3)``. One of the same kind keeps the
            moments, and changed settings restart the schedule.
        validation_data : (x, y) or (x, y, sample_weight), optional
            Evaluated after each epoch.
        validation_fraction : float, optional
            Instead, hold out this share of the rows, drawn within each class.
        sample_weight : (n,) array, optional
            With arrays only their ratios matter. With batches, each loss is multiplied by its
            weight as given.
        class_weight : {label: weight} or "balanced", optional
        classes : (K,) array, optional
            The labels in order, if y does not show them all.
        scale_targets : bool
            Standardise the regression targets of an untrained network, unless it ends in an
            activation. Outputs keep their units.
        label_smoothing : float
            The share of each training target that is spread evenly over the classes.
        augment : Augment, optional
        shuffle : bool
            Take the rows of arrays in a new order in each epoch.
        early_stopping : EarlyStopping, optional
        callbacks : functions of (network, epoch, metrics)
            Called after each epoch, counting from 1. One that returns True ends the fit.
        checkpoint : path, optional
            Where to `save` after each epoch, and the best epoch at the end of early stopping.
        progress : bool, optional
            Show a progress bar; by default, only on a terminal or in a notebook.
        comm : mpi4py communicator, optional
            Train with its other ranks, each on its own rows, from rank 0's network. `batch_size` is
            for all together, and only rank 0 shows progress and writes the checkpoint.

        Returns
        -------
        History
            A list each for "loss" and, in classification, "accuracy", as met during each epoch;
            with validation, also "val_loss" and "val_accuracy". `LBFGS` and `Newton` add
            "objective", the loss with its penalties.

        Raises
        ------
        DivergenceError
            If training blows up. The network is then as it was before the call.
        """

        def observe(model: Model, epoch: int, metrics: Report) -> bool:
            self._model = model
            if checkpoint is not None:
                self.save(checkpoint)
            answers = [callback(self, epoch, metrics) for callback in callbacks]
            return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)

        with Ranks(comm) as ranks, self._exclusively():
            before, checkpoint = self._model, None if ranks.number else checkpoint
            callbacks = setup.checked_callbacks(callbacks, checkpoint, early_stopping)
            regime = setup.regime(before, label_smoothing, augment)
            data = setup.Data(
                x,
                y,
                sample_weight,
                class_weight,
                classes,
                validation_data,
                validation_fraction,
                ranks,
            )
            start = setup.shared_start(
                before,
                data,
                epochs=epochs,
                batch_size=batch_size,
                optimizer=optimizer,
                regime=regime,
                scale_targets=scale_targets,
                early_stopping=early_stopping,
            )
            optimizer = chosen_optimizer(start, optimizer)
            start, source, validation, epochs = setup.prepare(
                start, data, optimizer, epochs, batch_size, shuffle
            )
            start = measured(start, source.survey, scale_targets, ranks)
            trainer = setup.trainer_for(start, optimizer, regime, source)
            observer = observe if callbacks or checkpoint is not None else None
            try:
                self._model, history = fit.run(
                    trainer,
                    fit.Course(
                        source, validation, epochs, early_stopping, observer, progress, ranks
                    ),
                )
            except BaseException as error:
                if trainer.state.steps > start.state.steps:
                    latest = trainer.best or trainer.current()
                    sound = divergence.is_finite(latest) and not isinstance(
                        error, divergence.DivergenceError
                    )
                    self._model = latest if sound else before
                raise
            finally:
                if checkpoint is not None and self._model is trainer.best:
                    self.save(checkpoint)
        return history

    def train_step(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        optimizer: Optimizer | None = None,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        scale_targets: bool = True,
        label_smoothing: float = 0.0,
        augment: Augment | None = None,
    ) -> float:
        """One update on one batch, for loops of your own. Returns the batch's mean loss before it.

        The options are those of `fit`. On an unfitted network, this batch fixes the classes and the
        statistics. A `DivergenceError` keeps the earlier weights, and restarts the optimiser.
        """
        with self._exclusively():
            model, examples = _examples(self._model, x, y, sample_weight, classes, as_batch=True)
            model = measured(model, lambda: [examples], scale_targets)
            optimizer = chosen_optimizer(model, optimizer)
            if not isinstance(optimizer, MiniBatchOptimizer):
                raise ValueError(
                    f"{optimizer!r} does not work in batches; use fit, or pass optimizer=nn.Adam()."
                )
            trainer = MiniBatchTrainer(
                model, optimizer, setup.regime(model, label_smoothing, augment), share_moments=True
            )
            try:
                loss = trainer.step(examples)
            except divergence.DivergenceError:
                zeros = {
                    name: np.zeros_like(moment) for name, moment in model.state.moments.items()
                }
                self._model = self._model.with_state(moments=zeros, moment_steps=0)
                raise
            self._model = trainer.current()
        return loss

    def __call__(self, x: ArrayLike) -> Array:
        """Each row's logits, or values in the targets' units; NaN if the row is not finite."""
        model = self._model
        return model.outputs(model.state.schema.inputs(x))

    def activations(self, x: ArrayLike, layer: int | str) -> Array:
        """The outputs of one layer, by index or, inside a block, by a name such as ``"3.1"``."""
        model = self._model
        return model.outputs(
            model.state.schema.inputs(x), Stop(model.architecture.layer_name(layer), after=True)
        )

    def predict(self, x: ArrayLike) -> Array:
        """Each row's most probable label or labels, or its values, in the form given to `fit`."""
        return answers.predictions(self._model, x)

    def predict_proba(self, x: ArrayLike) -> Array:
        """Each class's probability, ``(n, K)`` in the order of `classes`, or each label's."""
        return answers.probabilities(self._model, x)

    def evaluate(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Report:
        """The mean "loss", with "accuracy" and "recall" by class, or "rmse" and "r2" by target.

        The loss is that of the scaled targets, and the RMSE is in their own units. A class that y
        lacks has a recall of NaN, and a constant target an R² of NaN.
        """
        return scores(*_examples(self._model, x, y, sample_weight))

    def gradients(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        training: bool = False,
    ) -> dict[str, Array]:
        """The gradient of `evaluate`'s loss, keyed like `parameters`, and 0 where frozen.

        With `training`, the rows are one batch, with its own batch-norm moments and with dropout.
        """
        model, examples = _examples(self._model, x, y, sample_weight)
        gradient, slots = model.mean_gradient(examples, bool(training)), model.architecture.weights
        return {name: gradient[slot.span].reshape(slot.shape) for name, slot in slots.items()}

    def input_gradient(self, x: ArrayLike, output: int | ArrayLike) -> Array:
        """Each row's gradient, shaped like x's rows, of one of the outputs of ``net(x)``.

        `output` is an index into the flattened outputs, or weights for them, shaped like one row's
        or like all rows'.
        """
        return answers.input_gradient(self._model, x, output)

    def laplace(
        self,
        x: ArrayLike,
        y: ArrayLike,
        prior_scale: float | Literal["evidence"] = "evidence",
        *,
        weights: Literal["auto", "all", "last"] = "auto",
        sample_weight: ArrayLike | None = None,
    ) -> "NetworkPosterior":  # noqa: UP037 - unquoted, inspect.signature could not resolve it
        """A Gaussian posterior about the trained weights, whose predictions carry uncertainty.

        Parameters
        ----------
        x, y : the training data
        prior_scale : float or "evidence"
            The standard deviation of each weight's prior; by default, the most probable.
        weights : {"auto", "all", "last"}
            Which are uncertain: all that are not frozen, or the last layer's. "auto" takes all
            of up to 2,000.
        sample_weight : (n,) array, optional
            How many times each row counts.
        """
        from .bayes._laplace import laplace

        return laplace(
            *_examples(self._model, x, y, sample_weight, as_batch=True), prior_scale, weights
        )

    def signal_report(self, x: ArrayLike, y: ArrayLike) -> Table:
        """Each layer's "activation_variance", "gradient_variance" and "dead_share", as in training.

        The gradient is that of a row's own loss. A unit or channel is dead if it is 0 for all of x.
        Nothing changes; statistics that a first fit would measure are taken from this data.
        """
        model, examples = _examples(self._model, x, y)
        return signal_report(measured(model, lambda: [examples], True), examples)

    def save(self, path: file.Path, *, optimizer: bool = True) -> None:
        """Write the network for `load`. It is all or nothing.

        Without the `optimizer` and its moments the file is smaller, and a later fit starts afresh.
        """
        model = self._model
        file.save(model if optimizer else model.with_state(optimizer=None, moments={}), path)

    def to_onnx(self, path: file.Path) -> None:
        """Write an ONNX model that computes ``net(x)``. It is all or nothing, and needs onnx.

        Parameters
        ----------
        path : str or path
            The model there takes "x", ``(n, *input_shape)``, and gives "y", ``(n, *output_shape)``,
            in the network's dtype. Its metadata holds any class labels and column names.
        """
        from . import _onnx

        _onnx.save(self._model, path)

    def __getstate__(self) -> tuple[Any, ...]:
        return *file.encode(self._model), self._model.threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        text, tensors, threads = state
        self._hold(replace(file.decode(text, tensors), threads=threads))

    def _hold(self, model: Model) -> None:
        self._model = model
        self._changing = threading.Lock()

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._changing.acquire(blocking=False):
            raise RuntimeError(
                "This network is being fitted; wait for that to finish, or change a copy."
            )
        try:
            yield
        finally:
            self._changing.release()


def holding(model: Model) -> Network:
    network = Network.__new__(Network)
    network._hold(model)
    return network


def _examples(
    model: Model,
    x: object,
    y: object,
    weights: object = None,
    classes: object = None,
    *,
    as_batch: bool = False,
) -> tuple[Model, Examples]:
    """Checked examples, and the model with what they fix if no fit has yet."""
    schema = model.state.schema if classes is None else model.state.schema.with_classes(classes)
    schema = schema.fixed_by([(x, y)])
    examples = schema.examples(x, y, weights)
    if schema is not model.state.schema:
        model = model.with_state(schema=schema)
    return model, examples if as_batch else examples.with_unit_mean_weight()
