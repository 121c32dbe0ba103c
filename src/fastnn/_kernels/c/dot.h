/* Products with so few columns that the tile would leave most lanes empty. These run the vectors
 * along the depth instead. */
#pragma once

#include "braid.h"

enum { DOT_ROWS = 4, DOT_COLUMNS = 3 };

INLINE bool suits_dots(const product *p) {
    const isize run = depth_run(p);
    if (p->a_depth.inner_step != 1 || !is_narrow(p->n, LANES)) return false;
    /* Each dot ends in a sum across lanes, which a short one does not repay. */
    if (braid_width(p) > 1 && p->k < 4 * LANES * p->n) return false;
    /* A small saving repays neither short runs nor transposing B for a few rows. */
    const bool b_is_cheap = !p->packed && (p->b.row_step == 1 || p->m >= 256);
    return (p->n == 1 || 2 * p->n < LANES) ? run >= 2 * LANES : run >= 32 * LANES && b_is_cheap;
}

/* Stretches of A's depth that are contiguous in memory. */
typedef struct {
    isize count;
    isize offset[DOT_DEPTH / LANES], length[DOT_DEPTH / LANES];
} depth_runs;

/* Dot products of DOT_ROWS rows of A with `columns` rows of bᵀ, which are `step` apart. */
INLINE void dot_tile(const int columns, const real *a[DOT_ROWS], const depth_runs *runs,
                     const real *b, isize step, real results[DOT_ROWS][2 * LANES], isize column) {
    vec sums[DOT_ROWS][DOT_COLUMNS] = {0};
    for (isize run = 0; run < runs->count; b += runs->length[run++]) {
        EACH_VECTOR(
            k, count, 0, runs->length[run], FOR_UNROLLED (int i = 0; i < DOT_ROWS; i++) {
                vec left = load_some(a[i] + runs->offset[run] + k, count);
                PIN_VECTOR(left);
                FOR_UNROLLED (int j = 0; j < columns; j++) {
                    sums[i][j] = mul_add(left, load_some(b + j * step + k, count), sums[i][j]);
                }
            });
    }
    FOR_UNROLLED (int i = 0; i < DOT_ROWS; i++) {
        FOR_UNROLLED (int j = 0; j < columns; j++) results[i][column + j] = lane_sum(sums[i][j])[0];
    }
}

/* Writes the first `n` of one row's sums to C. */
INLINE void finish_dots(const epilogue *then, const real *sums, isize n, real *c, isize offset) {
    for (isize j = 0; j < n; j++) {
        real sum = sums[j];
        if (then->accumulate) sum += c[offset + j];
        if (then->bias) sum += then->bias[j];
        if (then->rectify && sum < 0) sum = 0;
        c[offset + j] = then->gate && then->gate[offset + j] <= 0 ? 0 : sum;
    }
}

static void multiply_by_dots(const product *p, range rows, multiply_scratch *scratch) {
    const matrix b = narrow_b(p);
    const isize depth_block = even_block(p->k, DOT_DEPTH), run = p->a_depth.inner;
    for (isize k = 0; k < p->k; k += depth_block) {
        const isize depth = min(depth_block, p->k - k), start = p->a_skip + k;
        const epilogue then = epilogue_at(p, k, depth);
        depth_runs runs;
        runs.count = 0;
        for (isize at = start; at < start + depth; at += runs.length[runs.count++]) {
            list_offsets(&p->a_depth, at, 1, &runs.offset[runs.count]);
            runs.length[runs.count] = min(start + depth - at, run - at % run);
        }
        const real *columns = b.data + k * b.row_step;
        const isize step = b.row_step == 1 ? b.column_step : depth;
        if (b.row_step != 1 && b.column_step == 1) {
            store_transposed(columns, depth, p->n, b.row_step, scratch->b, depth, false);
            columns = scratch->b;
        } else if (b.row_step != 1) {
            for (isize j = 0; j < p->n; j++) {
                for (isize i = 0; i < depth; i++) {
                    scratch->b[j * depth + i] = columns[i * b.row_step + j * b.column_step];
                }
            }
            columns = scratch->b;
        }

        for (isize top = rows.begin; top < rows.end; top += ROW_BLOCK) {
            const isize count = min(ROW_BLOCK, rows.end - top);
            list_offsets(&p->a_rows, top, count, scratch->a_rows);
            list_offsets(&p->c_rows, top, count, scratch->c_rows);
            for (isize row = 0; row < count; row += DOT_ROWS) {
                const real *a[DOT_ROWS];
                real sums[DOT_ROWS][2 * LANES];
                FOR_UNROLLED (int i = 0; i < DOT_ROWS; i++) {
                    a[i] = p->a + scratch->a_rows[min(row + i, count - 1)];
                }
                for (isize j = 0, taken; j < p->n; j += taken) {
                    taken = even_block(p->n - j, DOT_COLUMNS);
                    FOR_UNROLLED (int width = 1; width <= DOT_COLUMNS; width++) {
                        if (width == taken)
                            dot_tile(width, a, &runs, columns + j * step, step, sums, j);
                    }
                }
                for (isize i = 0; i < min(DOT_ROWS, count - row); i++) {
                    finish_dots(&then, sums[i], p->n, p->c, scratch->c_rows[row + i]);
                }
            }
        }
    }
}
