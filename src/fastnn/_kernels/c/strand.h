/* Products from plain_product with very few rows, and few columns or weights, summed in several
 * strands. */
#pragma once

#include "product.h"

enum { STRANDS = 4, STRAND_VECTORS = 3, STRAND_WEIGHTS = 32768 / REAL_BYTES };

/* Whether a tile would have so few sums that each waited for its last product, or would take longer
 * to start than to run. The answer follows the number of rows, so that must not follow the number
 * of threads. */
INLINE bool suits_strands(const product *p) {
    const bool a_has_rows = is_even(&p->a_rows) && p->a_depth.inner_step == 1;
    if (!a_has_rows || !(p->packed || p->b.column_step == 1)) return false;
    /* Not in prediction, where a small network's row should get the bits that it gets in a batch.
     */
    if (!p->packed && p->m <= 2 && p->k * p->n <= STRAND_WEIGHTS) return true;
    return p->m * ceil_div(p->n, LANES) <= STRAND_VECTORS && p->k >= 8 * STRANDS;
}

/* Adds `depth` terms to a row's totals, in strands that take turns. `b` is read as by the tile, and
 * a lone vector has `count` values. */
INLINE void sum_strands(const int vectors, const block *s, const real *a, const real *b,
                        isize depth, isize count, tile_sums totals) {
    const int rows = STRANDS;
    tile_sums sums;
    EACH_SUM (i, j) sums[i][j] = (vec){0};
#define TERM(i, j)                                                                               \
    sums[i][j] = mul_add(                                                                        \
        splat(a[i]), load_some(b + i * s->b_depth + vector_start(j, vectors, s->b_last), count), \
        sums[i][j])
    for (; depth >= rows; depth -= rows, a += rows, b += rows * s->b_depth)
        EACH_SUM (i, j) TERM(i, j);
    EACH_SUM (i, j)
        if (i < depth) TERM(i, j);
#undef TERM
    FOR_UNROLLED (int j = 0; j < vectors; j++)
        totals[0][j] += (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]);
}

INLINE void multiply_strands_of(const int vectors, const product *p, const block *s, isize count,
                                range rows) {
    for (isize row = rows.begin; row < rows.end; row++) {
        const real *a = p->a + row * p->a_rows.inner_step + p->a_skip;
        const isize c_row = row * p->n;
        tile_sums totals;
        FOR_UNROLLED (int j = 0; j < vectors; j++) totals[0][j] = (vec){0};
        for (isize k = 0; k < p->k; k += DEPTH_BLOCK) {
            sum_strands(vectors, s, a + k, s->b + (p->a_skip + k) * s->b_depth,
                        min(DEPTH_BLOCK, p->k - k), count, totals);
        }
        store_tile(1, vectors, s, &c_row, s->first_column, s->columns, totals);
    }
}

static void multiply_by_strands(const product *p, range rows) {
    block s;
    s.c = p->c, s.then = p->then;
    for (isize panel = 0; panel < count_panels(p->n); panel++) {
        if (p->packed) select_packed_panel(&s, p->b.data, p->packed, p->n, panel);
        else select_plain_panel(&s, p->b.data, p->b.row_step, p->n, panel);
        if (p->n < LANES && !p->packed) {
            multiply_strands_of(1, p, &s, p->n, rows);
            return;
        }
        FOR_UNROLLED (int vectors = 1; vectors <= MAX_VECTORS; vectors++)
            if (vectors == ceil_div(s.columns, LANES))
                multiply_strands_of(vectors, p, &s, LANES, rows);
    }
}
