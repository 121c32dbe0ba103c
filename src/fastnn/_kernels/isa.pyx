"""Picks the kernels for this CPU, once, at import."""

import os

from libc.string cimport strcmp

from .kernel cimport is_narrow, isize, kernel_table, named_kernel


cdef extern from "cpu.h":
    ctypedef struct instruction_set:
        const char *name
        const kernel_table *float32
        const kernel_table *float64

    int list_instruction_sets(instruction_set *sets)


cdef instruction_set[3] usable
cdef int usable_count = list_instruction_sets(usable)

AVAILABLE = tuple([usable[i].name.decode() for i in range(usable_count)])
ACTIVE = os.environ.get("FASTNN_ISA") or AVAILABLE[0]
if ACTIVE not in AVAILABLE:
    raise ImportError(
        f"FASTNN_ISA is {ACTIVE!r}, but this CPU runs only {', '.join(AVAILABLE)}; "
        "choose one of those, or unset it."
    )

cdef instruction_set active = usable[AVAILABLE.index(ACTIVE)]


cdef const kernel_table *table_for(int itemsize) noexcept:
    return active.float32 if itemsize == 4 else active.float64


cdef kernel find_kernel(str name, int itemsize) except NULL:
    cdef bytes wanted = name.encode()
    cdef const named_kernel *entry = table_for(itemsize).kernels
    while entry.name:
        if strcmp(entry.name, wanted) == 0:
            return entry.run
        entry += 1
    raise LookupError(f"there is no kernel named {name!r}")


def lanes(int itemsize):
    """How many floats of this size one vector holds."""
    return table_for(itemsize).lanes


def narrow(isize columns, int itemsize):
    """Whether a product with so many columns is one for c/dot.h."""
    return is_narrow(columns, table_for(itemsize).lanes)


def picks_quickly(int itemsize):
    """Whether the kernel `pooled_weight_gradient` may be used for this float type."""
    return table_for(itemsize).picks_quickly
