"""New models from old ones, without training."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .._arrays import aligned_copy, as_numbers
from ..layers import Layer
from .architecture import Architecture
from .model import Model
from .state import State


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
    model: Model, head: tuple[Layer, ...], keep: int | None, freeze: bool, loss: str
) -> Model:
    old, kept = model.architecture, model.architecture.layers[:keep]
    layers = (*(_with_frozen(layer, freeze) for layer in kept), *head)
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
    state.schema = replace(state.schema, columns=known.schema.columns)
    if same_outputs:
        state.schema = replace(known.schema, loss=loss)
    return Model(new, state, model.threads)


def _with_frozen(value: Any, frozen: bool) -> Any:
    """A layer, or any of its options, with every layer in it frozen or thawed."""
    if isinstance(value, tuple):
        return tuple(_with_frozen(item, frozen) for item in value)
    if not isinstance(value, Layer):
        return value
    options = {
        field.name: _with_frozen(getattr(value, field.name), frozen) for field in fields(value)
    }
    return replace(value, **options | {"frozen": frozen})
