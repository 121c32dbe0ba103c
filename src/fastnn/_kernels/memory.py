"""Memory for weights and arenas."""

import numpy as np
from numpy.typing import NDArray

_HUGE_PAGE = 2 << 20


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line, or on a huge page if they fill much of one.

    NumPy asks Linux for huge pages from 4 MB on. With them, a block falls evenly on the sets of
    the L2 cache and a matrix's columns do not exhaust the TLB. Untouched pages cost nothing.
    """
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE // 4 else 64
    spare = np.empty(size + -size % alignment + alignment, np.uint8)
    start = -spare.ctypes.data % alignment
    return spare[start : start + size]
