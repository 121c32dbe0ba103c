"""Each layer as ONNX operators. To export a new layer, add it to `_LAYERS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import helper

from .. import _limits as limits
from .. import layers
from .._arrays import Array
from .._model.editing import untied_arrays
from .._model.file import Path, write_whole
from .._model.model import Model
from .._model.trace import Placed
from .._planner.window import Axis, Window, pair
from .._version import __version__
from . import metadata
from .writer import Value, Writer

# The first set in which ceil_mode drops a window that starts past the image, and its file format.
OPSET, IR_VERSION = 22, 10


def save(model: Model, path: Path) -> None:
    architecture, arrays = model.architecture, untied_arrays(model)
    size = sum(array.size for array in arrays.values()) * architecture.dtype.itemsize
    if size > limits.FILE_BYTES.most:
        raise ValueError(
            f"The weights take {size:,} bytes, but an ONNX file holds only 2 GiB; use save instead."
        )
    writer, x = Writer(architecture.dtype), Value("x", architecture.input_shape)
    root = _Site(writer, arrays, {site.name: site for site in architecture.placed}, "")
    y = root.branch("", architecture.layers, x)
    if architecture.is_regression:
        target = replace(root, prefix="target.")
        y = target.by_channel("Add", target.by_channel("Div", y, "scale"), "mean")
    proto = helper.make_model(
        writer.graph(x, y, "y"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name=metadata.PRODUCER,
        producer_version=__version__,
    )
    helper.set_model_props(proto, metadata.entries(model))
    write_whole(proto.SerializeToString(), path)


@dataclass(frozen=True)
class _Site:
    """One layer's view of the export. Its constants are named as in ``net.parameters``."""

    writer: Writer
    arrays: dict[str, Array]
    placed: dict[str, Placed]
    prefix: str

    def branch(self, name: str, branch: Sequence[layers.Layer], x: Value) -> Value:
        for number, layer in enumerate(branch):
            own = f"{self.prefix}{name}{number}"
            if type(layer) not in _LAYERS:
                raise TypeError(f"{layer!r} (layer {own}) has no ONNX form; use save instead.")
            y = _LAYERS[type(layer)](replace(self, prefix=f"{own}."), layer, x)
            x = replace(y, shape=self.placed[own].shape)
        return x

    def constant(self, name: str, values: Any, dtype: Any = None) -> str:
        return self.writer.constant(self.prefix + name, values, dtype)

    def stored(self, *names: str) -> list[str]:
        """Those of these arrays that the layer has, with filters in ONNX's order of axes."""
        found = {name: self.arrays.get(self.prefix + name) for name in names}
        return [
            self.constant(name, np.moveaxis(array, (-1, -2), (0, 1)) if array.ndim > 2 else array)
            for name, array in found.items()
            if array is not None
        ]

    def by_channel(self, operator: str, x: Value, name: str) -> Value:
        shape = (-1, *[1] * (len(x.shape) - x.channel_axis))
        values = self.arrays[self.prefix + name].reshape(shape)
        return self.writer.node(operator, x, self.constant(name, values))

    def channels_first(self, operator: str, x: Value, *others: str, **attributes: Any) -> Value:
        return self.writer.node(operator, self.writer.laid_out(x, True), *others, **attributes)


type _Export = Callable[[_Site, Any, Value], Value]


def _pointwise(operator: str, **attributes: str) -> _Export:
    """A layer that is one operator, whose `attributes` are the layer's options of these names."""
    return lambda site, layer, x: site.writer.node(
        operator, x, **{key: getattr(layer, option) for key, option in attributes.items()}
    )


def _dense(site: _Site, _: layers.Dense, x: Value) -> Value:
    if len(x.shape) > 1:
        x = site.writer.node("Flatten", site.writer.laid_out(x, False))
    return site.writer.node("Gemm", x, *site.stored("weight", "bias"))


def _reshape(site: _Site, _: layers.Layer, x: Value) -> Value:
    shape = site.constant("shape", [0, *site.placed[site.prefix[:-1]].shape], np.int64)
    return site.writer.node("Reshape", site.writer.laid_out(x, False), shape)


def _geometry(window: Window, axes: Sequence[Axis]) -> dict[str, Any]:
    return {
        "kernel_shape": window.taps[-len(axes) :],
        "strides": window.stride[-len(axes) :],
        "dilations": window.dilation[-len(axes) :],
        "pads": [axis.before for axis in axes] + [axis.after for axis in axes],
    }


