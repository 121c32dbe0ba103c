"""The geometry of a window that slides over an image."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._options import whole_number

type Pair = int | Sequence[int]
type Padding = int | Literal["same", "valid"] | Sequence[int] | Sequence[Sequence[int]]
type Margins = tuple[tuple[int, int], tuple[int, int]]


class Axis(NamedTuple):
    """A window along one axis of a particular image; see `window_axis` in kernel.h."""

    size: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int


class Window(NamedTuple):
    """Checked options, each for (height, width)."""

    taps: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    padding: Margins | Literal["same"]
    ceil_mode: bool = False

    @staticmethod
    def parse(
        kernel_size: Pair,
        stride: Pair,
        padding: Padding,
        dilation: Pair = 1,
        ceil_mode: bool = False,
    ) -> Window:
        options = kernel_size, stride, padding, dilation, ceil_mode
        return (_parsed if _CACHEABLE.issuperset(map(type, options)) else _parsed.__wrapped__)(
            *options
        )

    def over(self, height: int, width: int) -> tuple[Axis, Axis]:
        axes = self._along(0, height), self._along(1, width)
        if min(axes[0].outputs, axes[1].outputs, height, width) < 1:
            spans = tuple(
                (axis.taps - 1) * d + 1 for axis, d in zip(axes, self.dilation, strict=True)
            )
            padded = tuple(axis.before + axis.size + axis.after for axis in axes)
            raise ValueError(
                f"the window spans {spans}, but the image is {(height, width)}, or {padded} with "
                "padding; use a smaller kernel, more padding or a larger image."
            )
        return axes

    def before(self, height: int, width: int, extra: tuple[int, int]) -> tuple[Axis, Axis]:
        """Over the image that gives a result of this size, with `extra` pixels that it ignores."""
        axes = []
        for axis, outputs in enumerate((height, width)):
            taps, stride, dilation = self.taps[axis], self.stride[axis], self.dilation[axis]
            if extra[axis] >= max(stride, dilation) or (extra[axis] and self.padding == "same"):
                raise ValueError(
                    "output_padding must be below the stride or the dilation, and 0 with "
                    f'padding="same", but got {extra}.'
                )
            covered = (outputs - 1) * stride + (taps - 1) * dilation + 1
            if self.padding == "same":
                size = outputs * stride
                before = max(0, covered - size) // 2
            else:
                before, size = (
                    self.padding[axis][0],
                    covered - sum(self.padding[axis]) + extra[axis],
                )
            if size < 1:
                raise ValueError(f"padding {self.padding} leaves nothing of the result; use less.")
            steps = (stride if outputs > 1 else 1, dilation if taps > 1 else 1)
            axes.append(Axis(size, outputs, taps, *steps, before, max(0, covered - before - size)))
        return axes[0], axes[1]

    def _along(self, axis: int, size: int) -> Axis:
        taps, stride, dilation = self.taps[axis], self.stride[axis], self.dilation[axis]
        span = (taps - 1) * dilation + 1
        if self.padding == "same":
            total = max(0, (size - 1) // stride * stride + span - size)
            before, after = total // 2, total - total // 2
        else:
            before, after = self.padding[axis]
        outputs = (before + size + after - span + (stride - 1) * self.ceil_mode) // stride + 1
        if self.ceil_mode and (outputs - 1) * stride >= before + size:
            outputs -= 1  # that window would start past the image
        # A step that is never taken may be of any size; keep it within the kernels' integers.
        stride = stride if outputs > 1 else min(stride, span)
        return Axis(size, outputs, taps, stride, dilation if taps > 1 else 1, before, after)


_CACHEABLE = frozenset({int, bool, str})
_LONGEST_REACH = 1 << 48  # so that the kernels' sums of positions cannot overflow


@functools.lru_cache(256, typed=True)
def _parsed(kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any) -> Window:
    pairs = pair(kernel_size, "kernel_size"), pair(stride, "stride"), pair(dilation, "dilation")
    window = Window(*pairs, _margins(padding), bool(ceil_mode))
    reaches = [(taps - 1) * d for taps, d in zip(window.taps, window.dilation, strict=True)]
    if window.padding != "same":
        reaches += map(max, window.padding)
    if max(reaches) > _LONGEST_REACH:
        raise ValueError(
            f"kernel_size={kernel_size}, dilation={dilation} and padding={padding!r} reach over "
            "2**48 pixels; use smaller ones."
        )
    return window


def window_options(height: Axis, width: Axis) -> dict[str, Any]:
    return {"height": height._asdict(), "width": width._asdict()}


def pair(value: Any, name: str, least: int = 1) -> tuple[int, int]:
    first, second = _twice(value, name)
    return whole_number(first, name, least), whole_number(second, name, least)


def _twice(value: Any, name: str) -> tuple[Any, Any]:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or a pair, but got {value!r}.")
    return value[0], value[1]


def _margins(padding: Padding) -> Margins | Literal["same"]:
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(
                'padding must be "same", "valid", a number, (height, width) or '
                f"((top, bottom), (left, right)), but got {padding!r}."
            )
        return "same" if padding == "same" else ((0, 0), (0, 0))
    height, width = _twice(padding, "padding")
    return pair(height, "padding", 0), pair(width, "padding", 0)
