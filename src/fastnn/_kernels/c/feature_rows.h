/* A block of a regression's rows as features, in a thread's cache. */
#pragma once

#include "logistic.h"
#include "multiply.h"
#include "source.h"

INLINE void copy_strided(const source_type source, const regression_pass *pass, range rows,
                         real *to) {
    const regression *r = pass->problem;
    const isize step = r->row_step * pass->every, count = rows.end - rows.begin;
    const isize columns = r->columns;
    const void *values = r->values;
    if (r->column_step == 1) {
        for (isize i = rows.begin; i < rows.end; i++, to += pass->stride) {
            isize j = 0;
            for (; j + LANES <= columns; j += LANES)
                store(to + j, load_source(source, values, i * step + j));
            for (; j < columns; j++) to[j] = read_source(source, values, i * step + j);
        }
        return;
    }
    for (isize j = 0; j < columns; j++) {
        const isize first = rows.begin * step + j * r->column_step;
        for (isize i = 0; i < count; i++)
            to[i * pass->stride + j] = read_source(source, values, first + i * step);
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

enum { ROW_GROUP = 8 };

typedef float rough_real __attribute__((may_alias));
typedef float rough_vec __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Rows of x as doubles, where they lie or in a copy. */
typedef struct {
    const real *x, *center, *scale;
    isize count, columns, step;
    bool intercept;
    isize ahead; /* from a row to one that will soon be wanted */
} raw_rows;

static raw_rows read_rows(const regression_pass *pass, range rows, real *room) {
    const regression *r = pass->problem;
    raw_rows raw = {.x = room,
                    .center = r->center,
                    .scale = r->scale,
                    .count = rows.end - rows.begin,
                    .columns = r->columns,
                    .step = pass->stride,
                    .intercept = r->features > r->columns};
    if (r->positions || r->source != SOURCE_FLOAT64 || r->column_step != 1) {
        copy_rows(pass, rows, room);
        return raw;
    }
    raw.step = r->row_step * pass->every, raw.x = (const real *)r->values + rows.begin * raw.step;
    raw.ahead = min(raw.count, 3072 / pass->stride + ROW_GROUP) * raw.step;
    return raw;
}

/* Runs the statement for each group of the rows, with `rows` of them from `top` on. */
#define EACH_GROUP(raw, top, rows, ...)                                          \
    do {                                                                         \
        isize top = 0;                                                           \
        for (const int rows = ROW_GROUP; top + rows <= raw.count; top += rows) { \
            __VA_ARGS__;                                                         \
        }                                                                        \
        for (const int rows = 1; top < raw.count; top++) {                       \
            __VA_ARGS__;                                                         \
        }                                                                        \
    } while (0)

/* Which of a later group's memory a sweep asks for. Two sweeps of a block can share the wait. */
enum { FETCH_NONE, FETCH_FIRST_HALF, FETCH_SECOND_HALF, FETCH_ALL };

/* gaps = x - center, at `n` columns of a group. */
INLINE void load_gaps(const raw_rows *raw, isize top, const int rows, isize j, isize n,
                      const int fetch, vec gaps[ROW_GROUP]) {
    const real *x = raw->x + top * raw->step;
    FOR_UNROLLED (int half = 0; half < 2; half++) {
        const real *later = x + raw->ahead + rows / 2 * (half * raw->step + j);
        FOR_UNROLLED (int i = 0; i < rows / 2 * LANES; i += 8)
            if (fetch >> half & 1) __builtin_prefetch(later + i, 0, 2);
    }
    EACH_ROW (i) gaps[i] = load_some(x + i * raw->step + j, n) - load(raw->center + j);
}

/* logits = features·coefficients */
static void dot_features(const raw_rows raw, const real *coefficients, real *logits) {
    const real offset = raw.intercept ? raw.scale[raw.columns] * coefficients[raw.columns] : 0;
    EACH_GROUP(raw, top, rows, {
        vec gaps[ROW_GROUP], sums[ROW_GROUP];
        FOR_UNROLLED (int i = 0; i < ROW_GROUP; i++) sums[i] = (vec){0};
        EACH_VECTOR(j, n, 0, raw.columns, {
            const vec factor = load(raw.scale + j) * load_some(coefficients + j, n);
            load_gaps(&raw, top, rows, j, n, FETCH_FIRST_HALF, gaps);
            EACH_ROW (i) sums[i] = mul_add(gaps[i], factor, sums[i]);
        });
        FOR_UNROLLED (int i = 0; i < rows; i += LANES)
            store_some(logits + top + i, lane_sums(sums + i) + offset, rows - i);
    });
}

/* total += factors·features. It is padded, since a partial store would stall the next load. */
static void add_features(const raw_rows raw, const real *factors, real *total) {
    EACH_GROUP(raw, top, rows, {
        vec gaps[ROW_GROUP], factor[ROW_GROUP];
        EACH_ROW (i) factor[i] = splat(factors[top + i]);
        EACH_VECTOR(j, n, 0, raw.columns, {
            vec sum = {0};
            load_gaps(&raw, top, rows, j, n, FETCH_SECOND_HALF, gaps);
            EACH_ROW (i) sum = mul_add(gaps[i], factor[i], sum);
            store(total + j, mul_add(sum, load(raw.scale + j), load(total + j)));
        });
    });
    if (!raw.intercept) return;
    vec sum = {0};
    EACH_VECTOR(i, n, 0, raw.count, sum += load_some(factors + i, n));
    total[raw.columns] += lane_sum(sum)[0] * raw.scale[raw.columns];
}

/* z = each row's features, times its optional factor; if `rough`, as floats at the start of each of
 * z's rows. z may be where the rows were copied. */
INLINE void store_features(const raw_rows raw, const real *factors, real *z, isize stride,
                           const bool rough) {
    EACH_GROUP(raw, top, rows, {
        vec gaps[ROW_GROUP], factor[ROW_GROUP];
        EACH_ROW (i) factor[i] = splat(factors ? factors[top + i] : 1);
        EACH_VECTOR(j, n, 0, raw.columns, {
            const vec scale = load(raw.scale + j);
            load_gaps(&raw, top, rows, j, n, factors ? FETCH_NONE : FETCH_ALL, gaps);
            EACH_ROW (i) {
                const vec feature = gaps[i] * scale * factor[i];
                real *row = z + (top + i) * stride;
                if (rough)
                    *(rough_vec *)((rough_real *)row + j) =
                        __builtin_convertvector(feature, rough_vec);
                else store(row + j, feature);
            }
        });
    });
    for (isize i = 0; raw.intercept && i < raw.count; i++, z += stride) {
        const real feature = raw.scale[raw.columns] * (factors ? factors[i] : 1);
        if (rough) ((rough_real *)z)[raw.columns] = feature;
        else z[raw.columns] = feature;
    }
}

/* z = the features after any rotation; `spare` is as large. */
static void load_features(const regression_pass *pass, range rows, real *z, real *spare,
                          void *scratch) {
    const regression *r = pass->problem;
    real *to = r->rotation ? spare : z;
    store_features(read_rows(pass, rows, to), NULL, to, pass->stride, false);
    if (!r->rotation) return;
    product p =
        plain_product(rows.end - rows.begin, r->features, r->features,
                      (matrix){to, pass->stride, 1}, (matrix){r->rotation, r->features, 1}, z);
    /* The rotation cancels many digits, so a row must round alike in a block of any size. */
    p.c_rows = evenly(pass->stride), p.stream_b = false;
    multiply_panels(&p, (range){0, p.m}, (range){0, count_panels(p.n)}, scratch);
}

static void load_row_weights(const regression_pass *pass, range rows, real *weights) {
    const real *given = pass->problem->row_weights;
    const isize every = pass->every;
    for (isize i = rows.begin; i < rows.end; i++)
        *weights++ = every * (given ? given[i * every] : 1);
}

INLINE void add_moments(const raw_rows *raw, isize top, const int rows, isize j, isize n,
                        const real *weights, real *totals, isize stride) {
    vec gaps[ROW_GROUP], sums[3] = {0};
    load_gaps(raw, top, rows, j, n, FETCH_ALL, gaps);
    EACH_ROW (i) {
        const vec x = gaps[i] + load(raw->center + j), weight = splat(weights[top + i]);
        sums[0] += weight * gaps[i];
        sums[1] = mul_add(weight * gaps[i], gaps[i], sums[1]);
        sums[2] = mul_add(-weight, negative_magnitude(mul_add(x, x, -x)), sums[2]);
    }
    FOR_UNROLLED (int s = 0; s < 3; s++, totals += stride)
        store(totals + j, load(totals + j) + sums[s]);
}

/* dweight (3, columns) = the weighted sums of x - center, of its square, and of |x·(x - 1)|, which
 * is 0 only for an indicator. x is a regression_pass, and y its work space. Shares split the rows.
 */
static void column_moments(const task *t) {
    const regression_pass *pass = t->arrays.x;
    const isize columns = pass->problem->columns, stride = pass->stride;
    const range own = split(t->rows, t->share, t->shares);
    real *totals = t->arrays.y, *z = totals + 3 * stride, *weights = z + pass->block * stride;
    if (t->part) return;
    memset(totals, 0, 3 * stride * sizeof(real));
    for (isize first = own.begin; first < own.end; first += pass->block) {
        const range block = {first, min(first + pass->block, own.end)};
        const raw_rows raw = read_rows(pass, block, z);
        load_row_weights(pass, block, weights);
        EACH_GROUP(raw, top, rows, {
            EACH_VECTOR(j, n, 0, columns,
                        add_moments(&raw, top, rows, j, n, weights, totals, stride));
        });
    }
    for (isize s = 0; s < 3; s++)
        memcpy((real *)t->arrays.dweight + s * columns, totals + s * stride,
               columns * sizeof(real));
}
