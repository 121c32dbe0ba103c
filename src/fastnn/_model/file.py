"""Model files: safetensors, with everything but the arrays as JSON in its metadata.

docs/model-files.md specifies the format. Nothing in a file is ever run, and no array is allocated
until the file is seen to hold it.
"""

import json
import math
import os
import re
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .. import _limits as limits
from .. import layers
from .._arrays import Array, aligned_zeros
from .._data.schema import Schema
from .._description import Description
from .._optimizers import LBFGS, SGD, Adam, AdamW, Newton, Optimizer
from .._options import one_of, real_number, whole_number
from .._schedules import CosineDecay, OneCycle, StepDecay
from .._version import __version__
from .architecture import Architecture
from .model import Model
from .state import COUNTERS, Coder, State
from .trace import Slots

FORMAT = 1
_KEY = "fastnn"
_TYPES: dict[str, type[Description]] = {
    name: getattr(layers, name) for name in layers.__all__ if name != "Layer"
}
_TYPES |= {
    kind.__name__: kind
    for kind in (SGD, Adam, AdamW, LBFGS, Newton, StepDecay, CosineDecay, OneCycle)
}

type Path = str | os.PathLike[str]


def save(model: Model, path: Path) -> None:
    import safetensors.numpy

    text, tensors = encode(model)
    try:
        contents = safetensors.numpy.save(tensors, {_KEY: text})
    except safetensors.SafetensorError as error:  # its header holds 100 MB
        raise ValueError(
            f"Cannot save {os.fspath(path)} ({error}); use fewer or shorter labels and columns."
        ) from None
    write_whole(contents, path)


