/* Max pooling. The vectors run along the channels, and padding is skipped, never read.
 *
 * `index`, shaped like y, holds the tap that won each window: its first maximum, or first NaN. */
#include "vector_math.h"
#include "window.h"

/* Pools `count` channels of the taps `ys` × `xs`; x points at the first of them. */
INLINE void max_window(const bool indexed, const step_options *o, range ys, range xs, const real *x,
                       real *y, real *index, isize count) {
    const isize channels = o->inputs, line = o->width.size * channels;
    vec best = load_some(x, count);
    vec winner = (vec)splat_whole(ys.begin * o->width.taps + xs.begin);
    for (isize tap_y = ys.begin; tap_y < ys.end; tap_y++, x += line) {
        for (isize tap_x = xs.begin + (tap_y == ys.begin); tap_x < xs.end; tap_x++) {
            vec value = load_some(x + (tap_x - xs.begin) * channels, count);
            ivec holds = (value <= best) | (best != best);
            best = choose(holds, best, value);
            if (indexed)
                winner = choose(holds, winner, (vec)splat_whole(tap_y * o->width.taps + tap_x));
        }
    }
    store_some(y, best, count);
    /* After a ReLU, a maximum of 0 passes no gradient, so no tap wins. */
    if (indexed && o->rectify) winner = (vec)((ivec)winner | (best <= 0));
    if (indexed) store_some(index, winner, count);
}

INLINE void max_pool_lines(const bool indexed, const bool two_by_two, const task *t) {
    step_options options = *t->options, *o = &options; /* a copy, which stores cannot change */
    if (two_by_two) o->width.taps = 2;
    const isize channels = o->inputs;
    const range lines = part_of(t, t->rows * o->height.outputs, 1);
    const real *images = t->arrays.x;
    real *y = t->arrays.y, *index = indexed ? t->arrays.index : y;
    for (isize line = lines.begin; line < lines.end; line++) {
        const isize image = line / o->height.outputs, out_y = line % o->height.outputs;
        const range ys = two_by_two ? (range){0, 2} : taps_inside(&o->height, out_y);
        const isize top = image * o->height.size + tap_position(&o->height, out_y, ys.begin);
        for (isize out_x = 0; out_x < o->width.outputs; out_x++) {
            const range xs = two_by_two ? (range){0, 2} : taps_inside(&o->width, out_x);
            const real *x =
                images +
                (top * o->width.size + tap_position(&o->width, out_x, xs.begin)) * channels;
            const isize at = (line * o->width.outputs + out_x) * channels;
            EACH_VECTOR(c, count, 0, channels,
                        max_window(indexed, o, ys, xs, x + c, y + at + c, index + at + c, count));
        }
    }
}

INLINE bool always_two_taps(const window_axis *axis) {
    return axis->taps == 2 && !axis->before &&
           tap_position(axis, axis->outputs - 1, 1) < axis->size;
}

/* y and the optional index. `rectify` says that x came out of a ReLU whose gradient the backward
 * pass should apply. */
static void max_pool(const task *t) {
    const bool two_by_two =
        always_two_taps(&t->options->height) && always_two_taps(&t->options->width);
    if (t->arrays.index) {
        two_by_two ? max_pool_lines(true, true, t) : max_pool_lines(true, false, t);
    } else {
        two_by_two ? max_pool_lines(false, true, t) : max_pool_lines(false, false, t);
    }
}

/* Sends one line of dy to the line of dx under the windows' taps `tap_y`. A nonzero `tiling` is the
 * width of windows that neither overlap nor leave the image, so that they overwrite dx. */
INLINE void unpool_line(const isize tiling, const step_options *options, isize tap_y,
                        const real *dy, const real *index, real *dx) {
    const window_axis width = options->width;
    const isize channels = options->inputs;
    for (isize out_x = 0; out_x < width.outputs; out_x++, dy += channels, index += channels) {
        const range xs = tiling ? (range){0, tiling} : taps_inside(&width, out_x);
        EACH_VECTOR(c, count, 0, channels, {
            const vec gradient = load_some(dy + c, count);
            const ivec winner = (ivec)load_some(index + c, count) - (whole)(tap_y * width.taps);
            for (isize tap_x = xs.begin; tap_x < xs.end; tap_x++) {
                real *to = dx + (out_x * width.stride + tap_x - width.before) * channels + c;
                vec share = keep(winner == (whole)tap_x, gradient);
                store_some(to, tiling ? share : share + load_some(to, count), count);
            }
        });
    }
}

static void max_pool_gradient(const task *t) {
    const step_options *o = t->options;
    const window_axis *height = &o->height, *width = &o->width;
    const isize dx_line = width->size * o->inputs, dy_line = width->outputs * o->inputs;
    const range lines = part_of(t, t->rows * height->size, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        const isize image = line / height->size, y = line % height->size + height->before;
        const range ys = outputs_covering(height, line % height->size);
        real *dx = (real *)t->arrays.dx + line * dx_line;
        const bool tiled = clear_unless_tiled(o, ys, dx);
        for (isize out_y = ys.begin; out_y < ys.end; out_y++) {
            const isize at = (image * height->outputs + out_y) * dy_line;
            const real *dy = (const real *)t->arrays.dy + at,
                       *index = (const real *)t->arrays.index + at;
            const isize tap_y = y - out_y * height->stride;
            if (!tiled) unpool_line(0, o, tap_y, dy, index, dx);
            else if (width->taps == 2) unpool_line(2, o, tap_y, dy, index, dx);
            else unpool_line(width->taps, o, tap_y, dy, index, dx);
        }
    }
}
