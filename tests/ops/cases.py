"""The table of kernels: for each, a strategy that draws the shapes and options of a call."""

from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st


@dataclass
class Call:
    shapes: list
    options: dict = field(default_factory=dict)

    def arrays(self, dtype, seed=0):
        rng = np.random.default_rng(seed)
        return [rng.standard_normal(shape).astype(dtype) for shape in self.shapes]


def pairs(element):
    return st.tuples(element, element)


rows = st.integers(1, 9) | st.integers(1, 130)
widths = st.integers(1, 35) | st.integers(1, 900)
channels = st.integers(1, 5) | st.integers(1, 70)


@st.composite
def matmul(draw):
    m, k, n = draw(widths), draw(widths), draw(widths)
    return Call([(m, k), (k, n)])


@st.composite
def dense(draw):
    n, inputs, outputs = draw(rows), draw(widths), draw(widths)
    return Call([(n, inputs), (inputs, outputs), (outputs,)])


@st.composite
def conv2d(draw):
    kernel, dilation = draw(pairs(st.integers(1, 5))), draw(pairs(st.integers(1, 3)))
    margin = st.integers(0, 3)
    padding = draw(st.sampled_from(["same", "valid"]) | margin | pairs(margin) | pairs(pairs(margin)))
    sides = [
        (0 if padding == "same" else (k - 1) * d) + draw(st.integers(1, 14))
        for k, d in zip(kernel, dilation, strict=True)
    ]
    groups, inputs, outputs = draw(
        st.tuples(st.just(1), channels, channels)
        | st.tuples(st.integers(2, 4), st.integers(1, 20), st.integers(1, 20))
        | st.tuples(channels, st.just(1), st.integers(1, 2))
    )
    shapes = [
        (draw(st.integers(1, 10)), *sides, groups * inputs),
        (*kernel, inputs, groups * outputs),
        (groups * outputs,),
    ]
    stride = draw(st.integers(1, 2) | pairs(st.integers(1, 4)))
    return Call(shapes, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups})


@st.composite
def max_pool2d(draw):
    kernel = draw(st.just((2, 2)) | pairs(st.integers(1, 4)))
    margins = st.tuples(*(pairs(st.integers(0, k - 1)) for k in kernel))
    options = {
        "kernel_size": kernel,
        "stride": draw(st.none() | pairs(st.integers(1, 4))),
        "padding": draw(st.sampled_from([0, "same"]) | margins),
        "ceil_mode": draw(st.booleans()),
    }
    sides = [k + draw(st.integers(0, 16)) for k in kernel]
    return Call([(draw(st.integers(1, 20)), *sides, draw(channels))], options)


@st.composite
def by_value(draw):
    return Call([tuple(draw(st.lists(channels, max_size=3)))])


@st.composite
def along_axis(draw):
    shape = draw(st.tuples(rows, widths) | st.lists(channels, min_size=1, max_size=3).map(tuple))
    return Call([shape], {"axis": draw(st.integers(-len(shape), len(shape) - 1))})


CASES = {
    "matmul": matmul(),
    "dense": dense(),
    "conv2d": conv2d(),
    "max_pool2d": max_pool2d(),
    "relu": by_value(),
    "log_softmax": along_axis(),
    "softmax": along_axis(),
    "hardmax": along_axis(),
}


def backward(module, name, grad, arrays, options):
    """The gradient of each of the forward call's arrays."""
    inputs = arrays[:2]  # a bias does not affect any gradient
    if name == "log_softmax":
        inputs = [module.log_softmax(*arrays, **options)]
    gradients = getattr(module, f"{name}_backward")(grad, *inputs, **options)
    return gradients if isinstance(gradients, tuple) else (gradients,)
