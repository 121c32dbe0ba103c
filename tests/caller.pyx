"""Runs handles as another package would."""

from fastnn.embedding cimport Handle, run_float32, run_float64


cdef extern from "<pthread.h>":
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t *, void *, void *(*)(void *) noexcept nogil, void *)
    int pthread_join(pthread_t, void **)


cdef struct Call:
    void *handle
    void *x
    void *y
    Py_ssize_t rows
    int itemsize, status


cdef void *make(void *context) noexcept nogil:
    cdef Call *call = <Call *>context
    if call.itemsize == 4:
        call.status = run_float32(<Handle>call.handle, <float *>call.x, <float *>call.y, call.rows)
    else:
        call.status = run_float64(
            <Handle>call.handle, <double *>call.x, <double *>call.y, call.rows
        )
    return NULL


def run(Handle handle, x, y, Py_ssize_t rows, bint holding_the_gil=False):
    """The status of a run: on this thread, or on one that Python has never seen."""
    cdef size_t source = x.ctypes.data, target = y.ctypes.data
    cdef Call call = Call(<void *>handle, <void *>source, <void *>target, rows, x.itemsize, 1)
    cdef pthread_t thread
    if not holding_the_gil:
        with nogil:
            make(&call)
    elif pthread_create(&thread, NULL, make, &call) == 0:
        pthread_join(thread, NULL)
    return call.status
