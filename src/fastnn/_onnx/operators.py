"""Each ONNX operator as layers. To import a new one, add it to `OPERATORS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import layers
from .._arrays import Array
from . import windows
from .constants import REARRANGEMENTS
from .flow import Flow, LayoutError
from .graph import Node
from .positions import Positions
from .steps import Step, concatenated

type Import = Callable[..., Flow]  # takes the node, then its inputs

# These may take any number of the network's tensors. The rest take one, and then constants.
JOINS = frozenset({"Add", "Concat", "Div", "Mul", "Sub"})
_EVAL = "export the model in evaluation mode, after model.eval()"


def _pointwise(kind: Callable[..., layers.Layer], **defaults: Any) -> Import:
    """An operator that is one layer, whose options are these attributes, in order."""
    return lambda node, x: x.at(
        x.step.then(kind(*(node.take(*item) for item in defaults.items())), node)
    )


def _gelu(node: Node, x: Flow) -> Flow:
    node.choice("approximate", "none", "none")
    return x.at(x.step.then(layers.GELU(), node))


def _dropout(node: Node, x: Flow, ratio: Array | None = None, training: Any = None) -> Flow:
    if training:
        raise ValueError(f"training_mode is not supported; {_EVAL}")
    node.take("seed")  # only for training_mode
    rate = node.take("ratio", 0.5) if ratio is None else float(str(ratio.flat[0]))
    return x.at(x.step.then(layers.Dropout(rate), node))


def _softmax(node: Node, x: Flow) -> Flow:
    axis = x.row_axis(node.take("axis", -1 if node.opset >= 13 else 1))
    if node.opset < 13:  # it spans all the axes from that one on
        axis, *others = [i for i in range(axis, len(x.shape)) if x.shape[i] > 1] or [axis]
        if others:
            raise ValueError("a softmax over several axes is not supported; flatten them first")
    x = x.with_channels_on(axis, any_order=True)
    return x.at(x.step.then(layers.Softmax(), node))


def _matmul(node: Node, x: Flow, weight: Array) -> Flow:
    if weight.ndim != 2 or len(weight) != x.positions.size or len(weight) != x.shape[-1]:
        raise ValueError(
            f"rows of {x.shape} times {weight.shape} are not supported; "
            "multiply flattened rows by a matrix"
        )
    weights = {"weight": weight[np.argsort(x.positions.listed())]}
    y = x.moved(x.step.then(layers.Dense(weight.shape[1], bias=False), node, weights))
    return y.reshaped([*x.shape[:-1], -1])


def _gemm(node: Node, x: Flow, weight: Array, bias: Array | None = None) -> Flow:
    node.choice("transA", 0, 0)
    alpha, beta = node.take("alpha", 1), node.take("beta", 1)
    y = _matmul(node, x, alpha * (weight.T if node.flag("transB") else weight))
    return y if bias is None else _add(node, y, beta * bias)


def _batch_norm(node: Node, x: Flow, *arrays: Array) -> Flow:
    if node.flag("training_mode"):
        raise ValueError(f"training_mode is not supported; {_EVAL}")
    node.choice("spatial", 1, 1)
    momentum = round(1 - node.take("momentum", 0.9), 7)
    layer = layers.BatchNorm(epsilon=node.take("epsilon", 1e-5))
    if 0 < momentum < 1:  # the outputs do not depend on it, and fastnn takes neither end
        layer = replace(layer, momentum=momentum)
    if any(array.shape != x.shape[:1] for array in arrays):
        raise ValueError(
            f"arrays of {[array.shape for array in arrays]} do not fit rows of {x.shape}; "
            "export the model again"
        )
    x = x.with_channels_on(0, any_order=True)
    weight, bias, mean, variance = map(x.stored, arrays)
    weights, statistics = {"weight": weight, "bias": bias}, {"mean": mean, "variance": variance}
    return x.at(x.step.then(layer, node, weights, statistics))


def _global_mean(node: Node, x: Flow) -> Flow:
    y = x.moved(x.with_channels_on(0).step.then(layers.GlobalAvgPool(), node))
    return y.reshaped([-1, *[1] * (len(x.shape) - 1)])


def _reduction(pool: Import) -> Import:
    """An operator that is this global pool, with the channels on the one axis that it leaves."""

    def reduce(node: Node, x: Flow, given: Array | None = None) -> Flow:
        node.take("noop_with_empty_axes")  # empty axes are refused either way
        axes = node.listed("axes", given) or []
        left = sorted(set(range(len(x.shape))) - set(map(x.row_axis, axes)))
        if not axes or len(left) != 1:
            raise ValueError(f"axes={axes} is not supported; leave only the batch and the channels")
        others = [axis for axis in range(len(x.shape)) if axis not in left]
        y = pool(node, x.transposed(left + others, node.room))
        kept = [side if axis in left else 1 for axis, side in enumerate(x.shape)]
        return y.reshaped(kept if node.flag("keepdims", 1) else [-1])

    return reduce


def _rearrange(node: Node, x: Flow, *others: Array) -> Flow:
    if node.operator == "Transpose":
        order = node.take("perm") or range(len(x.shape), -1, -1)
        if sorted(order) != list(range(len(x.shape) + 1)):
            raise ValueError(f"perm={order} does not name each axis once; export the model again")
        return x.transposed([x.row_axis(axis) for axis in order[1:]], node.room)
    shape = REARRANGEMENTS[node.operator](node, x.stand_in(), *others).shape
    if shape[:1] != (x.batch,):
        raise ValueError("it changes the batch axis; keep that first, as in x.view(x.size(0), -1)")
    return x.reshaped(shape[1:])


def _concat(node: Node, *parts: Flow | Array) -> Flow:
    flows = [part for part in parts if isinstance(part, Flow)]
    if len(flows) < len(parts):
        raise ValueError("joining a constant is not supported; join only layers' outputs")
    axis = flows[0].row_axis(node.take("axis"))
    flows = [x.with_channels_on(axis, any_order=True) for x in flows]
    if len({x.step.shape[:-1] for x in flows}) > 1:
        raise ValueError(f"rows of {[x.shape for x in flows]} do not fit; export the model again")
    y = flows[0].moved(concatenated([x.step for x in flows]), axis)
    if len(y.shape) > 1:
        return y
    return replace(y, positions=Positions.joined([x.positions for x in flows], node.room))


def _add(node: Node, first: Any, second: Any) -> Flow:
    if isinstance(first, Flow) and isinstance(second, Flow):
        return _residual(first, second)
    x, shift = _with_constant(first, second)
    layer = x.step.layer
    products = layers.Dense | layers.Conv1d | layers.Conv2d | layers.ConvTranspose2d
    if isinstance(layer, products) and not layer.bias:
        weights = x.step.weights | {"bias": shift}
        return x.at(replace(x.step, layer=replace(layer, bias=True), weights=weights))
    return _scaled(x, shift=shift)


def _subtract(_: Node, first: Any, second: Any) -> Flow:
    x, values = _with_constant(first, second)
    y = _scaled(x, shift=-values)
    return y if isinstance(first, Flow) else _scaled(y, factor=-1)


def _multiply(_: Node, first: Any, second: Any) -> Flow:
    x, values = _with_constant(first, second)
    return _scaled(x, factor=values)


def _divide(_: Node, first: Any, second: Any) -> Flow:
    if isinstance(second, Flow):
        raise ValueError("dividing by a layer's output is not supported; divide by a constant")
    x, values = _with_constant(first, second)
    return _scaled(x, factor=1 / values)


def _residual(first: Flow, second: Flow) -> Flow:
    if first.shape != second.shape:
        raise ValueError(
            f"broadcasting rows of {first.shape} and {second.shape} is not supported; "
            "add rows of one shape"
        )
    try:
        second = second.laid_out(first.positions, first.step.shape)
    except LayoutError:
        first = first.laid_out(second.positions, second.step.shape)
    return first.at(Step(first.step.shape, (first.step, second.step), layers.Residual))


def _with_constant(first: Any, second: Any) -> tuple[Flow, Array]:
    """The tensor, and the constant as a value for each of its step's channels."""
    x, constant = (first, second) if isinstance(first, Flow) else (second, first)
    if isinstance(constant, Flow):
        raise ValueError("it combines two layers' outputs; only Add and Concat can do that")
    axes = [axis - constant.ndim for axis, side in enumerate(constant.shape) if side != 1]
    if (
        len(axes) > 1
        or constant.ndim > len(x.shape) + 1
        or any(x.shape[x.row_axis(axis)] != constant.size for axis in axes)
    ):
        raise ValueError(
            f"a constant of {constant.shape} with rows of {x.shape} is not supported; "
            "use one number, or one for each channel"
        )
    values = constant.astype(float).ravel()
    if not axes:
        return x, values.repeat(x.step.shape[-1])
    x = x.with_channels_on(x.row_axis(axes[0]), any_order=True)
    return x, x.stored(values)