def write_whole(contents: bytes, path: Path) -> None:
    """Write beside the target and rename, so that a failure leaves any old file whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # renaming would destroy a pipe or device
        with open(path, "wb") as file:
            file.write(contents)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fastnn-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode & 0o777)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror}; nothing was saved or changed", os.fspath(path)
        ) from None
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)


def load(path: Path) -> Model:
    import safetensors

    name = os.fspath(path)
    with open(name, "rb"):  # for Python's own errors about the path
        pass
    try:
        with safetensors.safe_open(name, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise ValueError(
                    "it holds tensors but no fastnn network; to use them, "
                    "build one and call set_parameters"
                )
            keys = file.keys()
            for key in keys:  # NumPy lacks some of the format's types
                if (kind := file.get_slice(key).get_dtype()) not in ("F32", "F64"):
                    raise ValueError(f"its tensor {key!r} is {kind}; convert it to F32 or F64")
            return decode(text, {key: file.get_tensor(key) for key in keys})
    except safetensors.SafetensorError as error:
        reason = f"it is cut short, or is not a safetensors file ({error}); save or copy it again"
    except ValueError as error:
        reason = str(error).rstrip(".")
    raise ValueError(f"Cannot load {name}: {reason}.")


def encode(model: Model) -> tuple[str, dict[str, Array]]:
    architecture, state = model.architecture, model.state
    description = {
        "format": FORMAT,
        "written_by": __version__,
        "layers": architecture.layers,
        "input_shape": architecture.input_shape,
        "loss": architecture.loss,
        "dtype": architecture.dtype.name,
        "huber_delta": architecture.huber_delta,
        **encode_schema(state.schema),
        "measured": sorted(state.measured),
        "optimizer": state.optimizer,
        "autoencoder": state.coder and state.coder._asdict(),
        "counters": {name: getattr(state, name) for name in COUNTERS},
    }
    vectors = [
        ("", state.weights, architecture.weights),
        ("statistics/", state.statistics, architecture.statistics),
        *((f"{name}/", moment, architecture.weights) for name, moment in state.moments.items()),
    ]
    tensors = {
        prefix + name: vector[slot.span].reshape(slot.shape)
        for prefix, vector, slots in vectors
        for name, slot in slots.items()
    }
    return json.dumps(description, default=_to_json), tensors


def decode(text: str, tensors: dict[str, Array]) -> Model:
    try:
        version = whole_number(json.loads(text)["format"], "format")
        if version > FORMAT:
            raise _NewerFormat(
                f"it has format {version}, and fastnn {__version__} reads up to {FORMAT}; "
                "upgrade fastnn"
            )
        return _decode(json.loads(text, object_hook=_from_json), dict(tensors))
    except _NewerFormat:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        MemoryError,
        RecursionError,
    ) as error:
        raise ValueError(
            f"it is damaged ({type(error).__name__}: {error}); save or copy it again"
        ) from error


class _NewerFormat(ValueError):
    pass


def _decode(found: dict[str, Any], tensors: dict[str, Array]) -> Model:
    one_of(found["dtype"], "dtype", ("float32", "float64"))
    architecture = Architecture(
        *(found[key] for key in ("layers", "input_shape", "loss", "dtype", "huber_delta"))
    )
    optimizer: Optimizer | None = found["optimizer"]
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"{optimizer!r} is not an optimiser")
    weights = _vector(tensors, "", architecture.weights, architecture.dtype)
    statistics = _vector(tensors, "statistics/", architecture.statistics, np.dtype(np.float64))
    names = optimizer._moments() if optimizer else ()
    moments = {
        name: _vector(tensors, f"{name}/", architecture.weights, architecture.dtype)
        for name in names
    }
    if tensors:
        raise ValueError(f"no layer has a place for the tensor {min(tensors)!r}")
    schema = decode_schema(architecture, found)
    counters: dict[str, Any] = {
        name: whole_number(found["counters"].get(name, 0), name, 0) for name in COUNTERS
    }
    measured = frozenset(_names(found, "measured") or ())
    state = State(schema, weights, statistics, measured, optimizer, moments, **counters)
    if found.get("autoencoder") is not None:
        state.coder = _coder(architecture, **found["autoencoder"])
    return Model(architecture, state, 0)


def encode_schema(schema: Schema) -> dict[str, Any]:
    """What the first fit fixed, ready for JSON."""
    classes = None
    if schema.classes is not None:
        values = [
            v.decode("latin-1") if isinstance(v, bytes) else v for v in schema.classes.tolist()
        ]
        if schema.classes.dtype.kind in "SU":
            _check_padding(values)
        classes = {"dtype": schema.classes.dtype.str, "values": values}
    return {
        "columns": schema.columns,
        "target_columns": schema.target_columns,
        "flat_targets": schema.flat_targets,
        "classes": classes,
    }


def decode_schema(architecture: Architecture, found: dict[str, Any]) -> Schema:
    flat, columns = found["flat_targets"], _names(found, "columns")
    targets, shape = _names(found, "target_columns"), architecture.output_shape
    if not isinstance(flat, bool | None) or (flat and shape[-1] != 1):
        raise ValueError(f"flat_targets={flat!r} does not suit outputs of {shape}")
    if targets and len(targets) != shape[0]:
        raise ValueError(f"{len(targets)} target_columns do not suit outputs of {shape}")
    schema = replace(
        architecture.schema(), columns=columns, target_columns=targets, flat_targets=flat
    )
    return schema if found["classes"] is None else schema.with_classes(_classes(**found["classes"]))


def _names(found: dict[str, Any], key: str) -> tuple[str, ...] | None:
    names = found[key]
    if names is None:
        return None
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise TypeError(f"{key} is not a list of names")
    return tuple(names)


def _coder(architecture: Architecture, encoder_layers: Any, scale: Any) -> Coder:
    flat = (math.prod(architecture.input_shape),)
    if not (
        whole_number(encoder_layers, "encoder_layers", 2) < len(architecture.layers)
        and architecture.layers[:2] == (layers.Flatten(), layers.Standardize())
        and (architecture.loss, architecture.output_shape) == ("mse", flat)
    ):
        raise ValueError("its layers are not an autoencoder's")
    return Coder(
        encoder_layers,
        scale if scale in ("range", "std") else real_number(scale, "scale", strictly=True),
    )


def _vector(tensors: dict[str, Array], prefix: str, slots: Slots, dtype: np.dtype[Any]) -> Array:
    """Takes its pieces out of `tensors`."""
    pieces = {name: tensors.pop(prefix + name) for name in slots}
    for name, piece in pieces.items():
        if (piece.shape, piece.dtype) != (slots[name].shape, dtype):
            raise ValueError(
                f"{prefix}{name} is {piece.dtype} {piece.shape}, not {dtype} {slots[name].shape}"
            )
        if prefix in ("", "statistics/") and not np.isfinite(piece).all():
            raise ValueError(f"{prefix}{name} is not finite")
        if prefix == "statistics/" and name.endswith(".variance") and piece.min() < 0:
            raise ValueError(f"{prefix}{name} is negative")
    vector = aligned_zeros(slots.size, dtype)
    for name, piece in pieces.items():
        vector[slots[name].span] = piece.ravel()
    return vector


def _classes(values: list[Any], dtype: str) -> Array:
    if not re.fullmatch(r"[<>|][biufSU]\d+", dtype):
        raise ValueError(f"{dtype!r} is not a type of label")
    if dtype[1] not in "SU":
        with np.errstate(all="ignore"):  # what overflows is refused as a label
            return np.array(values, dtype)
    _check_padding(values)  # text gets the width that it needs, whatever the type says
    return np.array([value.encode("latin-1") for value in values] if dtype[1] == "S" else values)


def _check_padding(texts: list[str]) -> None:
    lengths = list(map(str.__len__, texts))
    limits.LABEL_PADDING.check(max(lengths, default=0) * len(lengths) - sum(lengths))


def _to_json(value: object) -> object:
    if not isinstance(value, Description) or _TYPES.get(type(value).__name__) is not type(value):
        raise TypeError(f"Cannot save {value!r}, which is not one of fastnn's own types.")
    return {"type": type(value).__name__} | {
        field.name: getattr(value, field.name) for field in fields(value)
    }


def _from_json(entries: dict[str, Any]) -> object:
    return _TYPES[entries.pop("type")](**entries) if "type" in entries else entries
