"""Single kernels, run without a plan, for calls too small to pay for one.

Callers check shapes first, and pass arrays for which `conform` holds.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memset

from .executor cimport Job, Operand, Stage, Step, execute, shares_for_sum
from .isa cimport find_kernel
from .kernel cimport isize, kernel, step_arrays

cnp.import_array()


cpdef bint conform(tuple arrays, bint strided):
    """Whether all are native arrays of one float type, and contiguous unless `strided`."""
    cdef int kind = -1
    cdef cnp.ndarray array
    for item in arrays:
        if not cnp.PyArray_CheckExact(item):
            return False
        array = <cnp.ndarray>item
        if kind == -1:
            kind = cnp.PyArray_TYPE(array)
        if cnp.PyArray_TYPE(array) != kind or not cnp.PyArray_ISBEHAVED_RO(array):
            return False
        if not (strided or cnp.PyArray_IS_C_CONTIGUOUS(array)):
            return False
    return kind == cnp.NPY_FLOAT32 or kind == cnp.NPY_FLOAT64


@cython.final
cdef class Kernel:
    """A kernel in both float types, and the work it does for each value."""

    cdef kernel single, double_
    cdef double work

    def __cinit__(self, str name, double work):
        self.single, self.double_, self.work = find_kernel(name, 4), find_kernel(name, 8), work

    cdef void start(self, Step *step, void *x, isize itemsize) noexcept:
        step.run = self.single if itemsize == 4 else self.double_
        step.operand_count = 0
        memset(&step.options, 0, sizeof(step.options))
        memset(&step.arrays, 0, sizeof(step.arrays))
        step.arrays.x = x

    def __call__(self, cnp.ndarray x, cnp.ndarray dy=None, int axis=-1, double slope=0):
        """Return y, or dx given dy, shaped like x: along `axis`, or by value if it is -1."""
        cdef int i, ndim = cnp.PyArray_NDIM(x)
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(ndim, x.shape, cnp.PyArray_TYPE(x), 0)
        cdef isize size = cnp.PyArray_SIZE(x)
        if size == 0:
            return result
        cdef Step step
        self.start(&step, cnp.PyArray_DATA(x), cnp.PyArray_ITEMSIZE(x))
        step.arrays.y = step.arrays.dx = cnp.PyArray_DATA(result)
        step.arrays.dy = NULL if dy is None else cnp.PyArray_DATA(dy)
        step.options.inputs, step.options.positions, step.options.lines = size, 1, 1
        step.options.slope = slope
        if axis >= 0:
            step.options.inputs = x.shape[axis]
            for i in range(axis + 1, ndim):
                step.options.positions *= x.shape[i]
        cdef Stage stage = Stage(&step, 1, 0, 1, self.work * size)
        run(&stage, 1, size // (step.options.inputs * step.options.positions), 0)
        return result


cdef int run(Stage *stages, isize count, isize rows, isize arena_bytes) except -1:
    cdef char *arena
    cdef Job job = Job(stages, count, &arena, rows, rows, arena_bytes, 0, 0, False)
    return execute(&job)


cdef Kernel multiply = Kernel("matmul", 1), sum_products = Kernel("sum_products", 10)
cdef Kernel move = Kernel("add", 4)


def copy(cnp.ndarray values, cnp.ndarray room):
    """Into `room`, which is alike. Threads also share the wait for its fresh pages."""
    cdef Step step
    move.start(&step, cnp.PyArray_DATA(values), cnp.PyArray_ITEMSIZE(values))
    step.arrays.y = cnp.PyArray_DATA(room)
    step.options.inputs, step.options.lines = cnp.PyArray_SIZE(values), 1
    cdef Stage stage = Stage(&step, 1, 0, 1, move.work * step.options.inputs)
    run(&stage, 1, 1, 0)


cdef Strided strided(cnp.ndarray matrix) noexcept:
    """An axis of length one may have any stride, and 1 is the kernels' best."""
    cdef isize itemsize = cnp.PyArray_ITEMSIZE(matrix)
    return Strided(
        cnp.PyArray_DATA(matrix),
        1 if matrix.shape[0] == 1 else matrix.strides[0] // itemsize,
        1 if matrix.shape[1] == 1 else matrix.strides[1] // itemsize,
    )


def matmul_if_ready(a, b):
    """a @ b, or None unless they are conforming matrices whose shapes fit."""
    if not conform((a, b), True):
        return None
    cdef cnp.ndarray left = a, right = b
    cdef bint fit = left.ndim == 2 == right.ndim and left.shape[1] == right.shape[0]
    return matmul(a, b) if fit else None


cpdef matmul(cnp.ndarray a, cnp.ndarray b, cnp.ndarray bias=None):
    """a @ b + bias, for matrices with any strides and a contiguous bias."""
    cdef cnp.npy_intp[2] shape = [a.shape[0], b.shape[1]]
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(2, shape, cnp.PyArray_TYPE(a), 0)
    multiply_into(
        cnp.PyArray_DATA(result), shape[0], a.shape[1], shape[1], strided(a), strided(b),
        NULL if bias is None else cnp.PyArray_DATA(bias), cnp.PyArray_ITEMSIZE(a),
    )
    return result


cdef int multiply_into(
    void *y, isize m, isize k, isize n, Strided a, Strided b, void *bias, isize itemsize
) except -1:
    """y (m, n) = a (m, k) @ b (k, n) + the optional bias."""
    cdef Step[2] steps
    cdef Stage[2] stages
    multiply.start(&steps[0], a.values, itemsize)
    steps[0].arrays.weight, steps[0].arrays.y, steps[0].arrays.bias = b.values, y, bias
    steps[0].options.inputs, steps[0].options.outputs = k, n
    steps[0].options.x_row, steps[0].options.x_column = a.row_step, a.column_step
    steps[0].options.weight_row, steps[0].options.weight_column = b.row_step, b.column_step
    cdef isize shares = shares_for_sum(k, m * n)
    # Thin products are bound by reading their operands, at about four multiply-adds a value.
    stages[0] = Stage(&steps[0], 1, 0, shares, (<double>m * n + 4 * (m + n)) * k * itemsize / 4)
    if shares == 1:
        return run(stages, 1, m, 0)

    cdef step_arrays *arrays = &steps[0].arrays
    sum_products.start(&steps[1], NULL, itemsize)
    steps[1].arrays.y, steps[1].arrays.bias, arrays.bias = arrays.y, arrays.bias, NULL
    steps[1].options.slabs, steps[1].options.outputs = shares, n
    steps[0].operands[0] = Operand(&arrays.y - <void **>arrays, 0, 0, 0, 0, 0, 0)
    steps[1].operands[0] = Operand(&arrays.x - <void **>arrays, 0, 0, 0, 0, 0, 0)
    steps[0].operand_count = steps[1].operand_count = 1
    stages[1] = Stage(&steps[1], 1, 0, 1, sum_products.work * shares * m * n)
    return run(stages, 2, m, shares * m * n * itemsize)
