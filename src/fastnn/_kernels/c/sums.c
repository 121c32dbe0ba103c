/* Long sums, taken in blocks so that they do not drift. */
#include "channels.h"
#include "slabs.h"

/* dy, or 0 where the optional index of a max-pool says that no gradient passes. */
INLINE void passed_gradient(const void *context, isize at, isize j, isize count, vec terms[2]) {
    const step_arrays *arrays = context;
    const real *dy = arrays->dy, *index = arrays->index;
    (void)j;
    terms[0] = load_some(dy + at, count);
    if (index) terms[0] = drop((ivec)load_some(index + at, count) < 0, terms[0]);
}

/* dweight (outputs) = dy (rows, positions, outputs) summed over rows and positions, which shares
 * split. Parts split the outputs. */
static void bias_gradient(const task *t) {
    const isize channels = t->options->outputs;
    const range pixels = split(t->rows * t->options->positions, t->share, t->shares);
    const range own = part_of(t, channels, CHANNEL_UNIT);
    channel_totals *totals = t->scratch;
    EACH_SPAN (f, pixels, channels, own) {
        sum_channels(1, passed_gradient, &t->arrays, &f, *totals);
        store_totals(&f, (*totals)[0], t->arrays.dweight, t->accumulate);
    }
}

/* y (outputs), in doubles, = the sums of squares of as many pieces of x (inputs). */
static void sum_squares(const task *t) {
    const real *x = t->arrays.x;
    const range own = part_of(t, t->options->outputs, 1);
    for (isize i = own.begin; i < own.end; i++) {
        const range piece = split(t->options->inputs, i, t->options->outputs);
        wide_vec sum = {0}; /* the gradients that need clipping are those whose squares overflow */
        EACH_VECTOR(j, n, piece.begin, piece.end, {
            const wide_vec value = __builtin_convertvector(load_some(x + j, n), wide_vec);
            sum += value * value;
        });
        double total = 0;
        for (int lane = 0; lane < LANES; lane++) total += sum[lane];
        ((double *)t->arrays.y)[i] = total;
    }
}

/* y (outputs) = the sum of `slabs` slabs of x, which lie `inputs` apart. */
static void sum_slabs(const task *t) {
    const isize slabs = t->options->slabs, step = t->options->inputs;
    const range own = part_of(t, t->options->outputs, 4 * LANES);
    const real *x = t->arrays.x;
    real *y = t->arrays.y;
    EACH_VECTOR(i, count, own.begin, own.end,
                store_some(y + i, sum_of_slabs(x + i, slabs, step, count), count));
}

/* y (outputs), in doubles, += x: a total that runs over many batches. */
static void add_to_total(const task *t) {
    const range own = part_of(t, t->options->outputs, 4 * LANES);
    const real *x = t->arrays.x;
    double *y = t->arrays.y;
    for (isize i = own.begin; i < own.end; i++) y[i] += x[i];
}

/* dweight (outputs) += x: the gradient from another use of the same weights. */
static void add_to_gradient(const task *t) {
    const range own = part_of(t, t->options->outputs, 4 * LANES);
    const real *x = t->arrays.x;
    real *y = t->arrays.dweight;
    for (isize i = own.begin; i < own.end; i++) y[i] += x[i];
}
