"""Passes over a regression's rows, which are read where they lie. c/logistic.h has the model."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .executor cimport Job, Operand, Stage, Step, execute
from .isa cimport find_kernel
from .kernel cimport isize, kernel, step_arrays

import numpy as np

from .sources import SOURCES

cnp.import_array()


cdef extern from "logistic.h":
    ctypedef struct regression:
        isize columns, features, logits
        const void *values
        int source
        isize row_step, column_step
        const int64_t *row_starts
        const int32_t *positions
        bint stay_sparse
        const int32_t *labels
        const double *row_weights
        const double *center
        const double *scale
        const double *rotation
        const double *prior_mean
        const double *precision
        isize band

    ctypedef struct regression_pass:
        const regression *problem
        isize every
        bint hessian
        isize block, stride
        kernel rough_gram

    bint stays_raw(const regression *)
    isize regression_space(const regression_pass *)


cdef enum:
    MOST_SHARES = 64
    SHARE_WORK = 500_000  # the least that is worth a share
    MOST_WORK = 64_000_000  # more would only make the executor cut parts, which each read all of x
    # Bytes between what different threads write, or each one's prefetcher takes the other's lines.
    SPACE_GAP = 16384
    SLAB_GAP = 1024

cdef kernel likelihood = find_kernel("logistic_likelihood", 8)
cdef kernel add_prior = find_kernel("logistic_prior", 8)
cdef kernel rough_gram = find_kernel("add_gram", 4)
cdef kernel moments = find_kernel("column_moments", 8), sum_slabs = find_kernel("sum_slabs", 8)


@cython.final
cdef class Regression:
    """x is an aligned matrix of one of `SOURCES`, or canonical sparse rows of doubles.

    With an intercept, `scale` is one longer than `center`.
    """

    cdef regression problem
    cdef isize rows, stored  # values in x
    cdef list arrays  # which the problem points into

    def __cinit__(self, x, weights, center, scale):
        cdef regression *r = &self.problem
        cdef cnp.ndarray dense
        self.arrays = [x]
        self.rows, r.columns = x.shape
        r.features = len(scale)
        r.source = SOURCES.index(x.dtype)
        if cnp.PyArray_Check(x):
            dense, self.stored = x, self.rows * r.columns
            r.values = cnp.PyArray_DATA(dense)
            r.row_step = dense.strides[0] // cnp.PyArray_ITEMSIZE(dense)
            r.column_step = dense.strides[1] // cnp.PyArray_ITEMSIZE(dense)
        else:
            self.stored = x.nnz
            r.values = self.doubles(x.data, self.stored)
            r.row_starts = <const int64_t *>self.hold(x.indptr, cnp.NPY_INT64, self.rows + 1)
            r.positions = <const int32_t *>self.hold(x.indices, cnp.NPY_INT32, self.stored)
        r.row_weights = self.doubles(weights, self.rows)
        padded = np.zeros((2, (r.features + 7) // 8 * 8))
        padded[0, :r.columns], padded[1, :r.features] = center, scale
        r.center = self.doubles(padded, 0)
        r.scale = r.center + <isize>padded.shape[1]

    def model(self, labels, rotation, prior_mean, precision):
        """Complete the problem, before `evaluate`. `rotation` may be None."""
        cdef regression *r = &self.problem
        r.logits, _, r.band = precision.shape[1:]
        r.labels = <const int32_t *>self.hold(labels, cnp.NPY_INT32, self.rows)
        r.rotation = self.doubles(rotation, r.features * r.features)
        r.prior_mean = self.doubles(prior_mean, r.logits * r.features)
        r.precision = self.doubles(precision, r.logits * r.logits * r.features * r.band)
        r.stay_sparse = r.positions and not r.rotation and 5 * self.stored < self.rows * r.columns

    def moments(self):
        """See `column_moments` in c/feature_rows.h."""
        cdef regression_pass job = self.start(1, False)
        cdef isize columns = self.problem.columns
        return self.run(moments, &job, NULL, 3 * columns, 24.0 * columns).reshape(3, columns)

    def evaluate(self, cnp.ndarray at, bint hessian=False, isize every=1, bint rough=False):
        """The negative log posterior, its gradient, and its Hessian's upper triangle or None.

        With `every`, they are estimated from one row in so many. A `rough` Hessian may have
        only a float's digits.
        """
        cdef const regression *r = &self.problem
        cdef isize side = r.logits * r.features
        if not (cnp.PyArray_ISCARRAY_RO(at) and cnp.PyArray_NBYTES(at) == 8 * side):
            raise SystemError("the coefficients do not fit their regression")
        cdef regression_pass job = self.start(every, hessian)
        if hessian and rough and stays_raw(r):
            job.rough_gram = rough_gram
        cdef double work = 8.0 * self.stored / self.rows if r.stay_sparse else r.features
        work *= 24 + 4 * r.logits + hessian * work * r.logits * (r.logits + 1) / 2
        cdef cnp.ndarray sums = self.run(
            likelihood, &job, cnp.PyArray_DATA(at), 1 + side + hessian * side * side,
            work + 400 * r.logits,
        )
        cdef double loss = (<double *>cnp.PyArray_DATA(sums))[0]
        if hessian:
            return loss, sums[1:1 + side].copy(), sums[1 + side:].reshape(side, side)
        return loss, sums[1:], None

    cdef const void *hold(self, values, int kind, isize size) except? NULL:
        if values is None:
            return NULL
        array = cnp.PyArray_FROM_OTF(values, kind, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
        if cnp.PyArray_SIZE(array) < size:
            raise SystemError("an array does not fit its regression")
        self.arrays.append(array)
        return cnp.PyArray_DATA(array)

    cdef const double *doubles(self, values, isize size) except? NULL:
        return <const double *>self.hold(values, cnp.NPY_FLOAT64, size)

    cdef regression_pass start(self, isize every, bint hessian) noexcept:
        """A block stays in L1, unless it must be deep to repay adding to the Hessian."""
        cdef isize stride = 8 * ((self.problem.features + 7) // 8 | 1)  # odd lines use every set
        cdef isize block = 128 if hessian or self.problem.stay_sparse else 8
        block = max(block, min(128, 1800 // stride // 8 * 8))
        return regression_pass(&self.problem, every, hessian, block, stride, NULL)

    cdef cnp.ndarray run(
        self, kernel function, regression_pass *job, void *at, isize size, double row_work
    ):
        """The `size` sums that the kernel takes over the rows. Their slabs are small beside x."""
        cdef isize rows = (self.rows + job.every - 1) // job.every, shares = 1
        cdef isize slab = (8 * size + 127) // 128 * 128 + SLAB_GAP
        cdef isize room = max(self.stored // 2, 2 << 20)
        cdef double work = rows * row_work
        # Each slab must be cleared and added up, so ever more of them need ever more work each.
        while (
            2 * shares <= min(MOST_SHARES, room // max(slab, 1))
            and 2 * shares * (SHARE_WORK + 240.0 * size * shares) <= work
        ):
            shares *= 2
        cdef cnp.ndarray sums = cnp.PyArray_EMPTY(1, <cnp.npy_intp *>&size, cnp.NPY_FLOAT64, 0)
        cdef isize slabs = slab * shares if shares > 1 else 0
        cdef isize space = 8 * regression_space(job) + SPACE_GAP

        cdef Step[3] steps
        cdef step_arrays *names = &steps[0].arrays
        memset(steps, 0, sizeof(steps))
        for i in range(3):
            steps[i].arrays.x, steps[i].arrays.weight = job, at
            steps[i].arrays.y = steps[i].arrays.dweight = cnp.PyArray_DATA(sums)
        steps[0].run, steps[1].run, steps[2].run = function, sum_slabs, add_prior
        steps[0].operands[0] = Operand(&names.y - <void **>names, 0, slabs, 0, 0, 0, space)
        steps[0].operands[1] = Operand(&names.dweight - <void **>names, 0, 0, 0, 0, slab, 0)
        steps[1].operands[0] = Operand(&names.x - <void **>names, 0, 0, 0, 0, 0, 0)
        steps[0].operand_count, steps[1].operand_count = 1 + (shares > 1), 1
        steps[1].options.slabs, steps[1].options.inputs = shares, slab // 8
        steps[1].options.outputs = size
        cdef Stage[3] stages
        stages[0] = Stage(&steps[0], 1, 0, shares, min(work, MOST_WORK))
        stages[1] = Stage(&steps[1], shares > 1, 0, 1, slabs)
        stages[2] = Stage(&steps[2], 1, 0, 1, 0)
        cdef char *arena
        cdef Job whole = Job(&stages[0], 3 if at else 2, &arena, rows, rows, slabs, space, 0, False)
        execute(&whole)
        return sums
