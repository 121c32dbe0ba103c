/* Optimisers: one update of `inputs` weights from their gradient dweight. */
#include "vector_math.h"

static void sgd(const task *t) {
    const step_options *o = t->options;
    const batch_clock *clock = t->arrays.clock;
    const vec rate = splat(-clock->learning_rate), momentum = splat(o->momentum);
    const bool nesterov = o->nesterov;
    const real *dweight = t->arrays.dweight;
    real *weight = t->arrays.weight, *moment = t->arrays.moment;
    const range own = part_of(t, o->inputs, 4 * LANES);
    EACH_VECTOR(i, n, own.begin, own.end, {
        vec direction = load_some(dweight + i, n);
        if (moment) {
            vec velocity = mul_add(momentum, load_some(moment + i, n), direction);
            store_some(moment + i, velocity, n);
            direction = nesterov ? mul_add(momentum, velocity, direction) : velocity;
        }
        store_some(weight + i, mul_add(rate, direction, load_some(weight + i, n)), n);
    });
}

static void adam(const task *t) {
    const step_options *o = t->options;
    const batch_clock *clock = t->arrays.clock;
    /* Both bias corrections are folded into the rate and epsilon. */
    const double root = sqrt(1 - pow(o->beta2, clock->step + 1));
    const vec rate = splat(-clock->learning_rate * root / (1 - pow(o->beta1, clock->step + 1)));
    const vec epsilon = splat(o->epsilon * root);
    const vec pull1 = splat(1 - o->beta1), pull2 = splat(1 - o->beta2);
    const real *dweight = t->arrays.dweight;
    real *weight = t->arrays.weight, *moment = t->arrays.moment, *square = t->arrays.square;
    const range own = part_of(t, o->inputs, 4 * LANES);
    EACH_VECTOR(i, n, own.begin, own.end, {
        vec gradient = load_some(dweight + i, n);
        vec mean = load_some(moment + i, n), power = load_some(square + i, n);
        mean = mul_add(pull1, gradient - mean, mean);
        power = mul_add(pull2, mul_add(gradient, gradient, -power), power);
        store_some(moment + i, mean, n);
        store_some(square + i, power, n);
        vec direction = mean / (square_root(power) + epsilon);
        store_some(weight + i, mul_add(rate, direction, load_some(weight + i, n)), n);
    });
}
