from .kernel cimport isize


cdef struct Strided:
    void *values
    isize row_step, column_step  # in elements


cdef int multiply_into(
    void *y, isize m, isize k, isize n, Strided a, Strided b, void *bias, isize itemsize
) except -1
