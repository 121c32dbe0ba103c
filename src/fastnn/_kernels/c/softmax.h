/* Softmax and its relatives, along the axis `inputs` of (rows, lines, inputs, positions).
 *
 * Each is written once, for a bundle of vectors. Either the lanes hold separate problems, or they
 * hold one long row between them. Short rows are transposed, to be of the first kind. */
#pragma once

#include "vector_math.h"

typedef struct {
    bool one_row;
    isize length; /* of the axis */
    isize step;   /* between the axis's values, for separate problems */
    isize lanes;  /* how many separate problems */
    const real *x, *dy;
    real *result;
} bundle;

/* Runs the statement for each vector of the bundle, with `count` values at offset `at`. */
#define EACH_OF_BUNDLE(b, at, count, ...)                                           \
    if (b.one_row) {                                                                \
        EACH_VECTOR(at, count, 0, b.length, __VA_ARGS__);                           \
    } else {                                                                        \
        for (isize at = 0, count = b.lanes; at < b.length * b.step; at += b.step) { \
            __VA_ARGS__;                                                            \
        }                                                                           \
    }

/* Like load_some, with -inf past the end of a row: it adds nothing to a maximum or to Σ exp. */
INLINE vec load_logits(bundle b, isize at, isize count) {
    vec x = load_some(b.x + at, count);
    return b.one_row && count < LANES ? choose(first_lanes(count), x, splat(-INFINITY)) : x;
}

/* A sum that moves its recent terms to the total in blocks, so that long ones do not drift. */
typedef struct {
    vec total, recent;
    unsigned terms;
} running_sum;

INLINE void add_term(running_sum *sum, vec term) {
    sum->recent += term;
    if (++sum->terms % 256 == 0) sum->total += sum->recent, sum->recent = (vec){0};
}

INLINE vec bundle_total(bundle b, running_sum sum) {
    return b.one_row ? lane_sum(sum.total + sum.recent) : sum.total + sum.recent;
}

/* The maximum of the numbers, passing over NaN. */
INLINE vec bundle_max(bundle b) {
    vec top = splat(-INFINITY);
    EACH_OF_BUNDLE(b, at, count, top = larger(load_logits(b, at, count), top));
    return b.one_row ? lane_max(top) : top;
}

INLINE void log_softmax_bundle(bundle b) {
    /* The maximum's own term, 1, stays out of the sum, so that log1p sees the small ones. */
    const vec top = bundle_max(b);
    running_sum others = {0}, maxima = {0};
    EACH_OF_BUNDLE(b, at, count, {
        vec shifted = load_logits(b, at, count) - top;
        add_term(&others, drop(shifted == 0, exp_nonpositive(shifted)));
        maxima.total += keep(shifted == 0, splat(1));
    });
    const vec log_sum = log1p_nonnegative(bundle_total(b, others) + (bundle_total(b, maxima) - 1));
    EACH_OF_BUNDLE(b, at, count,
                   store_some(b.result + at, load_some(b.x + at, count) - top - log_sum, count));
}

INLINE void softmax_bundle(bundle b) {
    const vec top = bundle_max(b);
    running_sum sum = {0};
    EACH_OF_BUNDLE(b, at, count, {
        vec term = exp_nonpositive(load_logits(b, at, count) - top);
        store_some(b.result + at, term, count);
        add_term(&sum, term);
    });
    const vec scale = 1 / bundle_total(b, sum);
    EACH_OF_BUNDLE(b, at, count,
                   store_some(b.result + at, load_some(b.result + at, count) * scale, count));
}

/* x is log_softmax's output. */
INLINE void log_softmax_gradient_bundle(bundle b) {
    running_sum sum = {0};
    EACH_OF_BUNDLE(b, at, count, add_term(&sum, load_some(b.dy + at, count)));
    const vec total = bundle_total(b, sum);
    EACH_OF_BUNDLE(b, at, count, {
        vec probability = exp_nonpositive(load_some(b.x + at, count));
        store_some(b.result + at, mul_add(probability, -total, load_some(b.dy + at, count)), count);
    });
}

/* x is softmax's output. */
INLINE void softmax_gradient_bundle(bundle b) {
    running_sum sum = {0};
    EACH_OF_BUNDLE(b, at, count,
                   add_term(&sum, load_some(b.dy + at, count) * load_some(b.x + at, count)));
    const vec total = bundle_total(b, sum);
    EACH_OF_BUNDLE(b, at, count,
                   store_some(b.result + at,
                              load_some(b.x + at, count) * (load_some(b.dy + at, count) - total),
                              count));
}

