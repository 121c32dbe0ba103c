/* The description of a matrix product, and the blocks in which it is computed. */
#pragma once

#include "pack.h"
#include "walk.h"

/* C (m × n) = A (m × k) · B (k × n) */
typedef struct {
    isize m, n, k;
    const real *a;
    walk a_rows, a_depth;
    isize a_skip; /* A's depth starts this far along its walk */
    matrix b;
    bool packed; /* b.data is all of B as pack_panels leaves it */
    real *c;
    walk c_rows;
    epilogue then;
} product;

enum {
    ROW_BLOCK = 96,                          /* rows whose offsets are listed at a time */
    DEPTH_BLOCK = 2048 / REAL_BYTES,         /* a tile's rows of A take a third of L1 */
    /* Half of the smallest L2 that comes with this vector width. */
    B_BLOCK = (VECTOR_BYTES == 64 ? 512 : 256) * 1024 / REAL_BYTES,
    DOT_DEPTH = 4096 / REAL_BYTES,
    FLIPPED_ROWS = 8192 / REAL_BYTES,
};

typedef struct {
    real b[B_BLOCK + DEPTH_BLOCK * LANES];
    real a[(DEPTH_BLOCK + 4) * ROW_BLOCK];
    real flipped_c[2 * LANES * FLIPPED_ROWS];
    isize a_depth[DEPTH_BLOCK], a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    isize strip_depth[DEPTH_BLOCK], strip_rows[ROW_BLOCK];
} multiply_scratch;

_Static_assert(sizeof(multiply_scratch) <= SCRATCH_BYTES, "the blocks must fit the scratch");

/* Whether n columns would leave a quarter or more of the tile's lanes empty. */
INLINE bool is_narrow(isize n) { return n < 2 * LANES && 4 * n < 3 * ceil_div(n, LANES) * LANES; }

/* The length of equal blocks, none over `most`, that cover `total`. */
INLINE isize even_block(isize total, isize most) {
    return total <= most ? max(total, 1) : ceil_div(total, ceil_div(total, most));
}

/* The product of strided matrices, into a dense C. */
INLINE product plain_product(isize m, isize k, isize n, matrix a, matrix b, real *c) {
    return (product){.m = m, .n = n, .k = k, .a = a.data, .a_rows = evenly(a.row_step),
                     .a_depth = evenly(a.column_step), .b = b, .c = c, .c_rows = evenly(n)};
}

/* The epilogue for the depth block [k, k + depth): only the last one finishes the sums. */
INLINE epilogue epilogue_at(const product *p, isize k, isize depth) {
    epilogue then = k + depth == p->k ? p->then : (epilogue){0};
    then.accumulate = p->then.accumulate || k > 0;
    return then;
}
