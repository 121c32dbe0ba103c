"""Memory for weights and arenas."""

import ctypes
import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_HUGE_PAGE = 2 << 20
# Vectors that are walked together must not start alike, or they compete for the same cache sets.
_staggers = itertools.cycle(range(0, 7 * 9408, 9408))

# Under AddressSanitizer, what is cut from one allocation is kept apart by this many forbidden
# bytes. NumPy reuses blocks of under 1 KB without telling the sanitizer, so it must be no less.
GUARD_BYTES = 1024 if hasattr(ctypes.pythonapi, "__asan_poison_memory_region") else 0


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line, in huge pages if they fill much of one.

    NumPy asks Linux for huge pages from 4 MB on. With them, a block falls evenly on the sets of
    the L2 cache and a matrix's columns do not exhaust the TLB. Untouched pages cost nothing.
    """
    alignment, stagger = (_HUGE_PAGE, next(_staggers)) if size >= _HUGE_PAGE // 4 else (64, 0)
    used = stagger + size + GUARD_BYTES
    spare = np.empty(used + -used % alignment + alignment, np.uint8)
    start = -spare.ctypes.data % alignment + stagger
    if GUARD_BYTES:
        allow_only(spare, [(start, size)])
    return spare[start : start + size]


def allow_only(memory: NDArray[np.uint8], spans: Iterable[tuple[int, int]]) -> None:
    """Have AddressSanitizer report any use of the memory outside these (offset, size) spans."""
    address, sanitizer = memory.ctypes.data, ctypes.pythonapi
    sanitizer.__asan_poison_memory_region(ctypes.c_void_p(address), ctypes.c_size_t(memory.size))
    for offset, size in spans:
        sanitizer.__asan_unpoison_memory_region(
            ctypes.c_void_p(address + offset), ctypes.c_size_t(size)
        )
