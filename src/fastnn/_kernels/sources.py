"""The types in which the kernels read users' arrays as they are."""

import numpy as np

# In the order of `source_type` in c/kernel.h.
SOURCES = tuple(np.dtype(name) for name in ("uint8", "float32", "float64", "int32", "int64"))
GATHERED = SOURCES[:3]  # those that a network's `gather` takes
