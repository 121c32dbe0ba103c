/* Products of so little depth that the tile would spend its time starting and finishing. A vector's
 * worth of B's columns stays in registers instead, and the rows go past it. The sums are the
 * tile's, bit for bit. */
#pragma once

#include "lookahead.h"
#include "product.h"

enum {
    MOST_SHALLOW = 9,
    MOST_WIDE_SHALLOW = 6,   /* with whole panels, the tile catches up sooner */
    LEAST_SHALLOW_ROWS = 24, /* which repay loading each of many vectors of B */
};

INLINE bool is_shallow(const product *p) {
    const bool plain = !p->then.accumulate && !p->then.gate && !p->upper && is_even(&p->c_rows);
    if (!plain || !p->k || !(p->packed || p->b.column_step == 1)) return false;
    if (p->n <= 2 * LANES) return p->k <= MOST_SHALLOW;
    /* C's lines must stay in L1 until the next vector fills them, so not share a few cache sets. */
    const bool spread = p->c_rows.inner_step * REAL_BYTES % (8 * CACHE_LINE);
    return p->k <= MOST_WIDE_SHALLOW && p->m >= LEAST_SHALLOW_ROWS && spread;
}

/* Some rows of one vector of C. The first `whole` of them may be stored as whole vectors. */
typedef struct {
    const real *a, *b;
    const isize *a_rows, *a_depth;
    real *c;
    isize rows, whole, columns, b_depth, c_step;
    vec bias, floor;
} sliver;

INLINE void multiply_sliver(const int depth, const sliver *s) {
    vec right[MOST_SHALLOW];
    const real *a[MOST_SHALLOW];
    FOR_UNROLLED (int k = 0; k < depth; k++) {
        right[k] = load_some(s->b + k * s->b_depth, s->columns), a[k] = s->a + s->a_depth[k];
        PIN(a[k]);
    }
    const vec bias = s->bias, floor = s->floor;
    const isize step = s->c_step, *row = s->a_rows, *whole = row + s->whole;
    real *c = s->c;
    for (; row + 2 <= whole; row += 2) { /* in pairs, so that no sum waits for its last product */
        vec sums[2] = {0};
        FOR_UNROLLED (int k = 0; k < depth; k++)
            FOR_UNROLLED (int i = 0; i < 2; i++)
                sums[i] = mul_add(splat(a[k][row[i]]), right[k], sums[i]);
        FOR_UNROLLED (int i = 0; i < 2; i++, c += step) store(c, larger(floor, sums[i] + bias));
    }
    for (; row < s->a_rows + s->rows; row++, c += step) {
        vec sum = {0};
        FOR_UNROLLED (int k = 0; k < depth; k++) sum = mul_add(splat(a[k][*row]), right[k], sum);
        store_some(c, larger(floor, sum + bias), s->columns);
    }
}

static __attribute__((noinline)) void multiply_shallow(const product *p, range rows, range panels,
                                                       multiply_scratch *scratch) {
    const isize n = p->n, step = p->c_rows.inner_step;
    list_offsets(&p->a_depth, p->a_skip, p->k, scratch->a_depth);
    sliver s;
    s.a = p->a, s.a_rows = scratch->a_rows, s.a_depth = scratch->a_depth;
    s.columns = min(n, LANES), s.c_step = step;
    s.floor = splat(p->then.rectify ? 0 : NAN); /* nothing is below NaN */
    for (isize top = rows.begin; top < rows.end; top += s.rows) {
        s.rows = min(ROW_BLOCK, rows.end - top);
        /* A narrow row may spill into the next ones, which are written later. */
        s.whole = n >= LANES ? s.rows
                  : step > n ? 0
                             : max(0, min(s.rows, rows.end - top - LANES / n));
        list_offsets(&p->a_rows, top, s.rows, scratch->a_rows);
        for (isize panel = panels.begin; panel < panels.end; panel++) {
            block from;
            if (p->packed) select_packed_panel(&from, p->b.data, p->packed, n, panel);
            else select_plain_panel(&from, p->b.data, p->b.row_step, n, panel);
            s.b_depth = from.b_depth;
            for (isize j = 0; j < from.columns; j += LANES) {
                const isize column = max(0, min(from.first_column + j, n - LANES));
                s.b = p->packed ? from.b + p->a_skip * s.b_depth + j : p->b.data + column;
                s.c = p->c + top * step + column;
                s.bias = p->then.bias ? load_some(p->then.bias + column, s.columns) : splat(-0.0);
                FOR_UNROLLED (int depth = 1; depth <= MOST_SHALLOW; depth++)
                    if (depth == p->k) multiply_sliver(depth, &s);
            }
        }
    }
}
