"""New models from old ones, without training."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._arrays import Array, aligned_copy, as_numbers
from ..layers import Dense, Layer
from ..layers._base import mapped
from ..layers._products import Product
from .architecture import Architecture
from .model import Model
from .state import State, named


def with_arrays(model: Model, kind: str, arrays: Mapping[str, object]) -> Model:
    """With some of its "weights" or its "statistics" replaced."""
    slots, vector = getattr(model.architecture, kind), aligned_copy(getattr(model.state, kind))
    for name, value in arrays.items():
        if name not in slots:
            raise ValueError(f"There is no {name!r}; the network has {list(slots)}.")
        array, shape = as_numbers(value, name), slots[name].shape
        if array.shape != shape:
            layouts = (
                "; dense weights are (in, out) and convolution weights (kh, kw, in/groups, out)"
            )
            raise ValueError(
                f"{name} must be {shape}, but got {array.shape}{layouts * (len(shape) > 1)}."
            )
        if not (np.abs(array, dtype=float) <= np.finfo(vector.dtype).max).all():
            raise ValueError(
                f"{name} must be finite in {vector.dtype}, "
                f"but has {array.flat[np.abs(array, dtype=float).argmax()]}."
            )
        if (name.endswith(".variance") and array.min() < 0) or (
            name.endswith(".scale") and not array.all()
        ):
            raise ValueError(
                f"{name} has {array.min()}; a variance cannot be negative, nor a scale 0."
            )
        vector[slots[name].span] = array.ravel()
    # Given values are meant: no later fit measures over them, or rescales what the outputs mean.
    owners = {name.rpartition(".")[0] for name in arrays}
    for name in {f"{owner}.mass" for owner in owners} & slots.keys() - arrays.keys():
        vector[slots[name].span] = 1
    settled = owners
    if kind == "weights":
        sets_outputs = bool(slots) and list(slots)[-1].rpartition(".")[0] in owners
        settled = {"target"} if sets_outputs else set()
    return model.with_state(measured=model.state.measured | settled, **{kind: vector})


def with_head(
    model: Model, head: tuple[Layer, ...], keep: int | None, freeze: bool | None, loss: str
) -> Model:
    """With `freeze` None, the kept layers stay as they are."""
    old, kept = model.architecture, model.architecture.layers[:keep]
    layers = (
        *(kept if freeze is None else mapped(kept, lambda layer: replace(layer, frozen=freeze))),
        *head,
    )
    new = Architecture(layers, old.input_shape, loss, old.dtype, old.huber_delta)
    same_kind = loss == old.loss or (old.is_regression and new.is_regression)
    same_outputs = same_kind and not head and len(kept) == len(old.layers)
    owners = {*map(str, range(len(kept))), *(["target"] if same_outputs else [])}

    def is_kept(name: str) -> bool:
        return name.partition(".")[0] in owners

    state, known = State.initial(new, model.state.seed), model.state
    for name in filter(is_kept, old.weights):
        state.weights[new.weights[name].span] = known.weights[old.weights[name].span]
    for name in filter(is_kept, old.statistics):
        state.statistics[new.statistics[name].span] = known.statistics[old.statistics[name].span]
    state.measured = frozenset(filter(is_kept, known.measured))
    state.schema = replace(state.schema, columns=known.schema.expected_columns)
    if same_outputs:
        state.schema = replace(known.schema, loss=loss)
    return Model(new, state, model.threads)


def untied_arrays(model: Model) -> dict[str, Array]:
    """All its weights and statistics by name, with each tied layer's as if it had its own."""
    architecture, state = model.architecture, model.state
    arrays = named(state.weights, architecture.weights) | named(
        state.statistics, architecture.statistics
    )
    for site in architecture.placed:
        if isinstance(site.layer, Product) and site.layer.tied_to is not None:
            weight = arrays[f"{site.layer.tied_to}.weight"]
            arrays[f"{site.name}.weight"] = weight.T if isinstance(site.layer, Dense) else weight
    return arrays


def tail(model: Model, start: int) -> Model:
    """The layers from `start` on, as a model of their own. Tied weights are copied."""
    old = model.architecture
    layers = mapped(
        old.layers[start:],
        lambda layer: replace(layer, tied_to=None) if isinstance(layer, Product) else layer,
    )
    sites = {site.name: site for site in old.placed}
    new = Architecture(layers, sites[str(start - 1)].shape, old.loss, old.dtype, old.huber_delta)
    state, measured = State.initial(new, model.state.seed), set()
    known = untied_arrays(model)
    for vector, slots in ((state.weights, new.weights), (state.statistics, new.statistics)):
        for name, slot in slots.items():
            first, _, rest = name.partition(".")
            old_name = name if first == "target" else f"{int(first) + start}.{rest}"
            vector[slot.span] = known[old_name].ravel()
            if old_name.rpartition(".")[0] in model.state.measured:
                measured.add(name.rpartition(".")[0])
    state.measured = frozenset(measured)
    return Model(new, state, model.threads)
