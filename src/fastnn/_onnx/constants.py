"""Operators on constants, which are worked out at once. They serve shapes and weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from .._arrays import Array
from . import limits
from .graph import Node

Fold = Callable[..., Array]  # takes the node, then its inputs


def _reshape(node: Node, x: Array, shape: Array) -> Array:
    keeps = not node.take("allowzero", 0)
    return x.reshape([x.shape[i] if keeps and not n else n for i, n in enumerate(shape.tolist())])


def _flatten(node: Node, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[: node.take("axis", 1)]), -1)


def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    chosen = node.listed("axes", axes)
    return x.squeeze(None if chosen is None else tuple(chosen))


def _unsqueeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    return np.expand_dims(x, tuple(node.listed("axes", axes)))


def _gather(node: Node, x: Array, indices: Array) -> Array:
    axis = node.take("axis", 0)
    limits.TENSOR.check(x.size // x.shape[axis] * indices.size)
    return np.take(x, indices, axis)


def _slice(node: Node, x: Array, *given: Array | None) -> Array:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(node.listed, names, (*given, *[None] * len(names)))
    cuts = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        cuts[axis] = slice(starts[i], ends[i], steps[i] if steps else 1)
    return x[tuple(cuts)]


def _concat(node: Node, *parts: Array) -> Array:
    limits.TENSOR.check(sum(part.size for part in parts))
    return np.concatenate(parts, node.take("axis"))


def _filled(node: Node, shape: Array) -> Array:
    return np.broadcast_to(np.reshape(node.take("value", np.float32(0)), ()), shape.tolist())


def _expand(_: Node, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape.tolist()))


def _cast(node: Node, x: Array) -> Array:
    node.take("saturate")  # only for 8-bit floats
    return x.astype(helper.tensor_dtype_to_np_dtype(node.take("to")))


def _arithmetic(function: Callable[..., Any]) -> Fold:
    def fold(_: Node, *operands: Array) -> Array:
        limits.TENSOR.check(np.broadcast(*operands).size)
        return np.asarray(function(*operands)).astype(operands[0].dtype)  # whole numbers truncate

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
    "CastLike": lambda _, x, like: x.astype(like.dtype),
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Div": _arithmetic(np.divide),
    "Expand": _expand,
    "Floor": _arithmetic(np.floor),
    "Gather": _gather,
    "Mod": lambda node, *pair: _arithmetic(np.fmod if node.take("fmod") else np.mod)(node, *pair),
    "Mul": _arithmetic(np.multiply),
    "Shape": lambda node, x: np.array(x.shape[node.take("start") : node.take("end")], np.int64),
    "Slice": _slice,
    "Sub": _arithmetic(np.subtract),
}
