"""The statistics that a network takes from its first training data."""

from collections.abc import Callable, Iterable, Iterator

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import Rows, mean_and_scale
from ..layers import Standardize
from .model import Model
from .trace import Stop

Survey = Callable[[], Iterable[Examples]]  # each call goes over the training data once
PART_VALUES = 1 << 17  # stay in the cache


def measured(model: Model, survey: Survey, scale_targets: bool) -> Model:
    """The model with statistics for every Standardize layer, and the targets, that have none.

    Rows of weight 0 are left out.
    """
    for site in model.architecture.placed:
        if (
            isinstance(site.layer, Standardize)
            and not site.frozen
            and site.name not in model.state.measured
        ):
            model = _with_scaling(
                model, site.name, _inputs_of(model, site.name, survey), site.shape[-1]
            )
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
        model = _with_scaling(model, "target", targets, model.architecture.output_shape[-1])
    return model


def _inputs_of(model: Model, name: str, survey: Survey) -> Iterator[Array]:
    for examples in survey():
        for part in examples.that_count().parts(
            (PART_VALUES if name == "0" else 32 * PART_VALUES) // model.architecture.widest_row
        ):
            x = part.x.take(part.numbers)
            yield x if name == "0" else model.outputs(Rows(x, "x"), Stop(name, after=False))


def _with_scaling(model: Model, name: str, values: Iterable[Array], channels: int) -> Model:
    statistics, slots = model.state.statistics.copy(), model.architecture.statistics
    statistics[slots[f"{name}.mean"].span], statistics[slots[f"{name}.scale"].span] = (
        mean_and_scale(values, channels)
    )
    return model.with_state(statistics=statistics, measured=model.state.measured | {name})
