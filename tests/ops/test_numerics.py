"""Values at which kernels of this kind have been known to go wrong."""

import math

import numpy as np
import pytest

import fastnn as nn
from fastnn import ops, reference

from ..checks import assert_close, assert_same_bits_at_any_thread_count

both = pytest.mark.parametrize("module", [ops, reference], ids=["ops", "reference"])


@pytest.mark.parametrize("size", [2, 3])
def test_nan_comes_out_of_a_pool_from_every_position_and_lane(size, dtype, rng):
    for channels in range(1, 34):
        count = size * size * channels
        x = rng.standard_normal((count, count)).astype(dtype)
        np.fill_diagonal(x, np.nan)
        x = x.reshape(count, size, size, channels)
        y = ops.max_pool2d(x, size)
        np.testing.assert_array_equal(y[:, 0, 0], x.max(axis=(1, 2)))
        assert (ops.max_pool2d_backward(np.ones_like(y), x, size)[np.isnan(x)] == 1).all()


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "gelu", "sigmoid", "tanh"])
def test_nan_comes_out_of_an_activation_from_every_lane(name, dtype):
    for count in range(1, 34):
        x = np.where(np.eye(count), np.nan, -1).astype(dtype)
        np.testing.assert_array_equal(np.isnan(getattr(ops, name)(x)), np.eye(count, dtype=bool))


@pytest.mark.parametrize("tail", [[nn.ReLU()], [nn.ReLU(), nn.MaxPool2d(2)], [nn.MaxPool2d(2)]])
def test_nan_comes_out_of_fused_steps(tail, dtype):
    """A finite input overflows to inf - inf in one pixel, so that only the kernels can carry it."""
    x = np.zeros((4, 2, 2, 1), dtype)
    x.reshape(4, 4)[np.arange(4), np.arange(4)] = np.finfo(dtype).max
    for channels in range(1, 34):
        net = nn.Network(
            [nn.Conv2d(2, 1), nn.Conv2d(channels, 1), *tail], (2, 2, 1), "mse", dtype=dtype
        )
        second = np.array([[1.0], [-1.0]]) * np.ones((1, 1, 2, channels))
        net.set_parameters({"0.weight": np.full((1, 1, 1, 2), 4), "1.weight": second})
        assert (np.isnan(net(x)).sum(axis=(1, 2)) == 1).all()


@pytest.mark.parametrize(
    "tail",
    [
        [nn.ReLU()],
        [nn.BatchNorm(), nn.ReLU()],
        [nn.Residual([nn.ReLU()]), nn.ReLU()],
        [nn.ReLU(), nn.Dense(70), nn.ReLU()],
    ],
)
def test_nan_comes_out_of_a_relu_after_a_dense_layer(tail, dtype):
    x = np.array([[1], [np.finfo(dtype).max], [1]], dtype)
    for units in range(1, 34):
        net = nn.Network([nn.Dense(2), nn.Dense(units), *tail], 1, "mse", dtype=dtype)
        net.set_parameters({"0.weight": [[4, 4]], "1.weight": [[1] * units, [-1] * units]})
        assert (np.isnan(net(x)).T == [False, True, False]).all()


@both
@pytest.mark.parametrize("value", [-np.inf, 3.0])
@pytest.mark.parametrize("padding", [0, 1])
def test_only_the_first_of_equal_maxima_gets_the_gradient(module, value, padding, dtype):
    x = np.full((1, 2, 2, 19), value, dtype)
    options = {"kernel_size": 2 + 2 * padding, "padding": padding}
    y = module.max_pool2d(x, **options)
    assert (y == value).all()
    dx = module.max_pool2d_backward(np.ones_like(y), x, **options)
    np.testing.assert_array_equal(dx[0].reshape(4, 19).T, [[1, 0, 0, 0]] * 19)


def test_a_fused_pool_gives_ties_to_the_first():
    """Every result is the bias, so the weight's gradient shows which pixel won."""
    net = nn.Network([nn.Conv2d(9, 1, init="zeros"), nn.MaxPool2d(2)], (8, 8, 1), "mae")
    x = np.tile([[1.0, 2.0], [3.0, 4.0]], (1, 4, 4))
    assert_close(net.gradients(x, -np.ones((1, 4, 4, 9)))["0.weight"], np.full((1, 1, 1, 9), 1 / 9))


