"""The promotion of types, and sliding windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]


def floats(*values: ArrayLike) -> list[Array]:
    arrays = [np.asarray(value) for value in values]
    dtype = np.result_type(*arrays, np.float32)
    return [array.astype(dtype, copy=False) for array in arrays]


def margins(padding: Any) -> Array:
    """Any padding but "same", as ((top, bottom), (left, right))."""
    padding = 0 if isinstance(padding, str) else padding
    per_axis = padding if hasattr(padding, "__len__") else (padding, padding)
    return np.array([np.broadcast_to(sides, 2) for sides in per_axis])


class Windows:
    """Where a sliding window's taps fall in images of one shape."""

    def __init__(
        self,
        shape: tuple[int, ...],
        kernel: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        ceil_mode: bool = False,
    ) -> None:
        self.shape, size = shape, np.array(shape[1:3])
        self.kernel, self.dilation = np.broadcast_to(kernel, 2), np.broadcast_to(dilation, 2)
        self.stride = self.kernel if stride is None else np.broadcast_to(stride, 2)
        span = (self.kernel - 1) * self.dilation + 1
        if isinstance(padding, str) and padding == "same":
            total = np.maximum(0, (size - 1) // self.stride * self.stride + span - size)
            padding = [(t // 2, t - t // 2) for t in total]
        self.before, after = margins(padding).T
        room = self.before + size + after - span
        self.outputs = room // self.stride + 1
        if ceil_mode:
            self.outputs = -(-room // self.stride) + 1
            self.outputs -= (self.outputs - 1) * self.stride >= self.before + size
        self.asked_after = after
        self.after = np.maximum(0, (self.outputs - 1) * self.stride + span - self.before - size)

    def taps(self) -> Iterator[tuple[slice, ...]]:
        """For each tap, the pixels of the padded images that it visits."""
        for tap in np.ndindex(*self.kernel):
            start = np.multiply(tap, self.dilation)
            stop = start + self.outputs * self.stride
            yield (slice(None), *map(slice, start, stop, self.stride, strict=True))

    def padded(self, x: Array, fill: Any) -> Array:
        sides = [(0, 0), *zip(self.before, self.after, strict=True), (0, 0)]
        return np.pad(x, sides, constant_values=fill)

    def gather(self, x: Array, fill: Any) -> Array:
        """(n, h, w, c) to (n, out_h, out_w, taps, c)."""
        padded = self.padded(x, fill)
        return np.stack([padded[pixels] for pixels in self.taps()], axis=3)

    def scatter(self, patches: Array) -> Array:
        """The transpose of `gather`: each value is added where it came from."""
        padded = self.padded(np.zeros(self.shape, patches.dtype), 0)
        for tap, pixels in enumerate(self.taps()):
            padded[pixels] += patches[:, :, :, tap]
        (top, left), (height, width) = self.before, self.shape[1:3]
        return padded[:, top : top + height, left : left + width]
