"""Comparisons that many tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import fastnn as nn

# The largest error allowed, as a share of the largest value, against float64.
TOLERANCE = {np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-12}


def assert_close(actual, expected, tolerance=None, least_scale=0.0):
    """Equal where `expected` is not finite, and elsewhere within a share of its largest value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=least_scale)
    tolerance = TOLERANCE[actual.dtype] if tolerance is None else tolerance
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same_bits_at_any_thread_count(compute):
    results = []
    for threads in (1, 2, 7):
        nn.set_num_threads(threads)
        results.append([np.asarray(array).tobytes() for array in as_tuple(compute())])
    assert results[0] == results[1] == results[2]


def slope(function, array, direction, step=1e-6):
    """The central difference of a scalar function along one direction."""
    return (function(array + step * direction) - function(array - step * direction)) / (2 * step)


def run_python(*arguments, timeout=120, **environment):
    """What a fresh interpreter prints. It must succeed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def run_script(source, **environment):
    return run_python("-c", textwrap.dedent(source), **environment)
