/* Optimisers. `weight`, `moment` and `square` are laid out alike. */
#pragma once

#include "vector_math.h"

typedef enum { PLAIN_SGD, MOMENTUM, NESTEROV, ADAM } update_kind;

/* One step's constants. */
typedef struct {
    vec rate, momentum, pull1, pull2, epsilon, clip, decay, shrink;
    update_kind kind;
    real *weight, *moment, *square; /* Adam has a square, and plain SGD not even a moment */
} update_rule;

static update_rule rule_for(const task *t) {
    const step_options *o = t->options;
    const batch_clock *clock = t->arrays.clock;
    /* Adam's bias corrections are folded into the rate and epsilon. */
    const double first = t->arrays.square ? 1 - pow(o->beta1, clock->step + 1) : 1;
    const double second = t->arrays.square ? sqrt(1 - pow(o->beta2, clock->step + 1)) : 1;
    /* `other` holds the gradient's sums of squares in `slabs` pieces, if it is to be clipped. */
    double squares = 0;
    for (isize i = 0; i < o->slabs; i++) squares += ((const double *)t->arrays.other)[i];
    const double clip = o->slabs ? o->clip_norm / (sqrt(squares) + 1e-6) : 1;
    return (update_rule){.clip = splat(clip > 1 ? 1 : clip),
                         .decay = splat(o->decay),
                         .shrink = splat(1 - clock->learning_rate * o->decoupled_decay),
                         .rate = splat(-clock->learning_rate * second / first),
                         .momentum = splat(o->momentum),
                         .pull1 = splat(1 - o->beta1),
                         .pull2 = splat(1 - o->beta2),
                         .epsilon = splat(o->epsilon * second),
                         .kind = t->arrays.square    ? ADAM
                                 : !t->arrays.moment ? PLAIN_SGD
                                 : o->nesterov       ? NESTEROV
                                                     : MOMENTUM,
                         .weight = t->arrays.weight,
                         .moment = t->arrays.moment,
                         .square = t->arrays.square};
}

INLINE vec sgd_direction(const update_kind kind, const update_rule *r, vec gradient, isize i,
                         isize n) {
    if (kind == PLAIN_SGD) return gradient;
    const vec velocity = mul_add(r->momentum, load_some(r->moment + i, n), gradient);
    store_some(r->moment + i, velocity, n);
    return kind == NESTEROV ? mul_add(r->momentum, velocity, gradient) : velocity;
}

INLINE vec adam_direction(const update_rule *r, vec gradient, isize i, isize n) {
    vec mean = load_some(r->moment + i, n), power = load_some(r->square + i, n);
    mean = mul_add(r->pull1, gradient - mean, mean);
    power = mul_add(r->pull2, mul_add(gradient, gradient, -power), power);
    store_some(r->moment + i, mean, n);
    store_some(r->square + i, power, n);
    return mean / (square_root(power) + r->epsilon);
}

/* Finished sums for a rectangle of a matrix. */
typedef struct {
    const real *sums;
    isize step; /* between their rows */
    isize top, left, rows, columns;
} cell;

/* The same cell as one long row, if it has whole rows of a matrix so wide. */
INLINE cell as_one_run(cell c, isize width) {
    if (c.columns == width && c.step == width) c.columns *= c.rows, c.rows = 1;
    return c;
}

INLINE void update_vector(const update_kind kind, const update_rule *r, const real *sums, isize i,
                          isize n) {
    const vec weight = load_some(r->weight + i, n);
    const vec gradient = mul_add(r->decay, weight, r->clip * load_some(sums, n));
    const vec direction =
        kind == ADAM ? adam_direction(r, gradient, i, n) : sgd_direction(kind, r, gradient, i, n);
    store_some(r->weight + i, mul_add(r->rate, direction, r->shrink * weight), n);
}

INLINE void update_rows(const update_kind kind, const update_rule *r, cell gradients, isize width,
                        isize ahead) {
    enum { LINE = CACHE_LINE / REAL_BYTES };
    for (isize row = 0; row < gradients.rows; row++, gradients.sums += gradients.step) {
        const isize first = (gradients.top + row) * width + gradients.left;
        for (isize j = 0;; j += LINE) {
            __builtin_prefetch(r->weight + first + j + ahead, 1);
            if (kind != PLAIN_SGD) __builtin_prefetch(r->moment + first + j + ahead, 1);
            if (kind == ADAM) __builtin_prefetch(r->square + first + j + ahead, 1);
            if (j + LINE > gradients.columns) {
                EACH_VECTOR(at, n, j, gradients.columns,
                            update_vector(kind, r, gradients.sums + at, first + at, n));
                break;
            }
            FOR_UNROLLED (int at = 0; at < LINE; at += LANES)
                update_vector(kind, r, gradients.sums + j + at, first + j + at, LANES);
        }
    }
}

/* Updates a cell of weights whose rows are `width` long, and fetches those `ahead` further on. */
static void update_cell(const update_rule *rule, cell gradients, isize width, isize ahead) {
    gradients = as_one_run(gradients, width);
    const update_rule copy = *rule; /* which the stores cannot change */
    FOR_UNROLLED (int kind = PLAIN_SGD; kind <= ADAM; kind++)
        if (kind == (int)copy.kind) update_rows(kind, &copy, gradients, width, ahead);
}

/* The same for `count` neighbouring weights, from the `first` on. */
INLINE void update_run(const update_rule *rule, const real *gradients, isize first, isize count) {
    enum { AHEAD = 256 };
    update_cell(rule, (cell){gradients, 0, 0, first, 1, count}, 0, AHEAD);
}

/* One update of `inputs` weights from their gradient dweight. */
static void update(const task *t) {
    const update_rule rule = rule_for(t);
    const range own = part_of(t, t->options->inputs, 4 * LANES);
    const real *gradients = (const real *)t->arrays.dweight + own.begin;
    update_run(&rule, gradients, own.begin, own.end - own.begin);
}
