"""Symmetric matrices of doubles, of which only the upper triangle counts.

LAPACK's Cholesky would wake OpenBLAS's threads, which then spin beside ours for 0.1 s.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memset

from .executor cimport Job, Stage, Step, execute
from .isa cimport find_kernel
from .kernel cimport isize, kernel

import numpy as np

cnp.import_array()

cdef kernel gram = find_kernel("add_gram", 8), cholesky_band = find_kernel("cholesky_band", 8)


def add_gram(cnp.ndarray total, cnp.ndarray rows):
    """total += rows.T @ rows."""
    cdef isize count = rows.shape[0], side = rows.shape[1]
    cdef double *x = data(rows, count * side)
    run(gram, x, x, data(total, side * side), count, side, side, count * side * side / 2.0)


@cython.final
cdef class Cholesky:
    """Factors a matrix as L @ L.T, in its own memory.

    `least_pivot` is the smallest L[i, i]² / matrix[i, i], or 0 if the matrix is not positive
    definite. Where it is tiny, rounding has swamped that pivot.
    """

    cdef readonly double least_pivot
    cdef cnp.ndarray upper

    def __cinit__(self, cnp.ndarray matrix):
        cdef isize side = matrix.shape[0], band = min(side, 24 if side < 1000 else 64)
        cdef isize i, top = 0, rows, rest
        self.upper, self.least_pivot, spare = matrix, 1, np.empty((band + 1) * side)
        cdef double *corner = data(matrix, side * side)
        cdef double *diagonal = data(spare, (band + 1) * side)
        cdef double *negatives = diagonal + side
        for i in range(side):
            diagonal[i] = corner[i * (side + 1)]
        cdef double pivot
        while top < side and self.least_pivot:
            rows = min(band, side - top)
            rest = side - top - rows
            run(cholesky_band, NULL, negatives, corner, rows, side - top, side, 0)
            for i in range(rows):
                pivot = corner[i * (side + 1)] ** 2 / diagonal[top + i]
                self.least_pivot = min(self.least_pivot, pivot) if pivot > 0 else 0
            if rest:
                run(
                    gram, corner + rows, negatives + rows, corner + rows * (side + 1), rows, rest,
                    side, rows * rest * rest / 16.0,  # understated, as the band's cache lines move
                )
            top, corner = top + rows, corner + rows * (side + 1)

    def factor(self, double least_pivot=0):
        """L in Fortran's order, with rubbish above it, or None unless it beats `least_pivot`."""
        return self.upper.T if self.least_pivot > least_pivot else None


cdef double *data(cnp.ndarray array, isize size) except NULL:
    if not (
        cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64
        and cnp.PyArray_SIZE(array) == size
    ):
        raise SystemError("an array does not fit its kernel")
    return <double *>cnp.PyArray_DATA(array)


cdef int run(
    kernel function, double *x, double *other, double *y, isize rows, isize width, isize stride,
    double products,
) except -1:
    cdef Step step
    memset(&step, 0, sizeof(step))
    step.run, step.arrays.x, step.arrays.other, step.arrays.y = function, x, other, y
    step.options.inputs, step.options.x_row, step.options.outputs = width, stride, stride
    cdef Stage stage = Stage(&step, 1, 0, 1, 2 * products)
    cdef char *arena
    cdef Job job = Job(&stage, 1, &arena, rows, rows, 0, 0, 0, False)
    return execute(&job)
