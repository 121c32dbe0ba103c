# The declarations of c/kernel.h.

cdef extern from "kernel.h" nogil:
    ctypedef Py_ssize_t isize
    enum: SCRATCH_BYTES

    ctypedef struct window_axis:
        isize size, outputs, taps, stride, dilation, before, after

    ctypedef struct step_options:
        isize inputs, outputs, positions, lines
        window_axis height, width
        isize groups
        isize x_row, x_column, weight_row, weight_column
        isize slabs, all_weights, stream
        int source
        bint packed, transposed, skip_zeros, rectify, average, count_padding, nesterov
        double slope, rate, smoothing, delta
        double momentum, beta1, beta2, epsilon, decay, decoupled_decay, clip_norm

    # Only the arrays that Cython sets by name; plans find the rest in OPERAND_NAMES.
    ctypedef struct step_arrays:
        void *x
        void *other
        void *y
        void *dx
        void *dy
        void *weight
        void *dweight
        void *bias

    enum: OPERAND_COUNT
    const char *OPERAND_NAMES

    ctypedef struct task:
        step_arrays arrays
        const step_options *options
        isize first_row, rows, batch_rows, later_rows, share, shares, part, parts
        bint accumulate
        void *scratch

    ctypedef void (*kernel)(const task *) noexcept

    ctypedef struct named_kernel:
        const char *name
        kernel run

    ctypedef struct kernel_table:
        isize lanes
        bint picks_quickly
        const named_kernel *kernels

    ctypedef struct index_range "range":
        isize begin, end

    index_range split(isize total, isize which, isize pieces)
    bint is_narrow(isize columns, isize lanes)
