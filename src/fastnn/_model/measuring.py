"""The statistics that a network takes from its first training data."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import Rows, mean_and_scale
from .._ranks import ALONE, Ranks
from ..layers import GELU, LeakyReLU, ReLU, Sigmoid, Standardize, Tanh
from .model import Model
from .trace import Stop

type Survey = Callable[[], Iterable[Examples]]  # each call goes over the training data once
PART_VALUES = 1 << 17  # stay in the cache


def measured(model: Model, survey: Survey, scale_targets: bool, ranks: Ranks = ALONE) -> Model:
    """The model with statistics for every Standardize layer, and the targets, that have none.

    Rows of weight 0 are left out.
    """
    if model.state.coder and "1" not in model.state.measured:
        model = _with_coder_scaling(model, model.state.coder.scale, survey, ranks)
    for site in model.architecture.placed:
        if (
            isinstance(site.layer, Standardize)
            and not site.frozen
            and site.name not in model.state.measured
        ):
            scaling = mean_and_scale(_inputs_of(model, site.name, survey), site.shape[-1], ranks)
            model = _with_scaling(model, site.name, *scaling)
    if model.architecture.is_regression and "target" not in model.state.measured:
        # An activation's range is meant for the targets as they are.
        if not scale_targets or model.architecture.last_activation():
            return model.with_state(measured=model.state.measured | {"target"})
        parts = (
            part
            for examples in survey()
            for part in examples.that_count().parts(PART_VALUES // model.architecture.outputs)
        )
        targets = (part.targets.take(part.numbers) for part in parts if part.targets is not None)
        channels = model.architecture.output_shape[-1]
        mean, scale = mean_and_scale(targets, channels, ranks, of_targets=True)
        _check_resolution(model, mean, scale, survey)
        model = _with_scaling(model, "target", mean, scale)
    return model


def _check_resolution(model: Model, mean: Array, scale: Array, survey: Survey) -> None:
    """Float32 outputs must have steps finer than the spread of float64 targets."""
    steps = np.spacing(np.abs(mean).astype(np.float32))
    # A constant has a scale of 1, and the least spreads are the targets' own rounding.
    coarse = (steps * scale > 0.25) & (scale != 1) & (np.abs(mean) * scale < 1e13)
    if model.architecture.dtype != np.float32 or not coarse.any():
        return
    if any(examples.form.target_source == np.float64 for examples in survey()):
        i = int(coarse.argmax())
        raise ValueError(
            f"Target {i} varies by {1 / scale[i]:.3g} around {mean[i]:.9g}, where float32 has "
            f'steps of {steps[i]:.3g}; use dtype="float64", or subtract the offset.'
        )


def _inputs_of(model: Model, name: str, survey: Survey) -> Iterator[Array]:
    for examples in survey():
        for part in examples.that_count().parts(
            (PART_VALUES if name == "0" else 32 * PART_VALUES) // model.architecture.widest_row
        ):
            x = part.x.take(part.numbers)
            yield x if name == "0" else model.outputs(Rows(x, "x"), Stop(name, after=False))


def _with_coder_scaling(model: Model, rule: str | float, survey: Survey, ranks: Ranks) -> Model:
    """An autoencoder's inputs and targets are scaled alike."""
    size, last = model.architecture.outputs, model.architecture.last_activation()
    mean, scale = mean_and_scale(_inputs_of(model, "0", survey), size, ranks)
    low, span = _extent(_inputs_of(model, "0", survey), size, rule == "std", ranks)
    _check_resolution(model, mean, 1 / span, survey)
    if rule != "std":
        scale = 1 / (span if rule == "range" else np.full(size, rule))
    model = _with_scaling(model, "1", mean, scale)
    # A last activation must be able to give the targets: -1 to 1 for Tanh, and otherwise 0 to 1.
    if isinstance(last, ReLU | Sigmoid | GELU | LeakyReLU):
        return _with_scaling(model, "target", low, 1 / span)
    return _with_scaling(model, "target", mean, 1 / span if isinstance(last, Tanh) else scale)


def _extent(chunks: Iterable[Array], size: int, apart: bool, ranks: Ranks) -> tuple[Array, Array]:
    """For each feature, the data's least value and range; or, if `apart`, the feature's own."""
    ends = np.full((2, size), np.inf) * [[1], [-1]]
    for x in chunks:
        rows = x.reshape(-1, size)
        ends = np.array([np.minimum(ends[0], rows.min(0)), np.maximum(ends[1], rows.max(0))])
    lows, highs = np.array(ranks.gather(ends)).swapaxes(0, 1)
    low, high = lows.min(0), highs.max(0)
    span, whole = high - low, high.max() - low.min()
    if not apart and whole <= 2 * span.max():
        low[:], span[:] = low.min(), whole
    elif not apart:  # the range is mostly gaps between the features, which centring closes
        span[:] = span.max()
    return low, np.where(span > 0, span, 1)


def _with_scaling(model: Model, name: str, mean: Array, scale: Array) -> Model:
    statistics, slots = model.state.statistics.copy(), model.architecture.statistics
    statistics[slots[f"{name}.mean"].span], statistics[slots[f"{name}.scale"].span] = mean, scale
    return model.with_state(statistics=statistics, measured=model.state.measured | {name})