def _sliding(operator: str, **flags: str) -> _Export:
    """A convolution or a pool, whose `flags` are the layer's options of these names."""

    def export(site: _Site, layer: Any, x: Value) -> Value:
        window = layer._window()
        axes = window.over(*(1, *x.shape)[-3:-1])[-layer._dimensions :]
        attributes = {key: int(getattr(layer, option)) for key, option in flags.items()}
        return site.channels_first(
            operator, x, *site.stored("weight", "bias"), **_geometry(window, axes), **attributes
        )

    return export


def _transposed_convolution(site: _Site, layer: layers.ConvTranspose2d, x: Value) -> Value:
    window = layer._window()
    axes = window.before(x.shape[0], x.shape[1], pair(layer.output_padding, "output_padding", 0))
    uncovered = [
        max(0, a.before + a.size - (a.outputs - 1) * a.stride - (a.taps - 1) * a.dilation - 1)
        for a in axes
    ]
    attributes = _geometry(window, axes) | {"group": layer.groups, "output_padding": uncovered}
    return site.channels_first("ConvTranspose", x, *site.stored("weight", "bias"), **attributes)


def _global_mean(site: _Site, _: layers.GlobalAvgPool, x: Value) -> Value:
    axes = [axis for axis in range(1, len(x.shape) + 1) if axis != x.channel_axis]
    return site.writer.node("ReduceMean", x, site.constant("axes", axes, np.int64), keepdims=0)


def _upsample(site: _Site, layer: layers.Upsample2d, x: Value) -> Value:
    scales = site.constant("scales", [1, 1, *pair(layer.factor, "factor")], np.float32)
    return site.channels_first(
        "Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _batch_norm(site: _Site, layer: layers.BatchNorm, x: Value) -> Value:
    arrays = site.stored("weight", "bias", "mean", "variance")
    return site.channels_first(
        "BatchNormalization", x, *arrays, epsilon=layer.epsilon, momentum=1 - layer.momentum
    )


def _standardize(site: _Site, _: layers.Standardize, x: Value) -> Value:
    return site.by_channel("Mul", site.by_channel("Sub", x, "mean"), "scale")


def _dropout(site: _Site, layer: layers.Dropout, x: Value) -> Value:
    return site.writer.node("Dropout", x, site.constant("rate", layer.rate))


def _softmax(site: _Site, _: layers.Softmax, x: Value) -> Value:
    return site.writer.node("Softmax", x, axis=x.channel_axis)


def _residual(site: _Site, layer: layers.Residual, x: Value) -> Value:
    main, short = site.branch("", layer.layers, x), site.branch("shortcut.", layer.shortcut, x)
    return site.writer.node("Add", main, site.writer.laid_out(short, main.channels_first))


def _concat(site: _Site, layer: layers.Concat, x: Value) -> Value:
    first, *others = (site.branch(f"{i}.", branch, x) for i, branch in enumerate(layer.branches))
    others = [site.writer.laid_out(other, first.channels_first) for other in others]
    return site.writer.node("Concat", first, *others, axis=first.channel_axis)


_convolution = _sliding("Conv", group="groups")
_max_pool = _sliding("MaxPool", ceil_mode="ceil_mode")
_average_pool = _sliding("AveragePool", ceil_mode="ceil_mode", count_include_pad="count_padding")

_LAYERS: dict[type[layers.Layer], _Export] = {
    layers.AvgPool1d: _average_pool,
    layers.AvgPool2d: _average_pool,
    layers.BatchNorm: _batch_norm,
    layers.Concat: _concat,
    layers.Conv1d: _convolution,
    layers.Conv2d: _convolution,
    layers.ConvTranspose2d: _transposed_convolution,
    layers.Dense: _dense,
    layers.Dropout: _dropout,
    layers.Flatten: _reshape,
    layers.GaussianNoise: _pointwise("Identity"),
    layers.GELU: _pointwise("Gelu"),
    layers.GlobalAvgPool: _global_mean,
    layers.LeakyReLU: _pointwise("LeakyRelu", alpha="slope"),
    layers.MaxPool1d: _max_pool,
    layers.MaxPool2d: _max_pool,
    layers.ReLU: _pointwise("Relu"),
    layers.Reshape: _reshape,
    layers.Residual: _residual,
    layers.Sigmoid: _pointwise("Sigmoid"),
    layers.Softmax: _softmax,
    layers.Sparsity: _pointwise("Identity"),
    layers.Standardize: _standardize,
    layers.Tanh: _pointwise("Tanh"),
    layers.Upsample2d: _upsample,
}
