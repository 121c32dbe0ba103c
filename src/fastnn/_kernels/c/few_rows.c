/* A dense layer's whole backward pass for a few rows, in one pass over its weights.
 *
 * With so few rows the tile would spend its time starting and finishing, and the input gradient
 * would need the weights transposed. The weights are taken in bands of LANES lines. */
#include "slabs.h"
#include "update.h"

enum { LEAST_HELD = 4096 / REAL_BYTES }; /* gradients, before they update their weights */

#define EACH_LINE(line)                               \
    FOR_UNROLLED (int line = 0; line < LANES; line++) \
        if (line < lines)

/* The dot products of a row of dy with `lines` lines of the weight, each n long. */
INLINE vec dots_with_band(const real *dy, const real *weight, isize lines, isize n) {
    vec dots[LANES];
    FOR_UNROLLED (int line = 0; line < LANES; line++) dots[line] = (vec){0};
    EACH_VECTOR(j, count, 0, n, {
        const vec right = load_some(dy + j, count);
        const real *at = weight + j;
        EACH_LINE (line) {
            dots[line] = mul_add(load_some(at, count), right, dots[line]), at += n;
            PIN(at);
        }
    });
    return lane_sums(dots);
}

/* `count` columns of xᵀ·dy for `lines` columns of x. */
INLINE void multiply_band(const task *t, const real *x, const real *dy, isize lines, isize count,
                          real *to) {
    const isize inputs = t->options->inputs, n = t->options->outputs;
    vec sums[LANES];
    FOR_UNROLLED (int line = 0; line < LANES; line++) sums[line] = (vec){0};
    for (isize row = t->rows; row > 0; row--, x += inputs, dy += n) {
        const vec right = load_some(dy, count);
        EACH_LINE (line) sums[line] = mul_add(splat(x[line]), right, sums[line]);
    }
    EACH_LINE (line) {
        store_some(to, sums[line], count), to += n;
        PIN(to);
    }
}

/* Columns `top` onwards of dx, and those lines of the weight's gradient. */
INLINE void go_back_through_band(const task *t, isize top, isize lines, real *gradient) {
    const isize inputs = t->options->inputs, n = t->options->outputs;
    const real *x = (const real *)t->arrays.x + top, *dy = t->arrays.dy, *gate = t->arrays.gate;
    const real *weight = (const real *)t->arrays.weight + top * n;
    real *dx = t->arrays.dx;
    for (isize row = 0, at = top; dx && row < t->rows; row++, at += inputs) {
        enum { AHEAD = 4 * CACHE_LINE / REAL_BYTES }; /* the CPU cannot follow so many rows */
        __builtin_prefetch(x + row * inputs + AHEAD), __builtin_prefetch(dx + at + AHEAD, 1);
        const vec sums = dots_with_band(dy + row * n, weight, lines, n);
        store_some(dx + at, gate ? gated(sums, load_some(gate + at, lines)) : sums, lines);
    }
    EACH_VECTOR(j, count, 0, n, multiply_band(t, x, dy + j, lines, count, gradient + j));
}

static __attribute__((noinline)) void go_back_through(const task *t, range lines, real *gradient) {
    const isize n = t->options->outputs;
    EACH_VECTOR(top, count, lines.begin, lines.end,
                go_back_through_band(t, top, count, gradient + (top - lines.begin) * n));
}

/* The optional dx = dy·weightᵀ, through the optional gate; the optional dbias; and dweight, or
 * given a `clock`, the update that it makes. Parts split the weight's lines. A band must fit the
 * scratch. */
static void dense_backward(const task *t) {
    const isize n = t->options->outputs;
    const range own = part_of(t, t->options->inputs, LANES);
    if (t->arrays.clock) {
        const update_rule rule = rule_for(t);
        const isize span = LANES * (1 + LEAST_HELD / LANES / n);
        for (isize first = own.begin; first < own.end; first += span) {
            const range lines = {first, min(first + span, own.end)};
            go_back_through(t, lines, t->scratch); /* whose dx needs the old weights */
            update_run(&rule, t->scratch, first * n, (lines.end - first) * n);
        }
    } else {
        go_back_through(t, own, (real *)t->arrays.dweight + own.begin * n);
    }
    if (!t->arrays.dbias || t->part) return;
    EACH_VECTOR(j, count, 0, n,
                store_some((real *)t->arrays.dbias + j,
                           sum_of_slabs((const real *)t->arrays.dy + j, t->rows, n, count), count));
}
