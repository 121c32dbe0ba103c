/* Symmetric products, of which only the upper triangle is computed. */
#pragma once

#include "multiply.h"

/* The rows of this task's part of a triangle, cut into equal areas. */
INLINE range
triangle_part(const task *t, isize side) {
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
    if (rows.begin == rows.end) return;
    multiply_panels(&p, false, rows, (range){min(rows.begin / PANEL, panels - 1), panels},
                    t->scratch);
}

/* y (inputs, inputs) += xᵀ·x, on and above the diagonal. */
static void add_gram(const task *t) {
    const isize side = t->options->inputs;
    add_upper_product(t, t->arrays.x, t->arrays.x, t->rows, side, side, t->arrays.y, side);
}
