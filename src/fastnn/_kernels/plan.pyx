"""A planner's stages in the executor's form, ready to run on arrays that are passed by name."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memset

from .executor cimport Job, Operand, Stage, Step, execute
from .isa cimport find_kernel
from .kernel cimport OPERAND_NAMES, isize, step_options

cnp.import_array()

cdef step_options no_options
memset(&no_options, 0, sizeof(no_options))
cdef dict default_options = no_options
cdef list slots = OPERAND_NAMES.decode().split()


cdef void *allocate(isize count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count + 1, size)
    if not memory:
        raise MemoryError
    return memory


@cython.final
cdef class Plan:
    """Immutable, so any number of threads may run it at once."""

    def __cinit__(self, stages, layout, isize batch_size, int itemsize, bint flush_subnormals):
        self.names, self.spans = tuple(layout.extents), layout.spans
        assert len(self.names) < MOST_ARRAYS
        for i, extent in enumerate(layout.extents.values()):
            self.fixed_bytes[i], self.row_bytes[i] = extent
        self.batch_size = self.job.batch_size = batch_size
        self.job.shared_bytes, self.job.thread_bytes = layout.shared_bytes, layout.thread_bytes
        self.job.flush_subnormals = flush_subnormals
        self.job.stages = <Stage *>allocate(len(stages), sizeof(Stage))
        self.job.stage_count = len(stages)
        cdef Stage *native
        for i, stage in enumerate(stages):
            native = &self.job.stages[i]
            native.block, native.shares, native.work = stage.block, stage.shares, stage.work
            native.steps = <Step *>allocate(len(stage.steps), sizeof(Step))
            native.step_count = len(stage.steps)
            for j, step in enumerate(stage.steps):
                self.translate(step, layout, itemsize, &native.steps[j])
            self.work += stage.work

    cdef int translate(self, step, layout, int itemsize, Step *native) except -1:
        assert step.options.keys() <= default_options.keys(), step
        native.run = find_kernel(step.kernel, itemsize)
        native.options = default_options | step.options
        for name, buffer in step.operands.items():
            place = layout.addresses[buffer]
            native.operands[native.operand_count] = Operand(
                slots.index(name),
                1 + self.names.index(buffer.array) if buffer.array else 0,
                place.offset, place.per_batch, place.per_row, place.per_share, place.per_thread,
            )
            native.operand_count += 1
        return 0

    def __dealloc__(self):
        for i in range(self.job.stage_count):
            PyMem_Free(self.job.stages[i].steps)
        PyMem_Free(self.job.stages)

    cdef int locate(self, isize rows, dict arrays, char **bases) except -1:
        """Check the arrays and note their addresses, after the arena's."""
        cdef cnp.ndarray array
        cdef isize i
        for i in range(len(self.names)):
            array = arrays[self.names[i]]
            if not (
                array is not None
                and cnp.PyArray_ISCARRAY_RO(array)
                and cnp.PyArray_NBYTES(array) >= max(self.fixed_bytes[i], rows * self.row_bytes[i])
            ):
                raise SystemError(f"the array {self.names[i]!r} does not fit its plan")
            bases[1 + i] = cnp.PyArray_BYTES(array)
        return 0

    def run(self, isize rows, dict arrays, int threads=0):
        """Take `rows` rows through the plan, a batch at a time."""
        cdef char *bases[MOST_ARRAYS]
        self.locate(rows, arrays, bases)
        cdef Job job = self.job
        job.bases, job.rows, job.threads = bases, rows, threads
        execute(&job, self.spans)
