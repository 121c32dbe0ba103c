/* The description of a matrix product, and the blocks in which it is computed. */
#pragma once

#include "pack.h"
#include "update.h"
#include "walk.h"

/* C (m × n) = A (m × k) · B (k × n) */
typedef struct {
    isize m, n, k;
    const real *a;
    walk a_rows, a_depth;
    isize a_skip; /* A's depth starts this far along its walk */
    matrix b;
    isize packed;  /* unless 0, b.data is from pack_panels, this deep, and a_skip applies to it */
    bool stream_b; /* B meets few rows, so it is read once, in place, a few rows at a time */
    bool fetch_b;  /* B is beyond the caches, so each block is fetched during the last */
    bool in_cache; /* A and B are, and copies of them would gain nothing */
    bool upper;    /* only C's upper triangle is wanted */
    real *c;
    walk c_rows;
    epilogue then;
    const update_rule *update; /* if any, C is a dense gradient, which is used and not kept */
} product;

enum {
    ROW_BLOCK = 96,                  /* rows whose offsets are listed at a time */
    DEPTH_BLOCK = 2048 / REAL_BYTES, /* a tile's rows of A take a third of L1 */
    /* Half of the smallest L2 that comes with this vector width. */
    B_BLOCK = (VECTOR_BYTES == 64 ? 512 : 256) * 1024 / REAL_BYTES,
    /* Copies of a transposed A are strips a vector wide, of which a tile may need two in L1. */
    STRIP_DEPTH = DEPTH_BLOCK / (VECTOR_BYTES == 64 ? 2 : 1),
    A_BLOCK = 6 * ROW_BLOCK * (STRIP_DEPTH + 4),
    DOT_DEPTH = 4096 / REAL_BYTES,
    FLIPPED_ROWS = 8192 / REAL_BYTES,
    FLIPPED_BLOCK = 2 * LANES * FLIPPED_ROWS,
};

typedef struct {
    _Alignas(vec) real b[B_BLOCK + DEPTH_BLOCK * LANES];
    real a[A_BLOCK];
    real flipped_c[FLIPPED_BLOCK];
    isize a_depth[DEPTH_BLOCK], a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    isize strip_depth[DEPTH_BLOCK], strip_rows[ROW_BLOCK];
} multiply_scratch;

_Static_assert(sizeof(multiply_scratch) <= SCRATCH_BYTES, "the blocks must fit the scratch");

/* B, when it is at most one vector wide. */
INLINE matrix narrow_b(const product *p) {
    return p->packed ? (matrix){p->b.data + p->a_skip * LANES, LANES, 1} : p->b;
}

/* The length of equal blocks, none over `most`, that cover `total`. */
INLINE isize even_block(isize total, isize most) {
    return total <= most ? max(total, 1) : ceil_div(total, ceil_div(total, most));
}

/* The product of strided matrices, into a dense C. */
INLINE product plain_product(isize m, isize k, isize n, matrix a, matrix b, real *c) {
    return (product){.m = m,
                     .n = n,
                     .k = k,
                     .a = a.data,
                     .a_rows = evenly(a.row_step),
                     .a_depth = evenly(a.column_step),
                     .b = b,
                     .stream_b = b.column_step == 1 && m <= 16 && n > 4 * PANEL,
                     .c = c,
                     .c_rows = evenly(n)};
}

/* The epilogue for the depth block [k, k + depth): only the last one finishes the sums. */
INLINE epilogue epilogue_at(const product *p, isize k, isize depth) {
    epilogue then = k + depth == p->k ? p->then : (epilogue){0};
    then.accumulate = p->then.accumulate || k > 0;
    return then;
}

/* Takes a cell of a plain product to its place in C, or to the weights that it updates. */
static void finish_cell(const product *p, cell done) {
    if (p->update) {
        update_cell(p->update, done, p->n, 4 * p->n);
        return;
    }
    const epilogue then = p->then;
    const isize n = p->n;
    if (!then.bias) done = as_one_run(done, n);
    isize at = done.top * n + done.left;
    for (real *c = p->c + at; done.rows--; done.sums += done.step, at += n, c += n) {
        EACH_VECTOR(j, count, 0, done.columns, {
            __builtin_prefetch(c + 4 * n + j, 1);
            vec sum = load(done.sums + j);
            if (then.accumulate) sum += load_some(c + j, count);
            if (then.bias) sum += load_some(then.bias + done.left + j, count);
            if (then.rectify) sum = rectified(sum);
            if (then.gate) sum = gated(sum, load_some(then.gate + at + j, count));
            store_some(c + j, sum, count);
        });
    }
}

/* Whether A's rows are neighbours in memory, and its depth is far apart. */
INLINE bool is_transposed(const product *p) {
    return p->a_rows.inner_step == 1 && p->a_rows.inner >= LANES &&
           p->a_depth.inner_step * REAL_BYTES >= 256;
}

/* How many ways to cut the columns, so that `parts` pieces read as little as possible. */
static isize column_cuts(const product *p, isize parts) {
    const isize panels = count_panels(p->n);
    /* Threads that shared a row of weights would fight over its cache lines. */
    if (p->update && p->m >= 2 * LANES * parts) return 1;
    isize best = 1;
    double least = INFINITY;
    for (isize cuts = 1; cuts <= min(parts, panels); cuts++) {
        if (parts % cuts) continue;
        /* The largest piece's products, plus its reading of A and its dearer copying of B. */
        double rows = ceil_div(p->m, parts / cuts), columns = ceil_div(panels, cuts) * PANEL;
        double cost = rows * columns + (is_transposed(p) ? 24 : 8) * rows + 12 * columns;
        /* Neighbours also fight over a cache line in each row, whatever the depth. */
        if (cuts > 1) cost += 4000 * rows / max(p->k, 1);
        if (cost < least) least = cost, best = cuts;
    }
    return best;
}

typedef struct {
    range rows, panels, columns;
} piece;

/* Neighbouring parts share their columns, so a thread meets the same weights in every product. */
INLINE piece piece_of(const product *p, isize part, isize parts) {
    const isize panels = count_panels(p->n);
    if (parts == 1) return (piece){{0, p->m}, {0, panels}, {0, p->n}};
    const isize cuts = column_cuts(p, parts), row_cuts = parts / cuts;
    const range own = split(panels, part / row_cuts, cuts);
    return (piece){split(p->m, part % row_cuts, row_cuts), own, columns_of(p->n, own)};
}