/* 1 at the first maximum and 0 elsewhere; NaN throughout if there is one. */
INLINE void hardmax_bundle(bundle b) {
    const vec top = bundle_max(b);
    running_sum poison = {0};
    EACH_OF_BUNDLE(b, at, count, {
        vec x = load_some(b.x + at, count);
        poison.total += keep(x != x, x);
    });
    const vec zero = bundle_total(b, poison);
    ivec found = splat_whole(b.one_row ? -1 : 0);
    EACH_OF_BUNDLE(b, at, count, {
        ivec first = (load_some(b.x + at, count) == top) & ~found;
        store_some(b.result + at, zero + keep(first, splat(1)), count);
        found |= first;
    });
    if (b.one_row && zero[0] == 0) {
        isize first = 0;
        while (b.x[first] != top[0]) first++;
        b.result[first] = 1;
    }
}

enum { SHORT_ROW = 4 * LANES };

/* to[j][i] = from[i][j], for up to LANES rows of `length` values. */
static void rows_to_lanes(const real *from, isize rows, isize length, vec *to) {
    for (isize j = 0; j < length; j += LANES) {
        vec square[LANES];
        load_transposed(from + j, rows, length - j, length, square);
        FOR_UNROLLED (int i = 0; i < LANES; i++) to[j + i] = square[i];
    }
}

static void lanes_to_rows(const vec *from, isize rows, isize length, real *to) {
    for (isize j = 0; j < length; j += LANES) {
        vec square[LANES];
        FOR_UNROLLED (int i = 0; i < LANES; i++) square[i] = from[j + i];
        transpose(square);
        FOR_UNROLLED (int i = 0; i < LANES; i++) {
            if (i < rows) store_some(to + i * length + j, square[i], length - j);
        }
    }
}

/* Applies `function` to each of some rows of `length` values. dy may be NULL. */
INLINE void along_rows(void function(bundle), range rows, isize length, const real *x,
                       const real *dy, real *result) {
    for (isize row = rows.begin; row < rows.end; row += length < SHORT_ROW ? LANES : 1) {
        const isize at = row * length, count = min(LANES, rows.end - row);
        if (length >= SHORT_ROW) {
            function((bundle){true, length, 1, LANES, x + at, dy ? dy + at : NULL, result + at});
            continue;
        }
        vec x_lanes[SHORT_ROW], dy_lanes[SHORT_ROW];
        rows_to_lanes(x + at, count, length, x_lanes);
        if (dy) rows_to_lanes(dy + at, count, length, dy_lanes);
        function((bundle){false, length, LANES, LANES, (real *)x_lanes, (real *)dy_lanes,
                          (real *)x_lanes});
        lanes_to_rows(x_lanes, count, length, result + at);
    }
}

INLINE void along_axis(void function(bundle), const task *t, const real *dy, real *result) {
    const isize length = t->options->inputs, positions = t->options->positions;
    const isize rows = t->rows * t->options->lines;
    const real *x = t->arrays.x;
    if (positions == 1) {
        along_rows(function, part_of(t, rows, 1), length, x, dy, result);
        return;
    }
    const isize per_row = ceil_div(positions, LANES);
    const range own = part_of(t, rows * per_row, 1);
    for (isize i = own.begin; i < own.end; i++) {
        const isize position = i % per_row * LANES,
                    at = i / per_row * length * positions + position;
        const isize lanes = min(LANES, positions - position);
        function(
            (bundle){false, length, positions, lanes, x + at, dy ? dy + at : NULL, result + at});
    }
}

static void log_softmax(const task *t) { along_axis(log_softmax_bundle, t, NULL, t->arrays.y); }
static void softmax(const task *t) { along_axis(softmax_bundle, t, NULL, t->arrays.y); }
static void hardmax(const task *t) { along_axis(hardmax_bundle, t, NULL, t->arrays.y); }

static void softmax_gradient(const task *t) {
    along_axis(softmax_gradient_bundle, t, t->arrays.dy, t->arrays.dx);
}

static void log_softmax_gradient(const task *t) {
    along_axis(log_softmax_gradient_bundle, t, t->arrays.dy, t->arrays.dx);
}
