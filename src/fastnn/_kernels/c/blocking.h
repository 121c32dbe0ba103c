/* How a product is cut into blocks that fit the caches, and which operands are copied.
 *
 * The depth of a block follows from the whole product's shape, so the bits do not depend on the
 * split between threads, and rounding errors do not pile up. */
#pragma once

#include "product.h"

typedef struct {
    isize depth, panels, rows; /* the most in a block */
    isize down, across;        /* blocks of B */
    bool pack_a, keep_a;       /* a kept copy of A serves a whole line of B's blocks */
    bool pack_b;
} blocking;

static isize block_depth(const product *p) {
    if (p->stream_b && !p->in_cache) return 16;
    /* A panel then stays in L1 for all the rows, and B's runs are long. */
    if (p->fetch_b && !p->packed && p->b.column_step == 1) return 256 / REAL_BYTES;
    return is_transposed(p) && p->n > 8 * PANEL ? STRIP_DEPTH : DEPTH_BLOCK;
}

/* Rows of B that lie close together are not worth copying, unless many tiles would make unaligned
 * loads of them. */
static bool reads_b_in_place(const product *p, isize rows) {
    const isize step = __builtin_labs(p->b.row_step) * REAL_BYTES;
    const bool aligned = ((uintptr_t)p->b.data | step) % VECTOR_BYTES == 0;
    /* Nor is a fetched block, unless its rows would share a cache set. */
    const bool cheap =
        rows <= 48 ? step <= 1024 || (p->fetch_b && step % 2048) : step <= 256 && aligned;
    return p->b.column_step == 1 && p->n >= LANES && (cheap || p->stream_b || p->in_cache);
}

/* For one piece of the product. */
static blocking blocking_for(const product *p, isize rows, isize panels) {
    blocking cut;
    const isize room = p->fetch_b || p->update ? B_BLOCK / 4 : B_BLOCK; /* beside what is fetched */
    cut.depth = even_block(p->k, block_depth(p));
    cut.panels = even_block(panels, max(1, room / PANEL / cut.depth));
    cut.down = max(1, ceil_div(p->k, cut.depth)), cut.across = ceil_div(panels, cut.panels);
    cut.pack_b = !p->packed && !reads_b_in_place(p, rows);
    cut.pack_a = is_transposed(p) && !p->in_cache && cut.panels > 1 &&
                 p->a_depth.inner_step * REAL_BYTES * cut.depth > 16384;
    cut.keep_a = cut.pack_a && cut.across > 1 && !p->upper;
    /* A copy of B should serve many rows; otherwise a few rows' results stay in cache. */
    cut.rows =
        cut.keep_a
            ? even_block(rows, A_BLOCK / strip_size(cut.depth) * LANES / ROW_BLOCK * ROW_BLOCK)
        : cut.pack_b || p->packed ? even_block(rows, 32 * ROW_BLOCK)
                                  : 2 * ROW_BLOCK;
    return cut;
}

typedef struct {
    isize k, depth;
    range panels;
} b_block;

/* B's blocks go down its depth first, unless a copy of A is kept. */
INLINE b_block block_of_b(const product *p, const blocking *cut, range panels, isize number) {
    const isize column = cut->keep_a ? number % cut->across : number / cut->down;
    const isize k = (cut->keep_a ? number / cut->across : number % cut->down) * cut->depth;
    const isize left = panels.begin + column * cut->panels;
    return (b_block){k, min(cut->depth, p->k - k), {left, min(left + cut->panels, panels.end)}};
}
