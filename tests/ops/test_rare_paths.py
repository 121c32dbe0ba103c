"""Kernel paths that the drawn shapes are too small to reach."""

from functools import partial

import numpy as np
import pytest

from fastnn import ops, reference

from ..checks import assert_close, assert_same_bits_at_any_thread_count, at_a_page_edge
from .cases import Call
from .test_against_reference import check_backward, check_forward, doubles


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("m", "k", "n"), [(17, 1031, 2053), (64, 7001, 305), (33, 70, 30_011)])
def test_weights_that_are_fetched_from_beyond_the_caches(m, k, n, order, dtype):
    a, b = Call([(m, k), (k, n)]).arrays(dtype)
    b = at_a_page_edge(b, True) if order == "C" else at_a_page_edge(b.T, True).T
    assert_close(ops.matmul(a, b), reference.matmul(*doubles([a, b])))
    assert_same_bits_at_any_thread_count(lambda: ops.matmul(a, b))


@pytest.mark.parametrize("taps", [3, 6, 7, 8])
@pytest.mark.parametrize(("width", "padding"), [(35, 0), (35, "same"), (2, "same"), (5, 12)])
def test_depthwise_filters_that_are_wide_or_far_in_the_padding(taps, width, padding, dtype):
    shapes = [(2, 4, width, 19), (2, taps, 1, 19), (19,)]
    call = Call(shapes, {"padding": padding, "groups": 19})
    check_forward("conv2d", call, dtype)
    check_backward("conv2d", call, dtype)


def test_a_depthwise_window_may_reach_far_but_not_overflow():
    """Its padding takes no memory, so no MemoryError stands in the way."""
    x, weight = np.ones((1, 5, 5, 3)), np.ones((3, 3, 1, 3))
    assert (ops.conv2d(x, weight, groups=3, dilation=2**47, padding="same") == 1).all()
    for options in ({"dilation": 2**62 - 1, "padding": "same"}, {"padding": 2**62 - 1}):
        for function in (ops.conv2d, ops.conv_transpose2d):
            with pytest.raises(ValueError, match=r"reach over 2\*\*48 pixels"):
                function(x, weight, groups=3, **options)


@pytest.mark.parametrize("n", [1, 3, 4, 7, 8, 9, 16, 17, 24, 33, 48, 71])
def test_products_of_few_rows_or_little_depth(n, dtype):
    few_rows = [(m, k) for m in (1, 2, 3) for k in (32, 35, 1101)]
    for m, k in [*few_rows, *((m, k) for m in (1, 25, 199) for k in range(1, 11))]:
        arrays = [at_a_page_edge(a, True) for a in Call([(m, k), (k, n), (n,)]).arrays(dtype)]
        assert_close(ops.dense(*arrays), reference.dense(*doubles(arrays)), least_scale=1)


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (5, 1), (13, 1), (6, 2), (37, 1)])
def test_shallow_convolutions_that_threads_share(channels, groups, dtype):
    shapes = [(1, 301, 157, groups), (2, 3, 1, channels), (channels,)]
    check_forward("conv2d", Call(shapes, {"groups": groups}), dtype)


@pytest.mark.parametrize(("m", "k", "n"), [(15, 131, 127), (31, 1100, 203), (48, 129, 3001)])
def test_few_rows_times_a_large_transposed_matrix(m, k, n, dtype):
    a, b = (at_a_page_edge(array, True) for array in Call([(m, k), (n, k)]).arrays(dtype))
    for left in (a, np.asfortranarray(a), a[::-1]):
        assert_close(ops.matmul(left, b.T), reference.matmul(*doubles([left, b.T])))
        assert_same_bits_at_any_thread_count(partial(ops.matmul, left, b.T))
