/* A block of a regression's rows as features, in a thread's cache. */
#pragma once

#include "logistic.h"
#include "multiply.h"
#include "source.h"

INLINE void copy_strided(const source_type source, const regression_pass *pass, range rows,
                         real *to) {
    const regression *r = pass->problem;
    const isize step = r->row_step * pass->every, count = rows.end - rows.begin;
    if (r->column_step == 1) {
        for (isize i = rows.begin; i < rows.end; i++, to += pass->stride) {
            for (isize j = 0; j < r->columns; j++)
                to[j] = read_source(source, r->values, i * step + j);
        }
        return;
    }
    for (isize j = 0; j < r->columns; j++) {
        const isize first = rows.begin * step + j * r->column_step;
        for (isize i = 0; i < count; i++)
            to[i * pass->stride + j] = read_source(source, r->values, first + i * step);
    }
}

static void copy_rows(const regression_pass *pass, range rows, real *to) {
    const regression *r = pass->problem;
    const real *values = r->values;
    if (r->positions) {
        for (isize i = rows.begin; i < rows.end; i++, to += pass->stride) {
            const int64_t *start = r->row_starts + i * pass->every;
            memset(to, 0, r->columns * sizeof(real));
            for (isize at = start[0]; at < start[1]; at++) to[r->positions[at]] = values[at];
        }
    } else if (r->source == SOURCE_FLOAT64 && r->row_step * pass->every == 1) {
        store_transposed(values + rows.begin, r->columns, rows.end - rows.begin, r->column_step, to,
                         pass->stride, false);
    } else {
        FOR_UNROLLED (source_type source = 0; source <= SOURCE_INT64; source++) {
            if (source == r->source) copy_strided(source, pass, rows, to);
        }
    }
}

enum { ROW_GROUP = 4 };

/* Scales a group of rows, and takes their dot products with the optional coefficients on the way.
 */
INLINE void scale_rows(const int rows, const regression *r, const real *from, isize step, real *to,
                       isize stride, const real *coefficients, real *logits, isize ahead) {
    const real *center = r->center, *scale = r->scale;
    const isize columns = r->columns, features = r->features;
    vec sums[ROW_GROUP] = {0};
    isize j = 0;
#define SCALE(x, factors)                                                     \
    const vec middle = load(center + j), size = load(scale + j),              \
              factor = coefficients ? factors : size;                         \
    EACH_ROW (i) {                                                            \
        const vec z = (x - middle) * size;                                    \
        store(to + i * stride + j, z), sums[i] = mul_add(z, factor, sums[i]); \
    }
    for (; j + LANES <= columns; j += LANES) {
        FOR_UNROLLED (int i = 0; i < rows * LANES; i += 8)
            __builtin_prefetch(from + ahead + j * rows + i, 0, 2);
        SCALE(load(from + i * step + j), load(coefficients + j));
    }
    if (j < features) {
        SCALE(load_some(from + i * step + j, (columns - j) & (LANES - 1)),
              load_some(coefficients + j, features - j));
    }
#undef SCALE
    if (coefficients)
        EACH_ROW (i) logits[i] = lane_sum(sums[i])[0];
}

/* Writes the rows' features to z; `spare` is as large. Without a rotation, it can also give each
 * row's logit for one row of coefficients. */
static void load_features(const regression_pass *pass, range rows, real *z, real *spare,
                          const real *coefficients, real *logits, void *scratch) {
    const regression r = *pass->problem;
    const isize stride = pass->stride, count = rows.end - rows.begin;
    const bool in_place = !r.positions && r.source == SOURCE_FLOAT64 && r.column_step == 1;
    const isize step = in_place ? r.row_step * pass->every : stride;
    real *to = r.rotation ? spare : z;
    const real *from = in_place ? (const real *)r.values + rows.begin * step : to;
    if (!in_place) copy_rows(pass, rows, to);
    /* The next block arrives while this one is worked on. */
    const isize ahead = in_place ? min(count, 3072 / stride + ROW_GROUP) * step : 0;
    isize i = 0;
    for (; i + ROW_GROUP <= count; i += ROW_GROUP)
        scale_rows(ROW_GROUP, &r, from + i * step, step, to + i * stride, stride, coefficients,
                   logits + i, ahead);
    for (; i < count; i++)
        scale_rows(1, &r, from + i * step, step, to + i * stride, stride, coefficients, logits + i,
                   0);
    if (!r.rotation) return;
    product p = plain_product(count, r.features, r.features, (matrix){to, stride, 1},
                              (matrix){r.rotation, r.features, 1}, z);
    p.c_rows = evenly(stride);
    multiply(&p, 0, 1, scratch);
}

static void load_row_weights(const regression_pass *pass, range rows, real *weights) {
    const real *given = pass->problem->row_weights;
    const isize every = pass->every;
    for (isize i = rows.begin; i < rows.end; i++)
        *weights++ = every * (given ? given[i * every] : 1);
}

/* dweight (3, columns) = the weighted sums of z, of z², and of |x·(x - 1)|, which is 0 only for an
 * indicator. x is a regression_pass with a scale of 1, and y its work space. Shares split the rows.
 */
static void column_moments(const task *t) {
    const regression_pass *pass = t->arrays.x;
    const isize columns = pass->problem->columns;
    const range own = split(t->rows, t->share, t->shares);
    real *z = t->arrays.y, *weights = z + pass->block * pass->stride, *totals = t->arrays.dweight;
    if (t->part) return;
    memset(totals, 0, 3 * columns * sizeof(real));
    for (isize first = own.begin; first < own.end; first += pass->block) {
        const range rows = {first, min(first + pass->block, own.end)};
        load_features(pass, rows, z, NULL, NULL, weights, NULL);
        load_row_weights(pass, rows, weights);
        EACH_VECTOR(j, n, 0, columns, {
            const vec center = load_some(pass->problem->center + j, n);
            vec sums[3] = {0};
            for (isize i = 0; i < rows.end - first; i++) {
                const vec value = load(z + i * pass->stride + j), x = value + center,
                          weight = splat(weights[i]);
                sums[0] += weight * value;
                sums[1] += weight * value * value;
                sums[2] -= weight * negative_magnitude(x * (x - 1));
            }
            FOR_UNROLLED (int s = 0; s < 3; s++) {
                store_some(totals + s * columns + j,
                           load_some(totals + s * columns + j, n) + sums[s], n);
            }
        });
    }
}
