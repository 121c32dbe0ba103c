"""What L-BFGS remembers, and the direction that follows from it."""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt

from .direct cimport Strided, multiply_into

import numpy as np

from .memory import aligned_bytes

cnp.import_array()

cdef double MOST_STRETCH = 100  # of a block's scale, over or under that of the whole vector


cdef double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)


cdef cnp.ndarray zeros(cnp.npy_intp size, int kind=cnp.NPY_FLOAT64):
    return cnp.PyArray_ZEROS(1, &size, kind, 0)


cdef double entry(cnp.ndarray vector, Py_ssize_t i) noexcept:
    cdef void *data = cnp.PyArray_DATA(vector)
    return (<float *>data)[i] if cnp.PyArray_ITEMSIZE(vector) == 4 else (<double *>data)[i]


cdef void set_entry(cnp.ndarray vector, Py_ssize_t i, double value) noexcept:
    if cnp.PyArray_ITEMSIZE(vector) == 4:
        (<float *>cnp.PyArray_DATA(vector))[i] = value
    else:
        doubles(vector)[i] = value


@cython.final
cdef class Memory:
    """The latest steps s, and the changes y in the gradient g that they caused.

    The two-loop recursion only ever combines these vectors, so it runs on their dot products. The
    long vectors are then read twice in an iteration, by matrix products.

    They may be cut into blocks at some `starts`. The first guess at H⁻¹ is then proportional, in
    each block, to the latest |s| / |y| there: a network's layers differ widely in curvature.
    """

    cdef readonly Py_ssize_t length
    cdef public Py_ssize_t count  # of all pairs so far; the newest overwrites the oldest
    cdef readonly cnp.ndarray pairs  # s, y, s, y, ...
    cdef cnp.ndarray rows  # g, then the pairs
    cdef cnp.ndarray small  # room for a product's short side, in the rows' type
    cdef Py_ssize_t blocks, stride, itemsize
    cdef tuple edges  # of the blocks
    # Dot products, by slot. s_i·y_j is not kept up where i is the newer.
    cdef cnp.ndarray sy, sg  # (length, length) and (length,)
    cdef cnp.ndarray yy, yg  # the same, for each block
    cdef cnp.ndarray ss  # (blocks,), of the newest

    def __cinit__(self, Py_ssize_t size, dtype, Py_ssize_t length, starts=(0,)):
        self.itemsize, self.stride = np.dtype(dtype).itemsize, size + (16 - size % 16) % 16
        memory = aligned_bytes((1 + 2 * length) * self.stride * self.itemsize)
        memory.fill(0)
        self.length, self.rows = length, memory.view(dtype).reshape(-1, self.stride)[:, :size]
        self.pairs, self.blocks, self.edges = self.rows[1:], len(starts), (*starts, size)
        self.small = zeros(4 * length, cnp.PyArray_TYPE(self.rows))
        self.sy, self.sg = zeros(length * length), zeros(length)
        self.yy, self.yg = zeros(self.blocks * length * length), zeros(self.blocks * length)
        self.ss = zeros(self.blocks)

    def resume(self, Py_ssize_t count):
        """Go on from `pairs`, as the caller has filled them in."""
        self.count = count
        for slot in range(min(count, self.length)):
            self.measure(slot)

    def move(self, old, new):
        """Take note of a step between two points, or with no old one, only of the gradient."""
        cdef Py_ssize_t slot = self.count % self.length
        self.rows[0] = new.gradient
        if not self.count:
            cnp.PyArray_FILLWBYTE(self.sy, 0)  # a forgotten pair may have left NaN there
        if old is not None:
            np.subtract(new.x, old.x, self.pairs[2 * slot])
            np.subtract(new.gradient, old.gradient, self.pairs[2 * slot + 1])
            self.count += 1
        if self.count:
            slot = self.slot_of(0)
            self.measure(slot)
            # Only a failed line search gives a pair without curvature.
            if not (doubles(self.sy)[slot * (self.length + 1)] > 0 and self.newest_yy(NULL) > 0):
                self.count = 0

    def direction(self):
        """-H⁻¹g."""
        if not self.count:
            return -self.rows[0]
        cdef Py_ssize_t b, i, used = min(self.count, self.length)
        cdef cnp.ndarray room = zeros(self.blocks + 2 * used)
        cdef double *scales = doubles(room)
        cdef double *of_s = scales + self.blocks
        cdef double *of_y = of_s + used
        self.find_scales(scales)
        self.two_loops(scales, of_s, of_y)
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(
            1, &self.rows.shape[1], cnp.PyArray_TYPE(self.rows), 0
        )
        for b in range(self.blocks):
            set_entry(self.small, 0, -scales[b])
            for i in range(used):
                set_entry(self.small, 1 + 2 * i, -of_s[i])
                set_entry(self.small, 2 + 2 * i, -scales[b] * of_y[i])
            multiply_into(
                cnp.PyArray_GETPTR1(result, self.edges[b]), 1, 1 + 2 * used, self.width(b),
                Strided(cnp.PyArray_DATA(self.small), 1, 1),
                Strided(self.corner(0, b), self.stride, 1), NULL, self.itemsize,
            )
        return result

    cdef Py_ssize_t width(self, Py_ssize_t block):
        return self.edges[block + 1] - self.edges[block]

    cdef void *corner(self, Py_ssize_t row, Py_ssize_t block):
        return cnp.PyArray_GETPTR2(self.rows, row, self.edges[block])

    cdef Py_ssize_t slot_of(self, Py_ssize_t age) noexcept:
        return (self.count - 1 - age) % self.length

    cdef double block_yy(self, Py_ssize_t block) noexcept:
        return doubles(self.yy)[block * self.length ** 2 + self.slot_of(0) * (self.length + 1)]

    cdef double newest_yy(self, const double *scales) noexcept:
        cdef double total = 0
        cdef Py_ssize_t b
        for b in range(self.blocks):
            total += (scales[b] if scales else 1) * self.block_yy(b)
        return total

    cdef void find_scales(self, double *scales) noexcept:
        """The first guess at H⁻¹, with y·H⁻¹y = s·y for the newest pair."""
        cdef Py_ssize_t b, blocks = self.blocks
        cdef double *ss = doubles(self.ss)
        cdef double overall = 0, stretch
        for b in range(blocks):
            overall += ss[b]
        overall /= self.newest_yy(NULL)
        for b in range(blocks):
            stretch = sqrt(ss[b] / self.block_yy(b) / overall)
            # A block that stood still, or whose gradient did, says nothing of its curvature.
            if not (stretch > 0 and self.block_yy(b) > 0):
                stretch = 1
            scales[b] = min(max(stretch, 1 / MOST_STRETCH), MOST_STRETCH)
        overall = doubles(self.sy)[self.slot_of(0) * (self.length + 1)] / self.newest_yy(scales)
        for b in range(blocks):
            scales[b] *= overall

    cdef void two_loops(self, const double *scales, double *of_s, double *of_y) noexcept:
        """Given zeros, the factors in H⁻¹g = scale·(g + Σ of_y·y) + Σ of_s·s."""
        cdef Py_ssize_t age, b, i, j, m = self.length, used = min(self.count, m)
        cdef const double *sy = doubles(self.sy)
        cdef const double *yy = doubles(self.yy)
        cdef double total, in_block
        for age in range(used):
            i = self.slot_of(age)
            total = doubles(self.sg)[i]
            for j in range(used):
                total += sy[i * m + j] * of_y[j]
            of_y[i] = -total / sy[i * m + i]
        for age in reversed(range(used)):
            i, total = self.slot_of(age), 0
            for b in range(self.blocks):
                in_block = doubles(self.yg)[b * m + i]
                for j in range(used):
                    in_block += yy[(b * m + i) * m + j] * of_y[j]
                total += scales[b] * in_block
            for j in range(used):
                total += sy[j * m + i] * of_s[j]
            of_s[i] = -of_y[i] - total / sy[i * m + i]

    cdef int measure(self, Py_ssize_t slot) except -1:
        """Every vector's dot products with the gradient and with one y, and that pair's s·s."""
        cdef Py_ssize_t b, i, m = self.length, used = min(self.count, m), y_row = 2 + 2 * slot
        cdef double *sy = doubles(self.sy)
        cdef double *sg = doubles(self.sg)
        cdef double *yy = doubles(self.yy)
        cdef cnp.ndarray dots = self.small
        for i in range(used):
            sg[i] = sy[i * m + slot] = 0
        for b in range(self.blocks):
            self.take_dots(b, y_row - 1, 1, y_row - 1, 1, 0)
            doubles(self.ss)[b] = entry(dots, 0)
            self.take_dots(b, 1, 2 * used, 0, 2, y_row)
            for i in range(used):
                sg[i] += entry(dots, 4 * i)
                sy[i * m + slot] += entry(dots, 4 * i + 1)
                doubles(self.yg)[b * m + i] = entry(dots, 4 * i + 2)
                yy[(b * m + i) * m + slot] = yy[(b * m + slot) * m + i] = entry(dots, 4 * i + 3)
        return 0

    cdef int take_dots(
        self, Py_ssize_t block, Py_ssize_t left, Py_ssize_t lefts, Py_ssize_t right,
        Py_ssize_t rights, Py_ssize_t gap,
    ) except -1:
        """small (lefts, rights), of neighbouring rows with rows `gap` apart, within a block."""
        return multiply_into(
            cnp.PyArray_DATA(self.small), lefts, self.width(block), rights,
            Strided(self.corner(left, block), self.stride, 1),
            Strided(self.corner(right, block), 1, gap * self.stride or 1), NULL, self.itemsize,
        )
