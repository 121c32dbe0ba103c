"""Networks and kernels that other Cython modules run without the GIL. See embedding.pxd."""

cimport cython
cimport numpy as cnp
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)

from ._kernels.executor cimport Job, arena_size, execute_in, threads_for
from ._kernels.plan cimport MOST_ARRAYS, Plan
from ._kernels.threads cimport team_size

from ._kernels.memory import aligned_bytes
from ._recipes import recipe_for

cnp.import_array()

__all__ = ["Handle", "prepare"]


def prepare(function, x, *arguments, threads=None, **options):
    """A handle that computes ``function(x, *arguments, **options)`` for other rows than x's.

    Parameters
    ----------
    function : Network, or a forward function of `fastnn.ops`
    x : (n, ...) array
        A typical batch. The plan is tuned for n rows, and runs any number.
    *arguments, **options
        The rest of the call. The handle keeps the weights as they are now.
    threads : int, optional
        The most that a run uses: by default the network's count, or the process's at present.
    """
    return Prepared(recipe_for(function, x, arguments, options, threads))


cdef class Handle:
    """A plan with its weights and its working memory, made by `prepare`."""

    def __cinit__(self, *_):
        if not isinstance(self, Prepared):
            raise TypeError("a Handle cannot be made directly; call fastnn.embedding.prepare.")

    def __reduce__(self):
        raise TypeError("a Handle cannot be pickled; send the network, and prepare it there.")

    @property
    def dtype(self):
        """Of both buffers."""
        return (<Prepared>self).recipe.dtype

    @property
    def input_shape(self):
        """Of one row of x."""
        return (<Prepared>self).recipe.input_shape

    @property
    def output_shape(self):
        """Of one row of y."""
        return (<Prepared>self).recipe.output_shape

    def copy(self):
        """A handle for another thread, with the same weights and working memory of its own."""
        return Prepared((<Prepared>self).recipe)


# The fields are in a subclass, so that they can change without breaking compiled callers.
@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class Prepared(Handle):
    cdef object recipe, arena  # they own all that the pointers below lead to
    cdef char *memory
    cdef char *bases[MOST_ARRAYS]
    cdef Job job
    cdef int x_base, y_base, itemsize, threads
    cdef PyThread_type_lock lock

    def __cinit__(self, recipe):
        cdef Plan plan = recipe.plan
        self.recipe, self.itemsize = recipe, recipe.dtype.itemsize
        no_rows = aligned_bytes(0)
        plan.locate(0, recipe.arrays | {"x": no_rows, "y": no_rows}, self.bases)
        self.x_base, self.y_base = 1 + plan.names.index("x"), 1 + plan.names.index("y")
        self.job = plan.job
        self.job.bases, self.job.threads = self.bases, recipe.threads
        self.threads = threads_for(&self.job)
        self.arena = aligned_bytes(arena_size(&self.job, self.threads))
        self.memory = cnp.PyArray_BYTES(self.arena)
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)


cdef int run(Prepared handle, int itemsize, const void *x, void *y, Py_ssize_t rows) noexcept nogil:
    if handle is None or handle.itemsize != itemsize or rows < 0:
        return -1
    PyThread_acquire_lock(handle.lock, WAIT_LOCK)
    handle.bases[handle.x_base] = <char *>x
    handle.bases[handle.y_base] = <char *>y
    handle.job.rows = rows
    # The team is asked for again because the process may have forked.
    execute_in(handle.memory, &handle.job, team_size(handle.threads))
    PyThread_release_lock(handle.lock)
    return 0


cdef int run_float32(Handle handle, const float *x, float *y, Py_ssize_t rows) noexcept nogil:
    return run(<Prepared>handle, sizeof(float), x, y, rows)


cdef int run_float64(Handle handle, const double *x, double *y, Py_ssize_t rows) noexcept nogil:
    return run(<Prepared>handle, sizeof(double), x, y, rows)
