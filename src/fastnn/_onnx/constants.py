"""Operators on constants, which are worked out at once. They serve shapes and weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from .._arrays import Array
from .graph import Node

type Fold = Callable[..., Array]  # takes the node, then its inputs


def _reshape(node: Node, x: Array, shape: Array) -> Array:
    keeps = not node.flag("allowzero")
    return x.reshape([x.shape[i] if keeps and not n else n for i, n in enumerate(shape.tolist())])


def _flatten(node: Node, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[: node.take("axis", 1)]), -1)


def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    chosen = node.listed("axes", axes)
    if chosen == []:  # runtimes take it for all axes or for none
        raise ValueError("axes=[] is not supported; name the axes, or leave them out")
    return x.squeeze(None if chosen is None else tuple(chosen))


def _unsqueeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    return np.expand_dims(x, tuple(node.listed("axes", axes)))


def _gather(node: Node, x: Array, indices: Array) -> Array:
    axis = node.take("axis", 0)
    node.room.check(x.size // x.shape[axis] * indices.size)
    return np.asarray(np.take(x, indices, axis))


def _slice(node: Node, x: Array, *given: Array | None) -> Array:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(node.listed, names, (*given, *[None] * 4), strict=False)
    cuts = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        start = max(starts[i], -x.shape[axis])  # backwards from before the first, ONNX takes that
        cuts[axis] = slice(start, ends[i], steps[i] if steps else 1)
    return x[tuple(cuts)]


def _concat(node: Node, *parts: Array) -> Array:
    return np.concatenate(parts, node.take("axis"))


def _filled(node: Node, shape: Array) -> Array:
    return np.broadcast_to(np.reshape(node.take("value", np.float32(0)), ()), shape.tolist())


def _expand(_: Node, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape.tolist()))


def _cast(node: Node, x: Array, like: Array | None = None) -> Array:
    for name in ("saturate", "round_mode"):
        node.take(name)  # only for 8-bit floats
    dtype = helper.tensor_dtype_to_np_dtype(node.take("to")) if like is None else like.dtype
    return x.astype(checked_type(dtype))


def checked_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "cOSU":
        raise ValueError(f"constants of type {dtype} are not supported; use float32 or float64")
    return dtype


def _divide(a: Array, b: Array) -> Any:
    """Whole numbers are exact, and round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _arithmetic(function: Callable[..., Any]) -> Fold:
    def fold(node: Node, *operands: Array) -> Array:
        node.room.check(np.broadcast(*operands).size)
        return np.asarray(function(*operands), operands[0].dtype)

    return fold


# These only move values about, so they serve the network's own tensors too.
REARRANGEMENTS: dict[str, Fold] = {
    "Flatten": _flatten,
    "Identity": lambda _, x: x,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Transpose": lambda node, x: x.transpose(node.take("perm")),
    "Unsqueeze": _unsqueeze,
}
FOLDS: dict[str, Fold] = REARRANGEMENTS | {
    "Add": _arithmetic(np.add),
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Div": _arithmetic(_divide),
    "Expand": _expand,
    "Floor": _arithmetic(np.floor),
    "Gather": _gather,
    "Mod": lambda node, *pair: _arithmetic(np.fmod if node.flag("fmod") else np.mod)(node, *pair),
    "Mul": _arithmetic(np.multiply),
    "Shape": lambda node, x: np.array(x.shape[node.take("start") : node.take("end")], np.int64),
    "Slice": _slice,
    "Sub": _arithmetic(np.subtract),
}