@both
@pytest.mark.parametrize("padded_to", [2, 100])
@pytest.mark.parametrize(("logits", "expected"), [([1e8, 1e8], math.log(2)), ([0, -np.inf], 0)])
def test_extreme_logits(module, padded_to, logits, expected):
    row = np.pad(np.float32(logits), (0, padded_to - 2), constant_values=-np.inf)
    loss, gradient = module.cross_entropy(row[None], [0])
    assert loss == pytest.approx(expected)
    assert np.isfinite(gradient).all()


@both
@pytest.mark.parametrize("padded_to", [2, 100])
def test_log_softmax_keeps_tiny_terms(module, padded_to):
    row = np.pad(np.float32([0, -20]), (0, padded_to - 2), constant_values=-np.inf)
    assert module.log_softmax(row)[0] == pytest.approx(-2.0611536e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "hardmax"])
@pytest.mark.parametrize("length", [3, 100])
def test_a_nan_spoils_its_own_row_alone(name, length, dtype, rng):
    x = rng.standard_normal((length + 1, length)).astype(dtype)
    np.fill_diagonal(x, np.nan)
    y = getattr(ops, name)(x)
    assert np.isnan(y[:-1]).all()
    assert np.isfinite(y[-1]).all()


@both
def test_hardmax_picks_the_first_maximum(module):
    for length in (4, 100):
        np.testing.assert_array_equal(
            module.hardmax(np.arange(length).clip(0, 2)), np.arange(length) == 2
        )


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "gelu"])
def test_smooth_functions_are_accurate_to_their_own_size(name, dtype):
    magnitudes = np.geomspace(1e-30, 8, 20_000)
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    expected = getattr(reference, name)(x.astype(np.float64))
    # Far out, rounding x²/2 alone costs GELU that many units in the last place.
    allowed = (6 + x * x * (name == "gelu")) * np.finfo(dtype).eps * np.abs(expected)
    assert (np.abs(getattr(ops, name)(x) - expected) <= allowed).all()


@pytest.mark.parametrize(
    ("name", "limits"), [("sigmoid", [0, 1]), ("tanh", [-1, 1]), ("gelu", [0, np.inf])]
)
def test_smooth_functions_at_infinity(name, limits, dtype):
    np.testing.assert_array_equal(getattr(ops, name)(np.array([-np.inf, np.inf], dtype)), limits)


@both
@pytest.mark.parametrize(("taps", "stride", "expected"), [(3, 2, [6, 7]), (2, 1, [3, 5, 7, 4])])
def test_same_padding_goes_last(module, taps, stride, expected):
    x = np.reshape([1, 2, 3, 4], (1, 1, 4, 1))
    y = module.conv2d(x, np.ones((1, taps, 1, 1)), stride=stride, padding="same")
    assert y.ravel().tolist() == expected


@both
def test_ceil_mode_starts_no_window_past_the_image(module, rng):
    x = rng.standard_normal((1, 6, 7, 1))
    np.testing.assert_array_equal(module.max_pool2d(x, 1, stride=2, ceil_mode=True), x[:, ::2, ::2])


