"""Builds an ONNX graph, transposing only where an operator needs the other layout."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._arrays import Array
from .._planner.program import Shape


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. `shape` is a row's as fastnn has it, wherever the channels are."""

    name: str
    shape: Shape
    channels_first: bool = False

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else len(self.shape)


class Writer:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, x: Value, *others: Value | str, **attributes: Any) -> Value:
        """The operator's result, taken to have x's shape and layout."""
        name = f"{operator}_{len(self.nodes)}"
        inputs = [value if isinstance(value, str) else value.name for value in (x, *others)]
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return replace(x, name=name)

    def constant(self, name: str, values: Any, dtype: Any = None) -> str:
        array: Array = np.asarray(values, dtype or self.dtype)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def laid_out(self, x: Value, channels_first: bool) -> Value:
        rank = len(x.shape)
        if x.channels_first != channels_first and rank > 1:
            order = [rank, *range(1, rank)] if channels_first else [*range(2, rank + 1), 1]
            x = self.node("Transpose", x, perm=[0, *order])
        return replace(x, channels_first=channels_first)

    def graph(self, x: Value, y: Value, output: str) -> onnx.GraphProto:
        self.node("Identity", self.laid_out(y, False))
        self.nodes[-1].output[0] = output
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, kind, ["batch", *shape])]
            for name, shape in ((x.name, x.shape), (output, y.shape))
        )
        return helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
