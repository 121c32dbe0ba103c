"""The layers that multiply by weights."""

import math
from dataclasses import KW_ONLY, dataclass

from .._description import plain
from .._options import one_of, whole_number
from .._planner import products
from .._planner.program import Shape, Tensor, Weight
from .._planner.window import Padding, Pair, Window
from ._base import Layer, Site, expect_images
from ._initializers import INITS, Init, Start, start_for


@dataclass(frozen=True, repr=False)
class _Product(Layer):
    _: KW_ONLY
    bias: bool = True
    init: Init = "auto"

    def __post_init__(self) -> None:
        self._settle(bias=bool(self.bias), init=one_of(self.init, "init", INITS))

    def _weights(
        self, site: Site, shape: Shape, outputs: int, fan_in: float, fan_out: float
    ) -> tuple[Weight, Weight | None]:
        start = start_for(self.init, site.before_rectifier, fan_in, fan_out)
        weight = site.weight("weight", shape, start)
        return weight, site.weight("bias", (outputs,), Start()) if self.bias else None


@dataclass(frozen=True, repr=False)
class Dense(_Product):
    """A fully connected layer. It flattens what it is given.

    Parameters
    ----------
    units : int
        The weight is ``(in, units)``.
    bias : bool
    init : {"auto", "fan_in", "fan_out", "glorot", "zeros"}
        "fan_in" and "fan_out" are He's normal, and "glorot" is uniform. "auto" is "fan_in" before a
        rectifier and "glorot" elsewhere. Biases start at 0.
    """

    units: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(units=whole_number(self.units, "units"))

    def _build(self, site: Site, x: Tensor) -> Tensor:
        weight, bias = self._weights(site, (x.size, self.units), self.units, x.size, self.units)
        site.flops = 2 * x.size * self.units
        return products.dense(site.program, x, self.units, weight, bias)


@dataclass(frozen=True, repr=False)
class Conv2d(_Product):
    """Convolution of ``(height, width, channels)`` images.

    Parameters
    ----------
    channels : int
        Of the output. The weight is ``(kh, kw, in/groups, channels)``.
    kernel_size, stride, dilation : int or (height, width)
    padding : int, (height, width), ((top, bottom), (left, right)), "same" or "valid"
    groups : int
        As many groups as channels make it depthwise.
    bias, init
        As for `Dense`.
    """

    channels: int
    kernel_size: Pair
    _: KW_ONLY
    stride: Pair = 1
    padding: Padding = 0
    dilation: Pair = 1
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._window()
        geometry = ("kernel_size", "stride", "padding", "dilation")
        self._settle(
            channels=whole_number(self.channels, "channels"),
            groups=whole_number(self.groups, "groups"),
            **{name: plain(getattr(self, name)) for name in geometry},
        )

    def _window(self) -> Window:
        return Window.parse(self.kernel_size, self.stride, self.padding, self.dilation)

    def _build(self, site: Site, x: Tensor) -> Tensor:
        expect_images(x)
        window, inputs = self._window(), x.shape[-1]
        if inputs % self.groups or self.channels % self.groups:
            raise ValueError(
                f"groups ({self.groups}) must divide both the {inputs} channels that it gets and "
                f"the {self.channels} that it gives."
            )
        shape = (*window.taps, inputs // self.groups, self.channels)
        fan_in, fan_out = math.prod(shape[:-1]), math.prod(window.taps) * self.channels / self.groups
        weight, bias = self._weights(site, shape, self.channels, fan_in, fan_out)
        y = products.convolution(site.program, x, window, self.channels, self.groups, weight, bias)
        site.flops = 2 * fan_in * y.size
        return y
