"""Reads and checks a file, and gives its graph as plain Python values."""

import math
import os
from dataclasses import dataclass, field
from json import JSONDecodeError
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from .. import _limits as limits
from .._arrays import Array
from .._planner.program import Shape
from . import metadata

OLDEST_OPSET = 7  # the first with NumPy's broadcasting
# Stands for a free batch size in shape arithmetic: a prime, and exact in float32.
ANY_BATCH = 1_000_003
_DOMAINS = ("", "ai.onnx")
_CONSTANTS = {"value": None, "value_int": "i8", "value_ints": "i8"}
_CONSTANTS |= {"value_float": "f4", "value_floats": "f4"}


@dataclass(eq=False)
class Node:
    """An operator. Its attributes are taken out as they are honoured, so none can be ignored."""

    operator: str
    inputs: list[str]
    output: str
    opset: int
    attributes: dict[str, Any] = field(default_factory=dict)
    room: limits.Limit = limits.TENSOR  # for a constant that it makes

    def __str__(self) -> str:
        return f"{self.operator} (giving {self.output!r})"

    def take(self, name: str, default: Any = None) -> Any:
        return self.attributes.pop(name, default)

    def choice(self, name: str, default: Any, *supported: Any) -> Any:
        value = self.take(name, default)
        if value not in supported:
            raise ValueError(
                f"{name}={value!r} is not supported; use {' or '.join(map(repr, supported))}"
            )
        return value

    def flag(self, name: str, default: int = 0) -> bool:
        """Runtimes disagree on what other numbers mean."""
        return bool(self.choice(name, default, 0, 1))

    def listed(self, name: str, given: Array | None) -> Any:
        """A list that is an input in later operator sets, and an attribute in earlier ones."""
        return self.take(name) if given is None else given.tolist()


@dataclass(eq=False)
class Graph:
    nodes: list[Node]
    constants: dict[str, Array]
    input: str
    output: str
    batch: int
    input_shape: Shape  # of a row
    dtype: np.dtype[Any]
    record: dict[str, Any]

    @property
    def room(self) -> limits.Limit:
        return limits.made_from(sum(constant.size for constant in self.constants.values()))

    def prune(self) -> None:
        """Drop the nodes that the output does not need."""
        needed, kept = {self.output}, []
        for node in reversed(self.nodes):
            if node.output in needed:
                needed.update(node.inputs)
                kept.append(node)
        self.nodes = kept[::-1]


def read(path: str) -> Graph:
    if any("\ud800" <= character <= "\udfff" for character in path):  # undecodable bytes
        raise ValueError("the onnx package takes only UTF-8 paths; rename it or its folder")
    with open(path, "rb") as file:
        limits.FILE_BYTES.check(os.fstat(file.fileno()).st_size)
        contents = file.read()
    try:
        proto = onnx.ModelProto.FromString(contents)
        limits.NODES.check(len(proto.graph.node))
        tensors = [*proto.graph.initializer, *(a.t for n in proto.graph.node for a in n.attribute)]
        limits.AXES.check(max((len(tensor.dims) for tensor in tensors), default=0))
        limits.VALUES.check(sum(abs(math.prod(tensor.dims)) for tensor in tensors))
        onnx.checker.check_model(path)  # by path, to find external data
        return _graph(proto, os.path.dirname(path))
    except (DecodeError, UnicodeError, JSONDecodeError, onnx.checker.ValidationError) as error:
        raise _damage(error) from None


def _damage(error: Exception) -> ValueError:
    detail = " ".join(str(error).split()).rstrip(".")
    return ValueError(
        f"it is damaged, cut short or not an ONNX model ({detail}); "
        "export or copy it again, with any data files"
    )


def _graph(proto: onnx.ModelProto, folder: str) -> Graph:
    graph, newest = proto.graph, onnx.defs.onnx_opset_version()
    opset = max((o.version for o in proto.opset_import if o.domain in _DOMAINS), default=0)
    if not OLDEST_OPSET <= opset <= newest:
        raise ValueError(
            f"it uses operator set {opset}; export it with one from {OLDEST_OPSET} to {newest}"
        )
    constants = {tensor.name: _plain(tensor, folder) for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise ValueError(
            f"it has the inputs {[value.name for value in inputs]} and the outputs "
            f"{[value.name for value in graph.output]}; export it with one of each"
        )
    nodes = []
    for found in graph.node:
        node = _node(found, opset, folder)
        if node.operator == "Constant" and (value := _constant(node)) is not None:
            constants[node.output] = value
        else:
            nodes.append(node)
    x, y, (batch, shape, dtype) = inputs[0].name, graph.output[0].name, _input(inputs[0])
    return Graph(nodes, constants, x, y, batch, shape, dtype, metadata.record(proto))


def _input(value: onnx.ValueInfoProto) -> tuple[int, Shape, np.dtype[Any]]:
    """The batch size, a row's shape, and the type."""
    tensor = value.type.tensor_type
    if tensor.elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        kind = onnx.TensorProto.DataType.Name(tensor.elem_type)
        raise ValueError(f"its input is {kind}; export it in float32 or float64")
    sides = [side.dim_value for side in tensor.shape.dim]
    limits.AXES.check(len(sides))
    if len(sides) < 2 or min(sides[1:]) < 1:
        shown = [side.dim_param or side.dim_value for side in tensor.shape.dim]
        raise ValueError(f"its input is {shown}; export it with a batch axis and then fixed sizes")
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return sides[0] if sides[0] > 0 else ANY_BATCH, tuple(sides[1:]), dtype


def _node(node: onnx.NodeProto, opset: int, folder: str) -> Node:
    operator = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
    attributes = {a.name: _plain(helper.get_attribute_value(a), folder) for a in node.attribute}
    if operator == "BatchNormalization" and any(node.output[1:]):
        attributes["training_mode"] = 1  # as sets before 14 say it
    limits.INPUTS.check(len(node.input))
    return Node(operator, list(node.input), next(iter(node.output), ""), opset, attributes)


def _constant(node: Node) -> Array | None:
    name = next(iter(node.attributes), "")
    return np.asarray(node.take(name), _CONSTANTS[name]) if name in _CONSTANTS else None


def _plain(value: Any, folder: str) -> Any:
    if isinstance(value, onnx.TensorProto):
        try:
            return numpy_helper.to_array(value, folder)
        except (ValueError, OSError) as error:
            raise _damage(error) from None
    if isinstance(value, float):  # the shortest decimal that the float32 stands for
        return float(str(np.float32(value)))
    return value.decode() if isinstance(value, bytes) else value
