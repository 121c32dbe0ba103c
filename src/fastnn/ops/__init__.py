"""The kernels, one call each: arrays in, new arrays out.

Images are channels-last, ``(n, h, w, c)``. Convolution weights are ``(kh, kw, in/groups, out)`` and
dense weights ``(in, out)``. float32 and float64 are kept; other and mixed types promote as
``np.result_type(..., np.float32)``. `fastnn.reference` has the same functions in plain NumPy.
"""

from ._activations import (
    cross_entropy,
    hardmax,
    log_softmax,
    log_softmax_backward,
    relu,
    relu_backward,
    softmax,
)
from ._dense import dense, dense_backward, matmul
from ._images import conv2d, conv2d_backward, max_pool2d, max_pool2d_backward

__all__ = [
    "conv2d",
    "conv2d_backward",
    "cross_entropy",
    "dense",
    "dense_backward",
    "hardmax",
    "log_softmax",
    "log_softmax_backward",
    "matmul",
    "max_pool2d",
    "max_pool2d_backward",
    "relu",
    "relu_backward",
    "softmax",
]
