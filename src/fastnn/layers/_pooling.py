"""Pooling layers."""

from dataclasses import KW_ONLY, dataclass

from .._description import plain
from .._planner import pooling
from .._planner.program import Tensor
from .._planner.window import Padding, Pair, Window
from ._base import Kind, Layer, Site, expect_images


@dataclass(frozen=True, repr=False)
class MaxPool2d(Layer):
    """The maximum of each window of ``(height, width, channels)`` images.

    Parameters
    ----------
    kernel_size : int or (height, width)
    stride : int or (height, width), by default `kernel_size`
    padding : as for `Conv2d`, and below `kernel_size`
    ceil_mode : bool
        Keep a last window that starts inside the image but does not fit.
    """

    kernel_size: Pair
    _: KW_ONLY
    stride: Pair | None = None
    padding: Padding = 0
    ceil_mode: bool = False

    _kind = Kind.NEUTRAL

    def __post_init__(self) -> None:
        self._window()
        geometry = ("kernel_size", "stride", "padding", "ceil_mode")
        self._settle(**{name: plain(getattr(self, name)) for name in geometry})

    def _window(self) -> Window:
        stride = self.kernel_size if self.stride is None else self.stride
        return Window.parse(self.kernel_size, stride, self.padding, 1, self.ceil_mode)

    def _build(self, site: Site, x: Tensor) -> Tensor:
        expect_images(x)
        return pooling.max_pool(site.program, x, self._window())
