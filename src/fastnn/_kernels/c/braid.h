/* Products with at most half a vector of columns, whose depth is too short for dots. Each column
 * takes a braid of 2 or 4 lanes, which sum neighbouring terms of the depth side by side. */
#pragma once

#include "product.h"

INLINE isize depth_run(const product *p) { return min(p->k, p->a_depth.inner); }

/* How many lanes each column would get; 1 if the product does not suit braids. */
INLINE isize braid_width(const product *p) {
    const bool b_has_rows = p->packed || p->b.column_step == 1 || p->n == 1;
    const bool whole_runs = p->a_depth.inner_step == 1 && (!p->a_skip || is_even(&p->a_depth));
    /* A packed B may meet one thread's rows alone, so their number must not decide. */
    const bool repaid = p->packed || p->m >= 2 * MAX_ROWS;
    if (!b_has_rows || !whole_runs || !repaid || p->k > DEPTH_BLOCK) return 1;
    const isize most = min(LANES / p->n, depth_run(p));
    return most < 2 || p->k % depth_run(p) ? 1 : most < 4 ? 2 : 4;
}

/* Where a run ends within a braid, a last braid moves back to fit. Those come after the full
 * ones, and count only the lanes that are `fresh`. */
typedef struct {
    isize full, all;
    ivec fresh;
    const isize *offsets;
    const vec *b;
} braids;

/* B's rows from `row` on, with their columns interleaved. */
INLINE vec braid_of_b(const int width, matrix b, isize row, isize n) {
    const ivec lane = lane_numbers();
    vec braid = {0};
    FOR_UNROLLED (int i = 0; i < width; i++) {
        const vec line = load_some(b.data + (row + i) * b.row_step, n);
        braid = choose((lane & (width - 1)) == i, shuffle(line, line, lane / width), braid);
    }
    return braid;
}

INLINE braids list_braids(const int width, const product *p, multiply_scratch *scratch) {
    const isize run = depth_run(p), rest = run % width, full = p->k / run * (run / width);
    const ivec fresh = (lane_numbers() & (width - 1)) >= splat_whole(width - rest);
    const matrix b = narrow_b(p);
    vec *to = (vec *)scratch->b;
    isize *offsets = scratch->a_depth, next = 0, last = full;
    for (isize k = 0, start; k < p->k; k += run) {
        list_offsets(&p->a_depth, p->a_skip + k, 1, &start);
        for (isize i = 0; i + width <= run; i += width, next++)
            offsets[next] = start + i, to[next] = braid_of_b(width, b, k + i, p->n);
        if (!rest) continue;
        offsets[last] = start + run - width;
        to[last++] = keep(fresh, braid_of_b(width, b, k + run - width, p->n));
    }
    return (braids){full, last, fresh, offsets, to};
}

/* Leaves each row's results in the first lanes of its one sum. */
INLINE void sum_braids(const int width, const real *a[MAX_ROWS], const braids *terms,
                       tile_sums sums) {
    const int rows = MAX_ROWS;
    const ivec lane = lane_numbers();
    EACH_ROW (i) {
        sums[i][0] = (vec){0};
        PIN(a[i]);
    }
    const isize *k = terms->offsets;
    const vec *b = terms->b;
    for (const isize *end = k + terms->full; k < end; k++, b++) {
        EACH_ROW (i) sums[i][0] = mul_add(load_repeated(a[i] + *k, width), *b, sums[i][0]);
    }
    for (const isize *end = terms->offsets + terms->all; k < end; k++, b++) {
        EACH_ROW (i) {
            const vec left = keep(terms->fresh, load_repeated(a[i] + *k, width));
            sums[i][0] = mul_add(left, *b, sums[i][0]);
        }
    }
    EACH_ROW (i) {
        vec sum = sums[i][0];
        FOR_UNROLLED (int gap = 1; gap < width; gap *= 2) sum += shuffle(sum, sum, lane ^ gap);
        sums[i][0] = shuffle(sum, sum, lane * width & (LANES - 1));
    }
}

INLINE void multiply_braids_of(const int width, const product *p, range rows,
                               multiply_scratch *scratch) {
    const braids terms = list_braids(width, p, scratch);
    const block s = {.columns = p->n, .c = p->c, .then = p->then};
    for (isize top = rows.begin; top < rows.end; top += ROW_BLOCK) {
        const isize count = min(ROW_BLOCK, rows.end - top);
        list_offsets(&p->a_rows, top, count, scratch->a_rows);
        list_offsets(&p->c_rows, top, count, scratch->c_rows);
        /* A last tile repeats its last row, and stores the same results again. */
        for (isize i = count; i % MAX_ROWS; i++)
            scratch->a_rows[i] = scratch->a_rows[i - 1],
            scratch->c_rows[i] = scratch->c_rows[i - 1];
        for (isize row = 0; row < count; row += MAX_ROWS) {
            const real *a[MAX_ROWS];
            FOR_UNROLLED (int i = 0; i < MAX_ROWS; i++) a[i] = p->a + scratch->a_rows[row + i];
            tile_sums sums;
            sum_braids(width, a, &terms, sums);
            store_tile(MAX_ROWS, 1, &s, scratch->c_rows + row, 0, s.columns, sums);
        }
    }
}

static __attribute__((noinline)) void multiply_by_braids(const product *p, range rows,
                                                         multiply_scratch *scratch) {
    if (LANES >= 4 && braid_width(p) == 4) multiply_braids_of(4, p, rows, scratch);
    else multiply_braids_of(2, p, rows, scratch);
}
