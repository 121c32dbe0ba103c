from .kernel cimport kernel


cdef kernel find_kernel(str name, int itemsize) except NULL
