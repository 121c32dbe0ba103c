"""`fastnn.ops`, name for name, and `fit_logistic`, in plain NumPy: to read, test and time against.

It shares no code with the kernels, does not check its input, and is never a fallback.
"""

from ._activations import (
    gelu,
    gelu_backward,
    hardmax,
    leaky_relu,
    leaky_relu_backward,
    log_softmax,
    log_softmax_backward,
    relu,
    relu_backward,
    sigmoid,
    sigmoid_backward,
    softmax,
    softmax_backward,
    tanh,
    tanh_backward,
)
from ._convolution import conv2d, conv2d_backward, conv_transpose2d, conv_transpose2d_backward
from ._dense import dense, dense_backward, matmul
from ._logistic import fit_logistic, logistic_objective
from ._losses import binary_cross_entropy, cross_entropy, huber, mae, mse
from ._pooling import (
    avg_pool2d,
    avg_pool2d_backward,
    max_pool2d,
    max_pool2d_backward,
    upsample2d,
    upsample2d_backward,
)
from ._training import batch_norm, batch_norm_backward, dropout

__all__ = [
    "avg_pool2d",
    "avg_pool2d_backward",
    "batch_norm",
    "batch_norm_backward",
    "binary_cross_entropy",
    "conv2d",
    "conv2d_backward",
    "conv_transpose2d",
    "conv_transpose2d_backward",
    "cross_entropy",
    "dense",
    "dense_backward",
    "dropout",
    "fit_logistic",
    "gelu",
    "gelu_backward",
    "hardmax",
    "huber",
    "leaky_relu",
    "leaky_relu_backward",
    "log_softmax",
    "log_softmax_backward",
    "logistic_objective",
    "mae",
    "matmul",
    "max_pool2d",
    "max_pool2d_backward",
    "mse",
    "relu",
    "relu_backward",
    "sigmoid",
    "sigmoid_backward",
    "softmax",
    "softmax_backward",
    "tanh",
    "tanh_backward",
    "upsample2d",
    "upsample2d_backward",
]