def check_convolution(x, weight, grad):
    doubles = [array.astype(np.float64) for array in (grad, x, weight)]
    with np.errstate(invalid="ignore"):
        expected = (
            reference.conv2d(*doubles[1:], padding=1),
            *reference.conv2d_backward(*doubles, padding=1),
        )
    actual = ops.conv2d(x, weight, padding=1), *ops.conv2d_backward(grad, x, weight, padding=1)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, 2e-5)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    ("height", "width", "inputs", "outputs"),
    [
        (3, 4, 512, 100),
        (8, 8, 512, 512),
        (17, 11, 20, 257),
        *((side, 20 - side, 37, 75) for side in range(3, 18)),
    ],
)
def test_fast_convolution_is_accurate(height, width, inputs, outputs, offset, rng):
    x, grad = (rng.standard_normal((17, height, width, c), np.float32) for c in (inputs, outputs))
    check_convolution(
        x + np.float32(offset), rng.standard_normal((3, 3, inputs, outputs), np.float32), grad
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("spoiled", [0, 1])
def test_fast_convolution_is_not_finite_exactly_where_direct_convolution_is(value, spoiled, rng):
    x, grad = arrays = rng.standard_normal((2, 16, 11, 12, 35), np.float32)
    for image, place in enumerate([(0, 0, 0), (3, 4, 17), (10, 11, 34), (5, 5, 8)]):
        arrays[spoiled, image][place] = value
    check_convolution(x, rng.standard_normal((3, 3, 35, 35), np.float32), grad)


def test_sums_of_ten_million_terms_do_not_drift():
    terms = np.full((10**7, 1), 0.1, np.float32)
    ones, image = np.ones_like(terms), (1, 2500, 4000, 1)
    sums = [
        *ops.dense_backward(terms, ones, ones[:1])[1:],
        *ops.conv2d_backward(terms.reshape(image), ones.reshape(image), ones[:1, :, None, None])[
            1:
        ],
        *ops.conv2d_backward(
            terms[..., None, None], ones[..., None, None], ones[:1, :, None, None]
        )[1:],
        1e7 * ops.avg_pool2d(terms.reshape(1, 1, -1, 1), (1, 10**7)),
        1e7 * ops.mae(terms, 0 * ones)[0],
        1e6 / math.log(2) * ops.cross_entropy(np.zeros((10**7, 2), np.float32), ones[:, 0])[0],
        0.1 / ops.softmax(terms[:, 0])[0],
    ]
    np.testing.assert_allclose([np.ravel(total)[0] for total in sums], 1e6, rtol=1e-5)


def test_batch_norm_keeps_its_digits_under_an_offset(rng):
    x = np.stack([np.full(1000, 1e8), 1e4 + rng.standard_normal(1000)], axis=1).astype(np.float32)
    y = ops.batch_norm(x, np.ones(2, np.float32), np.zeros(2, np.float32))
    assert not y[:, 0].any()
    assert_close(y, reference.batch_norm(x.astype(np.float64), [1, 1], [0, 0]))


def test_dropout_is_fair_and_independent():
    def kept(**counters):
        return ops.dropout(np.ones((500, 400)), 0.3, **counters) > 0

    mask = kept()
    assert mask.mean() == pytest.approx(0.7, abs=0.005)
    for other in (
        kept(seed=1),
        kept(step=1),
        kept(stream=1),
        np.roll(mask, 1, 0),
        np.roll(mask, 1, 1),
    ):
        assert abs(np.corrcoef(mask.ravel(), other.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(("spread", "outlier"), [(3e18, 0), (1, 3000)])
def test_batch_norm_of_huge_values_and_outliers(spread, outlier, rng):
    x = (spread * rng.standard_normal((4096, 4))).astype(np.float32)
    x[2048] = outlier
    assert_close(
        ops.batch_norm(x, np.ones(4, "f4"), np.zeros(4, "f4")),
        reference.batch_norm(x, np.ones(4), 0),
        2e-6,
    )


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 2), (3, 1), (3, 4), (5, 7)])
def test_an_infinity_keeps_its_sign_in_narrow_convolutions(inputs, outputs, dtype, rng):
    x, weight = rng.random((2, 9, 11, inputs), dtype), -rng.random((3, 3, inputs, outputs), dtype)
    x[0, 4, 5], x[1, 2, 7] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):  # OpenBLAS's AVX-512 kernels raise it in unused lanes
        expected = reference.conv2d(x, weight)
    np.testing.assert_allclose(ops.conv2d(x, weight), expected, rtol=1e-5)


@pytest.mark.parametrize("channels", [1, 3, 20])
def test_transposed_convolution_of_long_lines(channels, dtype, rng):
    x, weight = rng.random((2, 3, 301, 40), dtype), rng.random((3, 5, channels, 40), dtype)
    expected = reference.conv_transpose2d(x.astype(float), weight.astype(float), stride=2)
    assert_close(ops.conv_transpose2d(x, weight, stride=2), expected)


@pytest.mark.parametrize("inputs", [2, 4])
def test_same_bits_when_threads_get_few_pixels(inputs, dtype, rng):
    x, weight = rng.random((1, 8, 7, 400), dtype), rng.random((5, 5, inputs, 400), dtype)
    assert_same_bits_at_any_thread_count(lambda: ops.conv_transpose2d(x, weight, groups=2))
