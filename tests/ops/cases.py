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
    padding = draw(
        st.sampled_from(["same", "valid"]) | margin | pairs(margin) | pairs(pairs(margin))
    )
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
    return Call(
        shapes, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    )


@st.composite
def conv_transpose2d(draw):
    call = draw(conv2d())
    (n, *_, outputs), weight, _ = call.shapes
    if call.options["padding"] != "same":
        limits = np.maximum(np.broadcast_to(call.options["stride"], 2), call.options["dilation"])
        call.options["output_padding"] = tuple(
            draw(st.integers(0, limit - 1)) for limit in limits.tolist()
        )
    sides = draw(pairs(st.integers(1 if isinstance(call.options["padding"], str) else 7, 9)))
    return Call([(n, *sides, weight[3]), weight, (outputs,)], call.options)


@st.composite
def avg_pool2d(draw):
    call = draw(max_pool2d())
    return Call(call.shapes, call.options | {"count_padding": draw(st.booleans())})


@st.composite
def upsample2d(draw):
    shape = draw(st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9), channels))
    return Call([shape], {"factor": draw(st.integers(1, 3) | pairs(st.integers(1, 4)))})


@st.composite
def batch_norm(draw):
    shape = (
        draw(st.integers(8, 40)),
        *draw(st.lists(st.integers(1, 12), max_size=2)),
        draw(channels | widths),
    )
    return Call([shape, shape[-1:], shape[-1:]])


@st.composite
def dropout(draw):
    counters = {name: draw(st.integers(0, 1 << 40)) for name in ("seed", "step", "stream")}
    return Call([(draw(rows), draw(widths))], {"rate": draw(st.floats(0, 0.95)), **counters})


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
    "conv_transpose2d": conv_transpose2d(),
    "avg_pool2d": avg_pool2d(),
    "upsample2d": upsample2d(),
    "batch_norm": batch_norm(),
    "dropout": dropout(),
    "relu": by_value(),
    "leaky_relu": by_value().map(lambda call: Call(call.shapes, {"slope": 0.3})),
    "gelu": by_value(),
    "sigmoid": by_value(),
    "tanh": by_value(),
    "log_softmax": along_axis(),
    "softmax": along_axis(),
    "hardmax": along_axis(),
}

LOSSES = {
    "cross_entropy": [{}, {"label_smoothing": 0.2}],
    "binary_cross_entropy": [{}, {"label_smoothing": 0.2}],
    "mse": [{}],
    "mae": [{}],
    "huber": [{}, {"delta": 3.0}],
}


def targets_for(loss, rng, shape, soft):
    if loss != "cross_entropy":
        return rng.random(shape) if soft else rng.integers(2, size=shape).astype(float)
    return (
        rng.dirichlet(np.ones(shape[1]), shape[0])
        if soft
        else rng.integers(shape[1], size=shape[0])
    )


def backward(module, name, grad, arrays, options):
    """The gradient of each of the forward call's arrays."""
    inputs = arrays[:2]  # a bias does not affect any gradient
    if name in ("log_softmax", "softmax", "sigmoid", "tanh"):
        inputs = [getattr(module, name)(*arrays, **options)]
    gradients = getattr(module, f"{name}_backward")(grad, *inputs, **options)
    return gradients if isinstance(gradients, tuple) else (gradients,)
