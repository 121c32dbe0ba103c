"""Everything about a network that never changes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._description import plain
from .._options import one_of, whole_number
from .._planner.program import Program, Tensor
from ..layers import Layer
from .trace import Trace

LOSSES = ("cross_entropy",)
MOST_WEIGHTS = 1 << 40


class Architecture:
    """Checked layers, with the shapes and the layout of weights that follow from the input's."""

    def __init__(self, layers: Iterable[Layer], input_shape: Any, loss: str, dtype: Any) -> None:
        self.layers = checked_layers(layers)
        sides = plain(input_shape)
        sides = sides if isinstance(sides, tuple) and sides else (sides,)
        self.input_shape = tuple(whole_number(side, "each side of input_shape") for side in sides)
        self.loss = one_of(loss, "loss", LOSSES)
        self.dtype = np.dtype(one_of(np.dtype(dtype).name, "dtype", ("float32", "float64")))

        trace = Trace(Program(self.dtype))
        x = Tensor(trace.program.rows(math.prod(self.input_shape)), self.input_shape)
        self.output_shape = trace.run(self.layers, x).shape
        self.outputs = math.prod(self.output_shape)
        self.weights, self.statistics, self.placed = trace.weights, trace.statistics, trace.placed
        if self.weights.size > MOST_WEIGHTS:
            raise MemoryError(f"These layers have {self.weights.size:,} weights; make them smaller.")
        self._check_outputs()

    def _check_outputs(self) -> None:
        if self.outputs != self.output_shape[-1]:
            raise ValueError(
                f'"cross_entropy" needs one output for each class, but the last layer gives '
                f"{self.output_shape}; end with Dense(classes)."
            )
        if self.outputs == 1:
            raise ValueError(
                '"cross_entropy" needs one output for each class, but the last layer gives one in '
                "all; for two classes, end with Dense(2)."
            )

    def summary(self) -> str:
        rows = [("", "Layer", "Output", "Parameters", "FLOPs"), ("", "input", str(self.input_shape), "", "")]
        for site in self.placed:
            counts = (f"{count:,}" if count else "" for count in (site.parameters, site.flops))
            rows.append((site.name, repr(site.layer), str(site.shape), *counts))
        flops = sum(site.flops for site in self.placed)
        rows.append(("", f"total ({self.dtype}, {self.loss})", "", f"{self.weights.size:,}", f"{flops:,}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        line = "{:<%d}  {:<%d}  {:<%d}  {:>%d}  {:>%d}" % tuple(widths)  # noqa: UP031
        return "\n".join(line.format(*row).rstrip() for row in rows)


def checked_layers(layers: Any) -> tuple[Layer, ...]:
    if not isinstance(layers, Iterable):
        raise TypeError(f"layers must be a list, such as [{layers!r}].")
    layers = tuple(layers)
    for number, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            mend = f"; call it, as in {layer.__name__}()" if isinstance(layer, type) else ""
            raise TypeError(f"Layer {number} is {layer!r}, which is not a fastnn layer{mend}.")
    if not layers:
        raise ValueError("layers is empty; give at least one, such as Dense(10).")
    return layers
