from .kernel cimport OPERAND_COUNT, isize, kernel, step_arrays, step_options


# An array's address is its base plus the offset plus each of these steps, in bytes.
cdef struct Operand:
    isize slot  # in step_arrays
    isize base  # in Job.bases
    isize offset, per_batch, per_row, per_share, per_thread


cdef struct Step:
    kernel run
    step_options options
    step_arrays arrays  # those that never move
    isize operand_count
    Operand[<int>OPERAND_COUNT] operands


# With a `block`, each share takes its rows through all the steps, so many at a time. Without one,
# the kernels get the whole batch and split it themselves, by share and by part.
cdef struct Stage:
    Step *steps
    isize step_count
    isize block, shares
    double work  # in multiply-adds, or what takes as long


cdef struct Job:
    Stage *stages
    isize stage_count
    char **bases  # the first is the arena, which `execute` fills in
    isize rows, batch_size
    isize shared_bytes, thread_bytes  # of the arena
    int threads  # 0 for the process's count
    bint flush_subnormals


# `spans` are those of arena.Layout. Without them, the arena counts as one buffer.
cdef int execute(Job *job, list spans=*) except -1
cpdef isize shares_for_sum(isize terms, isize results) noexcept

# The parts of `execute`, for a caller that keeps an arena of its own.
cdef int threads_for(const Job *job) noexcept
cdef isize arena_size(const Job *job, int threads) noexcept
cdef void execute_in(char *arena, Job *job, int threads) noexcept nogil
