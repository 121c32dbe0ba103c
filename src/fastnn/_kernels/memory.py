"""Memory for weights and arenas."""

import itertools

import numpy as np
from numpy.typing import NDArray

_HUGE_PAGE = 2 << 20
# Vectors that are walked together must not start alike, or they compete for the same cache sets.
_staggers = itertools.cycle(range(0, 7 * 9408, 9408))


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line, in huge pages if they fill much of one.

    NumPy asks Linux for huge pages from 4 MB on. With them, a block falls evenly on the sets of
    the L2 cache and a matrix's columns do not exhaust the TLB. Untouched pages cost nothing.
    """
    alignment, stagger = (_HUGE_PAGE, next(_staggers)) if size >= _HUGE_PAGE // 4 else (64, 0)
    used = stagger + size
    spare = np.empty(used + -used % alignment + alignment, np.uint8)
    start = -spare.ctypes.data % alignment + stagger
    return spare[start : start + size]
