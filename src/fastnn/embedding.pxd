# Networks and kernels for other Cython modules, which link to nothing and need no headers.

# Opaque. `fastnn.embedding.prepare` makes one, and it lives as long as any Python object does.
cdef class Handle:
    pass


# Fill y from `rows` rows of x. Both are row-major, of the handle's shapes, and must not overlap.
# Return 0, or -1 with y untouched if the handle is None or of the other type, or `rows` is
# negative. Calls on one handle take turns; `handle.copy()` gives one that runs beside it.
cdef int run_float32(Handle handle, const float *x, float *y, Py_ssize_t rows) noexcept nogil
cdef int run_float64(Handle handle, const double *x, double *y, Py_ssize_t rows) noexcept nogil
