import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnn import ops, reference

from ..checks import assert_close, assert_same_bits_at_any_thread_count, slope
from .cases import CASES, LOSSES, Call, backward, rows, targets_for, widths

DIFFERENTIABLE = [name for name in CASES if hasattr(ops, f"{name}_backward")]
dtypes = st.sampled_from([np.float32, np.float64])


def doubles(arrays):
    return [array.astype(np.float64) for array in arrays]


def check_forward(name, call, dtype):
    arrays = call.arrays(dtype)
    actual = getattr(ops, name)(*arrays, **call.options)
    assert actual.dtype == dtype
    assert_close(actual, getattr(reference, name)(*doubles(arrays), **call.options), least_scale=1)
    assert_same_bits_at_any_thread_count(lambda: getattr(ops, name)(*arrays, **call.options))


def check_backward(name, call, dtype):
    arrays = call.arrays(dtype)
    (grad,) = Call([getattr(ops, name)(*arrays, **call.options).shape]).arrays(dtype, seed=1)
    expected = backward(reference, name, grad.astype(np.float64), doubles(arrays), call.options)
    for actual, wanted in zip(
        backward(ops, name, grad, arrays, call.options), expected, strict=True
    ):
        assert actual.dtype == dtype
        assert_close(actual, wanted, least_scale=1)
    assert_same_bits_at_any_thread_count(lambda: backward(ops, name, grad, arrays, call.options))


def test_the_reference_mirrors_every_operation():
    for name in ops.__all__:
        ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (ops, reference))
        assert [(p.name, p.kind, p.default) for p in ours.values()] == [
            (p.name, p.kind, p.default) for p in theirs.values()
        ]
    assert {name.removesuffix("_backward") for name in ops.__all__} == {*CASES, *LOSSES}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data(), dtype=dtypes)
def test_forward(name, data, dtype):
    check_forward(name, data.draw(CASES[name]), dtype)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@given(data=st.data(), dtype=dtypes)
def test_backward(name, data, dtype):
    check_backward(name, data.draw(CASES[name]), dtype)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("dense", Call([(3100, 70), (70, 300), (300,)])),
        ("dense", Call([(3, 40_000), (40_000, 33), (33,)])),
        ("dense", Call([(20_000, 40), (40, 1), (1,)])),
        ("dense", Call([(1, 700), (700, 5000), (5000,)])),
        ("conv2d", Call([(1, 150, 140, 3), (3, 3, 3, 8), (8,)], {"padding": 1})),
        ("conv2d", Call([(2, 100, 90, 24), (3, 3, 1, 24), (24,)], {"padding": 1, "groups": 24})),
        ("conv2d", Call([(40, 5, 5, 130), (3, 3, 130, 150), (150,)], {"padding": "same"})),
        ("conv2d", Call([(3, 1, 9000, 20), (1, 7, 20, 2), (2,)], {"stride": 2})),
        ("conv2d", Call([(700, 6, 6, 4), (3, 3, 4, 6), (6,)])),
        ("max_pool2d", Call([(1, 200, 210, 17)], {"kernel_size": 3, "stride": 2, "padding": 1})),
        ("log_softmax", Call([(3, 70_000)])),
        ("log_softmax", Call([(30_000, 3)])),
        ("batch_norm", Call([(3, 90, 90, 5), (5,), (5,)])),
        ("batch_norm", Call([(20, 4500), (4500,), (4500,)])),
        ("avg_pool2d", Call([(2, 3, 2000, 9)], {"kernel_size": (3, 2000)})),
        ("relu", Call([(300_001,)])),
    ],
)
def test_shapes_that_span_many_blocks(name, call, dtype):
    check_forward(name, call, dtype)
    check_backward(name, call, dtype)


LAYOUTS = {
    "rows": lambda a: a,
    "columns": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "spaced": lambda a: a.repeat(2, axis=1)[:, ::2],
    "sliced": lambda a: np.pad(a, 70)[70:-70, 70:-70],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
}


@settings(max_examples=3 * settings().max_examples)
@given(CASES["matmul"], dtypes, st.sampled_from(list(LAYOUTS)), st.sampled_from(list(LAYOUTS)))
def test_matmul_with_any_strides(call, dtype, a_layout, b_layout):
    a, b = call.arrays(dtype)
    a, b = LAYOUTS[a_layout](a), LAYOUTS[b_layout](b)
    assert_close(ops.matmul(a, b), reference.matmul(*doubles([a, b])), least_scale=1)
    assert_same_bits_at_any_thread_count(lambda: ops.matmul(a, b))


each_loss = pytest.mark.parametrize(
    ("name", "options"), [(name, o) for name in LOSSES for o in LOSSES[name]]
)


@each_loss
@given(n=rows, outputs=widths | st.just(5000), dtype=dtypes, soft=st.booleans())
def test_losses(name, options, n, outputs, dtype, soft):
    rng = np.random.default_rng(0)
    x, targets = (
        5 * rng.standard_normal((n, outputs), dtype),
        targets_for(name, rng, (n, outputs), soft),
    )
    targets = targets.astype(dtype) if targets.ndim == 2 else targets
    loss, gradient = getattr(ops, name)(x, targets, **options)
    wanted_loss, wanted_gradient = getattr(reference, name)(
        x.astype(np.float64), targets, **options
    )
    assert gradient.dtype == dtype
    assert_close(dtype(loss), wanted_loss)
    assert_close(gradient, wanted_gradient, least_scale=1 / x.size)
    assert_same_bits_at_any_thread_count(lambda: getattr(ops, name)(x, targets, **options))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@settings(max_examples=25)
@given(data=st.data())
def test_reference_gradients_match_finite_differences(name, data):
    call = data.draw(CASES[name])
    forward, arrays = getattr(reference, name), call.arrays(np.float64)
    (grad,) = Call([forward(*arrays, **call.options).shape]).arrays(np.float64, seed=1)
    gradients = backward(reference, name, grad, arrays, call.options)
    for i, direction in enumerate(call.arrays(np.float64, seed=2)):

        def objective(array, i=i):
            return np.sum(grad * forward(*arrays[:i], array, *arrays[i + 1 :], **call.options))

        measured = slope(objective, arrays[i], direction, step=1e-7)
        assert np.sum(gradients[i] * direction) == pytest.approx(measured, rel=1e-5, abs=1e-5)


@each_loss
@pytest.mark.parametrize("soft", [False, True])
def test_reference_losses_match_finite_differences(name, options, soft, rng):
    (x, direction), targets = (
        3 * rng.standard_normal((2, 9, 5)),
        targets_for(name, rng, (9, 5), soft),
    )
    loss = getattr(reference, name)
    measured = slope(lambda x: loss(x, targets, **options)[0], x, direction)
    assert np.sum(loss(x, targets, **options)[1] * direction) == pytest.approx(measured)
