/* Joining and parting the channels of (rows, positions, channels) arrays. */
#include "vector.h"

INLINE void copy_channels(const task *t, const real *from, isize from_step, real *to, isize to_step,
                          isize channels) {
    const range pixels = part_of(t, t->rows * t->options->positions, 1);
    for (isize i = pixels.begin; i < pixels.end; i++) {
        EACH_VECTOR(c, n, 0, channels,
                    store_some(to + i * to_step + c, load_some(from + i * from_step + c, n), n));
    }
}

/* y's `outputs` channels = x's `inputs` channels, then those of `other`. */
static void concatenate(const task *t) {
    const isize first = t->options->inputs, all = t->options->outputs;
    copy_channels(t, t->arrays.x, first, t->arrays.y, all, first);
    copy_channels(t, t->arrays.other, all - first, (real *)t->arrays.y + first, all, all - first);
}

/* y = `outputs` of x's `inputs` channels, from `x_column` on. */
static void select_channels(const task *t) {
    const step_options *o = t->options;
    copy_channels(t, (const real *)t->arrays.x + o->x_column, o->inputs, t->arrays.y, o->outputs,
                  o->outputs);
}
