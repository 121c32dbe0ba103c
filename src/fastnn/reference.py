"""`fastnn.ops`, name for name, in plain NumPy: to read, to test against and to time against.

It shares no code with the kernels, does not check its input, and is never a fallback.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = _floats(a, b)
    return np.asarray(a @ b)


def dense(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    x, weight, bias = _floats(x, weight, False if bias is None else bias)
    return np.asarray(x @ weight + bias)


def dense_backward(grad: ArrayLike, x: ArrayLike, weight: ArrayLike) -> tuple[Array, Array, Array]:
    grad, x, weight = _floats(grad, x, weight)
    return grad @ weight.T, x.T @ grad, grad.sum(axis=0)


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    x, weight, bias = _floats(x, weight, False if bias is None else bias)
    patches = _Windows(x.shape, weight.shape[:2], stride, padding, dilation).gather(x, 0)
    y = _patch_matrices(patches, groups) @ _filter_matrices(weight, groups)
    return np.asarray(y.swapaxes(0, 1).reshape(*patches.shape[:3], weight.shape[3]) + bias)


def conv2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    grad, x, weight = _floats(grad, x, weight)
    windows = _Windows(x.shape, weight.shape[:2], stride, padding, dilation)
    patches = windows.gather(x, 0)
    dy = _filter_matrices(grad, groups)  # (groups, pixels, out/groups)
    dweight = _patch_matrices(patches, groups).swapaxes(1, 2) @ dy
    dpatches = dy @ _filter_matrices(weight, groups).swapaxes(1, 2)
    dpatches = np.moveaxis(dpatches.reshape(groups, *patches.shape[:4], weight.shape[2]), 0, 4)
    dx = windows.scatter(dpatches.reshape(patches.shape))
    return dx, dweight.swapaxes(0, 1).reshape(weight.shape), grad.sum(axis=(0, 1, 2))


def max_pool2d(
    x: ArrayLike, kernel_size: Any, *, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
) -> Array:
    (x,) = _floats(x)
    windows = _Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    return np.asarray(windows.gather(x, -np.inf).max(axis=3))


def max_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
) -> Array:
    grad, x = _floats(grad, x)
    windows = _Windows(x.shape, kernel_size, stride, padding, 1, ceil_mode)
    patches = windows.gather(x, -np.inf)
    inside = windows.gather(np.ones((1, *x.shape[1:3], 1), bool), False)
    best = inside & ((patches == patches.max(axis=3, keepdims=True)) | np.isnan(patches))
    first = best.argmax(axis=3, keepdims=True) == np.arange(patches.shape[3])[:, None]
    return windows.scatter(np.where(first, grad[:, :, :, None], 0))


def relu(x: ArrayLike) -> Array:
    return np.asarray(np.maximum(*_floats(x), 0))


def relu_backward(grad: ArrayLike, x: ArrayLike) -> Array:
    grad, x = _floats(grad, x)
    return np.where(x <= 0, 0, grad)


def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = _floats(x)
    shifted = x - x.max(axis, keepdims=True)
    # The maximum's term is exactly 1; log1p of the others keeps their digits.
    others = (np.exp(shifted) - hardmax(x, axis)).sum(axis, keepdims=True)
    return np.asarray(shifted - np.log1p(others))


def log_softmax_backward(grad: ArrayLike, output: ArrayLike, axis: int = -1) -> Array:
    grad, output = _floats(grad, output)
    return np.asarray(grad - np.exp(output) * grad.sum(axis, keepdims=True))


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = _floats(x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(terms / terms.sum(axis, keepdims=True))


def hardmax(x: ArrayLike, axis: int = -1) -> Array:
    (x,) = _floats(x)
    y = np.zeros_like(x)
    np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return np.where(np.isnan(x).any(axis, keepdims=True), np.nan, y)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> tuple[float, Array]:
    log_p = log_softmax(logits)
    one_hot = np.asarray(labels)[:, None] == np.arange(log_p.shape[1])
    return -float(log_p[one_hot].mean(dtype=np.float64)), (np.exp(log_p) - one_hot) / len(log_p)


def _floats(*values: ArrayLike) -> list[Array]:
    arrays = [np.asarray(value) for value in values]
    dtype = np.result_type(*arrays, np.float32)
    return [array.astype(dtype, copy=False) for array in arrays]


def _patch_matrices(patches: Array, groups: int) -> Array:
    """(n, h, w, taps, in) to (groups, pixels, taps × in/groups)."""
    n, h, w, taps, channels = patches.shape
    split = patches.reshape(n * h * w, taps, groups, channels // groups)
    return np.moveaxis(split, 2, 0).reshape(groups, n * h * w, taps * channels // groups)


def _filter_matrices(weight: Array, groups: int) -> Array:
    """(a, b, c, out) to (groups, a × b × c, out/groups)."""
    return weight.reshape(-1, groups, weight.shape[3] // groups).swapaxes(0, 1)


class _Windows:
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
        if isinstance(padding, str):
            total = np.maximum(0, (size - 1) // self.stride * self.stride + span - size)
            padding = [(t // 2, t - t // 2) for t in total] if padding == "same" else 0
        per_axis = padding if hasattr(padding, "__len__") else (padding, padding)
        self.before, after = np.array([np.broadcast_to(sides, 2) for sides in per_axis]).T
        room = self.before + size + after - span
        self.outputs = room // self.stride + 1
        if ceil_mode:
            self.outputs = -(-room // self.stride) + 1
            self.outputs -= (self.outputs - 1) * self.stride >= self.before + size
        self.after = np.maximum(0, (self.outputs - 1) * self.stride + span - self.before - size)

    def taps(self) -> Iterator[tuple[slice, ...]]:
        """For each tap, the pixels of the padded images that it visits."""
        for tap in np.ndindex(*self.kernel):
            start = np.multiply(tap, self.dilation)
            yield (slice(None), *map(slice, start, start + self.outputs * self.stride, self.stride))

    def padded(self, x: Array, fill: Any) -> Array:
        margins = [(0, 0), *zip(self.before, self.after, strict=True), (0, 0)]
        return np.pad(x, margins, constant_values=fill)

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
