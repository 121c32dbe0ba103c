/* What the executor and the kernels agree on. Nothing here depends on the instruction set.
 *
 * A kernel is a single-threaded function of one task. It never allocates and never fails: shapes
 * are checked before a plan exists. Arrays are dense, row-major and channels-last. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef ptrdiff_t isize;

/* Each thread's private working memory, aligned to a cache line. */
enum { SCRATCH_BYTES = 1600 * 1024 };

/* How a window moves along one axis of an image. */
typedef struct {
    isize size, outputs; /* positions in the image and in the result */
    isize taps, stride, dilation;
    isize before, after; /* padding */
} window_axis;

typedef enum {
    SOURCE_UINT8,
    SOURCE_FLOAT32,
    SOURCE_FLOAT64,
    SOURCE_INT32,
    SOURCE_INT64
} source_type;

/* A step's constants. Each kernel says which it reads. */
typedef struct {
    isize inputs, outputs; /* channels, or features of a table */
    isize positions;       /* pixels in a row, where their arrangement does not matter */
    isize lines;           /* how many times a row holds `inputs` values, for functions of them */
    window_axis height, width;
    isize groups;
    isize x_row, x_column, weight_row, weight_column; /* strides in elements, for matmul */
    isize slabs;
    isize all_weights; /* the bytes that the plan's products take turns to read, or 0 */
    isize stream;      /* tells one user of random numbers from another */
    source_type source;
    bool packed, transposed, skip_zeros, rectify, average, count_padding, nesterov;
    double slope, rate, smoothing, delta;
    double momentum, beta1, beta2, epsilon, decay, decoupled_decay, clip_norm;
} step_options;

/* The arrays that a step can name; those it does not name are NULL. */
#define OPERANDS(X) \
    X(x)            \
    X(other)        \
    X(y)            \
    X(dx)           \
    X(dy)           \
    X(weight)       \
    X(dweight)      \
    X(dbias)        \
    X(bias) X(gate) X(index) X(mean) X(scale) X(poison) X(loss) X(hit) X(clock) X(moment) X(square)

typedef struct {
#define DECLARE(name) void *name;
    OPERANDS(DECLARE)
#undef DECLARE
} step_arrays;

enum { OPERAND_COUNT = sizeof(step_arrays) / sizeof(void *) };
#define QUOTE_OPERAND(name) #name " "
#define OPERAND_NAMES OPERANDS(QUOTE_OPERAND)

/* What `clock` points to. */
typedef struct {
    double step; /* the optimiser's updates before this one */
    double learning_rate;
    double seed, draws; /* whole numbers that name this batch's random numbers */
} batch_clock;

/* One thread's turn at a step.
 *
 * Shares split a sum: each adds its terms into a slab of its own, and their number depends on
 * shapes alone. Parts split the results: their number follows the thread count, so a kernel must
 * give the same bits however many there are. */
typedef struct {
    step_arrays arrays; /* already moved to this task's first row and slab */
    const step_options *options;
    isize first_row, rows, batch_rows;
    isize later_rows; /* after these, in this batch and the rest of the call's */
    isize share, shares;
    isize part, parts;
    bool accumulate; /* the slab already holds earlier rows' terms */
    void *scratch;
} task;

typedef void (*kernel)(const task *);

typedef struct {
    const char *name;
    kernel run;
} named_kernel;

/* All kernels for one instruction set and one float type. The list ends with a NULL name. */
typedef struct {
    isize lanes;
    bool picks_quickly; /* it has pooled_weight_gradient */
    const named_kernel *kernels;
} kernel_table;

typedef struct {
    isize begin, end;
} range;

/* Piece `which` of [0, total) cut into `pieces` that differ in length by at most one. */
static inline range split(isize total, isize which, isize pieces) {
    if (pieces == 1) return (range){0, total};
    isize each = total / pieces, extra = total % pieces;
    isize begin = which * each + (which < extra ? which : extra);
    return (range){begin, begin + each + (which < extra)};
}

/* Whether a product's columns would leave a quarter or more of the tile's lanes empty. */
static inline bool is_narrow(isize columns, isize lanes) {
    return columns < 2 * lanes && 4 * columns < 3 * (columns > lanes ? 2 * lanes : lanes);
}
