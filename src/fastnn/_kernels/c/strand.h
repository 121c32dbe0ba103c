/* Products from plain_product with very few rows and columns, summed in several strands. */
#pragma once

#include "product.h"

enum { STRANDS = 4, STRAND_VECTORS = 3 };

/* Whether a tile would have so few sums that each waited for its last product. The answer follows
 * the number of rows, so that must not follow the number of threads. */
INLINE bool suits_strands(const product *p) {
    const bool has_rows =
        is_even(&p->a_rows) && p->a_depth.inner_step == 1 && (p->packed || p->b.column_step == 1);
    return has_rows && p->m * ceil_div(p->n, LANES) <= STRAND_VECTORS && p->k >= 8 * STRANDS;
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
        store_tile(1, vectors, s, &c_row, 0, totals);
    }
}

static void multiply_by_strands(const product *p, range rows) {
    block s = {.c = p->c, .then = p->then};
    if (p->packed) select_packed_panel(&s, p->b.data, p->packed, p->n, 0);
    else select_plain_panel(&s, p->b.data, p->b.row_step, p->n, 0);
    if (p->n < LANES && !p->packed) multiply_strands_of(1, p, &s, p->n, rows);
    else if (p->n <= LANES) multiply_strands_of(1, p, &s, LANES, rows);
    else if (p->n <= 2 * LANES) multiply_strands_of(2, p, &s, LANES, rows);
    else multiply_strands_of(3, p, &s, LANES, rows);
}
