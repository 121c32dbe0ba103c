"""Comparisons that many tests share."""

import ctypes
import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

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


def run_script(source, **options):
    return run_python("-c", textwrap.dedent(source), **options)


def at_a_page_edge(array, after):
    """A copy with an unreadable page right after it, or right before."""
    size = array.nbytes + -array.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for offset in (0, mmap.PAGESIZE + size):
        assert protect(ctypes.c_void_p(memory.ctypes.data + offset), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + after * (size - array.nbytes)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _read_only(x, _):
    return np.broadcast_to(x, x.shape)


def _memory_mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


def _unaligned(x, _):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def _data_frame(x, _):
    return pytest.importorskip("pandas").DataFrame(x).astype({0: bool, 1: "Int64"})


def _tensor(x, _):
    return pytest.importorskip("torch").tensor(x)


# Ways in which a table of zeros and ones may come, given it and a folder.
DISGUISES = {
    "transposed": lambda x, _: np.asfortranarray(x),
    "reversed": lambda x, _: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": _read_only,
    "memory-mapped": _memory_mapped,
    "unaligned": _unaligned,
    "list": lambda x, _: x.tolist(),
    "masked nowhere": lambda x, _: np.ma.masked_invalid(x),
    "DataFrame": _data_frame,
    "tensor": _tensor,
    **{
        code: lambda x, _, code=code: x.astype(code)
        for code in (">f8", ">i2", "f2", "f4", "u1", "i8", "?")
    },
}
