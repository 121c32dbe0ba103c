"""New models from old ones, without training."""

from collections.abc import Mapping
from dataclasses import replace

from .._arrays import aligned_copy, as_numbers
from .._data.rows import Rows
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
        Rows(array, name).check_finite(vector.dtype)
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
    settled = owners if kind == "statistics" else {"target"} if arrays else set()
    return model.with_state(measured=model.state.measured | settled, **{kind: vector})


def with_head(
    model: Model, head: tuple[Layer, ...], keep: int | None, freeze: bool, loss: str
) -> Model:
    old, kept = model.architecture, model.architecture.layers[:keep]
    layers = (*(replace(layer, frozen=freeze) for layer in kept), *head)
    architecture = Architecture(layers, old.input_shape, loss, old.dtype, old.huber_delta)
    state = State.initial(architecture, model.state.seed)
    same_outputs = not head and len(kept) == len(old.layers) and loss == old.loss
    owners = {*map(str, range(len(kept))), *(["target"] if same_outputs else [])}
    for kind in ("weights", "statistics"):
        for name, slot in getattr(old, kind).items():
            if name.partition(".")[0] in owners:
                getattr(state, kind)[getattr(architecture, kind)[name].span] = getattr(
                    model.state, kind
                )[slot.span]
    state.measured = frozenset(
        name for name in model.state.measured if name.partition(".")[0] in owners
    )
    state.schema = (
        model.state.schema
        if same_outputs
        else replace(state.schema, columns=model.state.schema.columns)
    )
    return Model(architecture, state, model.threads)