def _scaled(x: Flow, *, shift: Any = 0, factor: Any = 1) -> Flow:
    """``(x + shift) * factor``, as a new Standardize or as part of the one that gave x."""
    step, channels = x.step, x.step.shape[-1]
    mean, scale = np.zeros(channels), np.ones(channels)
    if isinstance(step.layer, layers.Standardize):
        step, mean, scale = step.parents[0], step.statistics["mean"], step.statistics["scale"]
    statistics = {"mean": mean - shift / scale, "scale": scale * factor}
    return x.at(step.then(layers.Standardize(), statistics=statistics))


OPERATORS: dict[str, Import] = dict.fromkeys(REARRANGEMENTS, _rearrange) | {
    "Add": _add,
    "AveragePool": windows.average_pool,
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "Conv": windows.convolution,
    "ConvTranspose": windows.transposed_convolution,
    "Div": _divide,
    "Dropout": _dropout,
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_mean,
    "GlobalMaxPool": windows.global_max_pool,
    "LeakyRelu": _pointwise(layers.LeakyReLU, alpha=0.01),
    "MatMul": _matmul,
    "MaxPool": windows.max_pool,
    "Mul": _multiply,
    "ReduceMax": _reduction(windows.global_max_pool),
    "ReduceMean": _reduction(_global_mean),
    "Relu": _pointwise(layers.ReLU),
    "Resize": windows.resize,
    "Sigmoid": _pointwise(layers.Sigmoid),
    "Softmax": _softmax,
    "Sub": _subtract,
    "Tanh": _pointwise(layers.Tanh),
    "Upsample": windows.resize,
}
