import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnn import ops, reference

from ..checks import DISGUISES, as_tuple, at_a_page_edge
from .cases import CASES, Call, backward


@pytest.mark.parametrize("disguise", DISGUISES)
def test_any_form_of_array_gives_the_same_result(disguise, tmp_path, rng):
    x, weight = (rng.integers(2, size=shape).astype(np.float64) for shape in [(9, 20), (20, 7)])
    given = DISGUISES[disguise](x, tmp_path)
    np.testing.assert_array_equal(ops.dense(given, weight), x @ weight)
    np.testing.assert_allclose(ops.softmax(given), reference.softmax(x), rtol=1e-6)
    np.testing.assert_array_equal(given, x)


@pytest.mark.parametrize("first", ["?", "u1", "i2", "i4", "i8", "f2", "f4", ">f4", "f8"])
@pytest.mark.parametrize("second", ["u1", "f4", "f8"])
def test_types_promote_as_numpy_does(first, second):
    a, b = np.ones((2, 2), first), np.ones((2, 2), second)
    assert (
        ops.matmul(a, b).dtype == reference.matmul(a, b).dtype == np.result_type(a, b, np.float32)
    )


def test_vectors_and_empty_arrays():
    matrix, vector, images = np.arange(6.0).reshape(2, 3), np.arange(3.0), np.ones((0, 5, 5, 2))
    for a, b in [
        (matrix, vector),
        (vector, matrix.T),
        (vector, vector),
        (matrix[:, :0], matrix[:0]),
        (matrix[:0], matrix.T),
    ]:
        np.testing.assert_array_equal(ops.matmul(a, b), a @ b, strict=True)
    assert ops.softmax(matrix[:0]).shape == (0, 3)
    assert ops.max_pool2d(images, 2).shape == (0, 2, 2, 2)
    dx, dweight, dbias = ops.conv2d_backward(np.ones((0, 3, 3, 4)), images, np.ones((3, 3, 2, 4)))
    assert dx.shape == images.shape
    assert not dweight.any()
    assert not dbias.any()


IMAGES, KERNEL = np.ones((1, 5, 5, 3)), np.ones((3, 3, 3, 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: ops.matmul(np.ones((2, 3)), np.ones((2, 3))),
            ValueError,
            r"\(2, 3\) and \(2, 3\)",
        ),
        (lambda: ops.dense(np.ones((2, 3)), np.ones((4, 3))), ValueError, "weight.T"),
        (
            lambda: ops.dense(np.ones((2, 3)), np.ones((3, 4)), np.ones(3)),
            ValueError,
            r"bias of shape \(4,\)",
        ),
        (lambda: ops.conv2d(np.ones((1, 3, 5, 5)), KERNEL), ValueError, "channels-first"),
        (lambda: ops.conv2d(IMAGES, KERNEL, stride=0), ValueError, "stride must be at least 1"),
        (lambda: ops.conv2d(IMAGES, KERNEL, stride=1.5), TypeError, "whole number"),
        (lambda: ops.conv2d(IMAGES, KERNEL, padding=-1), ValueError, "padding must be at least 0"),
        (lambda: ops.conv2d(IMAGES, KERNEL, padding="full"), ValueError, '"same", "valid"'),
        (lambda: ops.conv2d(IMAGES, KERNEL, dilation=3), ValueError, r"spans \(7, 7\)"),
        (lambda: ops.conv2d(IMAGES, KERNEL, padding=2**40), MemoryError, "bytes"),
        (lambda: ops.conv2d(IMAGES, KERNEL[:, :, :1], groups=3), ValueError, "divide"),
        (lambda: ops.conv2d_backward(IMAGES, IMAGES, KERNEL), ValueError, r"\(1, 3, 3, 4\)"),
        (
            lambda: ops.conv_transpose2d(IMAGES, KERNEL[..., :3], output_padding=1),
            ValueError,
            "below the stride",
        ),
        (lambda: ops.max_pool2d(IMAGES, 2**29), ValueError, "smaller kernel"),
        (lambda: ops.max_pool2d(IMAGES, 6), ValueError, "smaller kernel"),
        (lambda: ops.max_pool2d(IMAGES, 2, padding=2), ValueError, "nothing but padding"),
        (lambda: ops.max_pool2d(IMAGES[0], 2), ValueError, "missing axis"),
        (lambda: ops.softmax(IMAGES, axis=4), ValueError, "axis 4"),
        (lambda: ops.cross_entropy(np.ones((2, 3)), [0, 3]), ValueError, "row 1 has 3"),
        (lambda: ops.cross_entropy(np.ones((2, 3)), [0.5, 1]), ValueError, "row 0 has 0.5"),
        (lambda: ops.mse(np.ones((2, 1)), np.ones(2)), ValueError, r"shape \(2, 1\)"),
        (lambda: ops.relu([[1, 2], [3, 1j]]), TypeError, "complex numbers, first in row 1"),
        (lambda: ops.relu(np.ma.masked_equal([1.0, 2.0], 2)), ValueError, "masked value in row 1"),
        (lambda: ops.relu(["1.5"]), TypeError, "must hold numbers"),
        (lambda: ops.relu([[1], [1, 2]]), ValueError, "not rectangular"),
    ],
)
def test_bad_calls_are_refused_by_name(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_steps_that_are_never_taken_may_be_huge():
    assert ops.conv2d(IMAGES, KERNEL, stride=2**61).shape == (1, 1, 1, 4)
    assert (ops.conv2d(IMAGES, KERNEL[:1, :1], dilation=2**61) == 3).all()


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2 * settings().max_examples // 5)
@given(data=st.data(), dtype=st.sampled_from([np.float32, np.float64]), after=st.booleans())
def test_nothing_outside_an_array_is_read(name, data, dtype, after):
    call = data.draw(CASES[name])

    def results(place):
        arrays = [place(array) for array in call.arrays(dtype)]
        y = getattr(ops, name)(*arrays, **call.options)
        if not hasattr(ops, f"{name}_backward"):
            return as_tuple(y)
        return y, *backward(
            ops, name, place(Call([y.shape]).arrays(dtype)[0]), arrays, call.options
        )

    np.testing.assert_equal(
        results(lambda array: at_a_page_edge(array, after)), results(np.asarray)
    )


@pytest.mark.heavy
def test_more_than_two_to_the_31_values():
    """Untouched zeros take no memory, so this needs only about 3 GB."""
    x = np.zeros((2**21 + 1, 32, 32, 1), np.float32)
    x[-1, -1, -1] = 5
    assert x.size > 2**31
    assert (
        ops.max_pool2d(x, 2)[-1, -1, -1]
        == ops.conv2d(x, np.ones((4, 4, 1, 1), np.float32), stride=4)[-1, -1, -1]
        == 5
    )
    flat = x.reshape(len(x), -1)
    assert ops.matmul(flat, np.ones((1024, 9), np.float32))[-1, -1] == 5
    assert ops.matmul(flat.T, np.ones((len(x), 9), np.float32))[-1, -1] == 5
