cimport cython

from .executor cimport Job, Step
from .kernel cimport isize


cdef enum:
    MOST_ARRAYS = 32


@cython.final
cdef class Plan:
    cdef Job job
    cdef tuple names
    cdef list spans
    cdef isize[MOST_ARRAYS] fixed_bytes, row_bytes
    cdef readonly isize batch_size
    cdef readonly double work

    cdef int translate(self, step, layout, int itemsize, Step *native) except -1
    cdef int locate(self, isize rows, dict arrays, char **bases) except -1
