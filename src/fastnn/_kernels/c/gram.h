/* Symmetric products, of which only the upper triangle is computed. */
#pragma once

#include "multiply.h"

/* The rows of this task's part of a triangle, cut into equal areas. */
INLINE range triangle_part(const task *t, isize side) {
    return (range){side - (isize)(side * sqrt((double)(t->parts - t->part) / t->parts)),
                   side - (isize)(side * sqrt((double)(t->parts - t->part - 1) / t->parts))};
}

/* c += aᵀ·b, for (depth, side) matrices whose rows are `step` apart. Some sums below the diagonal
 * are added too, and some are not. */
static void add_upper_product(const task *t, const real *a, const real *b, isize depth, isize side,
                              isize step, real *c, isize c_step) {
    const range rows = triangle_part(t, side);
    const isize panels = count_panels(side);
    product p = plain_product(side, depth, side, (matrix){a, 1, step}, (matrix){b, step, 1}, c);
    p.c_rows = evenly(c_step), p.then.accumulate = p.upper = true;
    p.in_cache = depth * step * REAL_BYTES <= 128 * 1024;
    if (rows.begin == rows.end) return;
    multiply_panels(&p, rows, (range){min(rows.begin / PANEL, panels - 1), panels}, t->scratch);
}

/* y (inputs, inputs) += xᵀ·other, on and above the diagonal. The rows of y are `outputs` apart, and
 * the others' x_row. */
static void add_gram(const task *t) {
    const isize side = t->options->inputs, step = t->options->x_row;
    add_upper_product(t, t->arrays.x, t->arrays.other, t->rows, side, step, t->arrays.y,
                      t->options->outputs);
}

#if REAL_BYTES == 8
/* A band of Cholesky's H = UᵀU. y is `rows` rows of `inputs` values from the diagonal on, x_row
 * apart, from which add_gram has taken the earlier bands' products. It becomes U's rows, and
 * `other` their negatives. A pivot that is not positive gives NaN. */
static void cholesky_band(const task *t) {
    const isize width = t->options->inputs, step = t->options->x_row;
    real *band = t->arrays.y, *negatives = t->arrays.other;
    for (isize i = 0; i < t->rows; i++) {
        real *line = band + i * step;
        /* Four earlier rows at a time, to spare loads and stores of this one. */
        for (isize k = 0; k < i; k += 4) {
            vec factors[4];
            const real *rows[4];
            FOR_UNROLLED (int n = 0; n < 4; n++) {
                factors[n] = splat(k + n < i ? negatives[(k + n) * step + i] : 0);
                rows[n] = band + min(k + n, i - 1) * step;
            }
            EACH_VECTOR(j, count, i, width, {
                vec sum = load_some(line + j, count);
                FOR_UNROLLED (int n = 0; n < 4; n++)
                    sum = mul_add(factors[n], load_some(rows[n] + j, count), sum);
                store_some(line + j, sum, count);
            });
        }
        const real scale = line[i] > 0 ? 1 / sqrt(line[i]) : NAN;
        for (isize j = i; j < width; j++) negatives[i * step + j] = -(line[j] *= scale);
    }
}
#endif
