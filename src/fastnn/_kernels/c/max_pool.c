/* Max pooling. The vectors run along the channels, and padding is skipped, never read.
 *
 * `index`, shaped like y, holds the tap that won each window: its first maximum, or first NaN. */
#include "vector_math.h"
#include "window.h"

/* The first NaN of each channel that has one replaces its maximum. */
static void let_nans_win(const step_options *o, range ys, range xs, const real *x, real *y,
                         real *index, isize count) {
    for (isize c = 0; c < count; c++) {
        for (isize tap_y = ys.end; tap_y-- > ys.begin;) {
            for (isize tap_x = xs.end; tap_x-- > xs.begin;) {
                const isize pixel = (tap_y - ys.begin) * o->width.size + tap_x - xs.begin;
                const real value = x[pixel * o->inputs + c];
                const whole tap = tap_y * o->width.taps + tap_x;
                if (value == value) continue;
                y[c] = value;
                if (index) memcpy(index + c, &tap, sizeof tap);
            }
        }
    }
}

/* Pools the taps `ys` × `xs`; x points at the first of them. */
INLINE void max_window(const bool indexed, const step_options *o, range ys, range xs, const real *x,
                       real *y, real *index) {
    const isize channels = o->inputs, line = o->width.size * channels;
    ivec nans = {0};
    EACH_VECTOR(c, count, 0, channels, {
        vec best = load_some(x + c, count), sum = best;
        vec winner = (vec)splat_whole(ys.begin * o->width.taps + xs.begin);
        for (isize i = 0; i < ys.end - ys.begin; i++) {
            for (isize j = 0; j < xs.end - xs.begin; j++) {
                if (!i && !j) continue; /* starting at 1 instead would stop the unrolling */
                const vec value = load_some(x + i * line + j * channels + c, count);
                const isize tap = (ys.begin + i) * o->width.taps + xs.begin + j;
                if (indexed) winner = choose(value > best, (vec)splat_whole(tap), winner);
                best = larger(value, best), sum += value;
            }
        }
        nans |= sum != sum;
        store_some(y + c, best, count);
        /* After a ReLU, a maximum of 0 passes no gradient, so no tap wins. */
        if (indexed && o->rectify) winner = (vec)((ivec)winner | (best <= 0));
        if (indexed) store_some(index + c, winner, count);
    });
    if (lane_bits(nans)) let_nans_win(o, ys, xs, x, y, indexed ? index : NULL, channels);
}

/* A nonzero `side` is that of square windows, whose loops unroll where they are whole. */
INLINE void max_pool_lines(const bool indexed, const isize side, const task *t) {
    step_options options = *t->options, *o = &options; /* a copy, which stores cannot change */
    const isize channels = o->inputs;
    const range lines = part_of(t, t->rows * o->height.outputs, 1), all = {0, side};
    const real *images = t->arrays.x;
    real *y = t->arrays.y, *index = indexed ? t->arrays.index : y;
    for (isize line = lines.begin; line < lines.end; line++) {
        const isize image = line / o->height.outputs, out_y = line % o->height.outputs;
        const range ys = taps_inside(&o->height, out_y);
        const isize top = image * o->height.size + tap_position(&o->height, out_y, ys.begin);
        for (isize out_x = 0; out_x < o->width.outputs; out_x++) {
            const range xs = taps_inside(&o->width, out_x);
            const real *x =
                images +
                (top * o->width.size + tap_position(&o->width, out_x, xs.begin)) * channels;
            const isize at = (line * o->width.outputs + out_x) * channels;
            if (ys.end - ys.begin == side && xs.end - xs.begin == side) {
                max_window(indexed, o, all, all, x, y + at, index + at);
            } else {
                max_window(indexed, o, ys, xs, x, y + at, index + at);
            }
        }
    }
}

/* y and the optional index. `rectify` says that x came out of a ReLU whose gradient the backward
 * pass should apply. */
static void max_pool(const task *t) {
    const isize height = t->options->height.taps;
    const isize side =
        height == t->options->width.taps && (height == 2 || height == 3) ? height : 0;
    FOR_UNROLLED (int n = 0; n <= 3; n += n ? 1 : 2) {
        if (n == side) t->arrays.index ? max_pool_lines(true, n, t) : max_pool_lines(false, n, t);
    }
}

/* Sends one line of dy to the line of dx under the windows' taps `tap_y`. The windows are `taps`
 * wide, and neither overlap nor leave the image. */
INLINE void unpool_tiles(const isize taps, const step_options *o, isize tap_y, const real *dy,
                         const real *index, real *dx) {
    const isize channels = o->inputs, outputs = o->width.outputs;
    for (isize i = 0; i < outputs; i++, dy += channels, index += channels, dx += taps * channels) {
        EACH_VECTOR(c, count, 0, channels, {
            const vec gradient = load_some(dy + c, count);
            const ivec winner = (ivec)load_some(index + c, count) - (whole)(tap_y * taps);
            for (isize tap = 0; tap < taps; tap++)
                store_some(dx + tap * channels + c, keep(winner == (whole)tap, gradient), count);
        });
    }
}

/* A pixel of dx collects from the `lines` × `columns` windows that cover it, the first with `tap`.
 */
INLINE void collect(const isize lines, const isize columns, const step_options *o, isize tap,
                    const real *dy, const real *index, real *dx) {
    const isize channels = o->inputs, line = o->width.outputs * channels;
    const isize down = o->height.stride * o->width.taps, across = o->width.stride;
    EACH_VECTOR(c, count, 0, channels, {
        vec sum = {0};
        for (isize i = 0; i < lines; i++) {
            for (isize j = 0; j < columns; j++) {
                const isize at = i * line + j * channels + c;
                const ivec winner = (ivec)load_some(index + at, count);
                const ivec won = winner == (whole)(tap - i * down - j * across);
                sum += keep(won, load_some(dy + at, count));
            }
        }
        store_some(dx + c, sum, count);
    });
}

/* The same as unpool_tiles for any windows, in so many `lines` of dy. */
INLINE void unpool_line(const isize lines, const step_options *o, isize tap_y, const real *dy,
                        const real *index, real *dx) {
    const window_axis *width = &o->width;
    range xs = {0, 0}; /* the windows that cover x */
    for (isize x = 0; x < width->size; x++, dx += o->inputs) {
        const isize padded = x + width->before;
        while (xs.end < width->outputs && xs.end * width->stride <= padded) xs.end++;
        xs.begin += xs.begin < xs.end && xs.begin * width->stride + width->taps <= padded;
        const isize tap = tap_y * width->taps + padded - xs.begin * width->stride;
        const isize at = xs.begin * o->inputs, columns = xs.end - xs.begin;
        if (columns == 1) collect(lines, 1, o, tap, dy + at, index + at, dx);
        else if (columns == 2) collect(lines, 2, o, tap, dy + at, index + at, dx);
        else collect(lines, columns, o, tap, dy + at, index + at, dx);
    }
}

static void max_pool_gradient(const task *t) {
    const step_options options = *t->options, *o = &options;
    const window_axis *height = &o->height, *width = &o->width;
    const isize dx_line = width->size * o->inputs, dy_line = width->outputs * o->inputs;
    const range lines = part_of(t, t->rows * height->size, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        const isize image = line / height->size, y = line % height->size + height->before;
        const range ys = outputs_covering(height, line % height->size);
        real *dx = (real *)t->arrays.dx + line * dx_line;
        const isize at = (image * height->outputs + ys.begin) * dy_line;
        const real *dy = (const real *)t->arrays.dy + at,
                   *index = (const real *)t->arrays.index + at;
        const isize tap_y = y - ys.begin * height->stride, count = ys.end - ys.begin;
        if (count <= 0) {
            memset(dx, 0, dx_line * sizeof(real));
        } else if (is_tiled(o, ys)) {
            clear_unless_tiled(o, ys, dx);
            if (width->taps == 2) unpool_tiles(2, o, tap_y, dy, index, dx);
            else unpool_tiles(width->taps, o, tap_y, dy, index, dx);
        } else if (count == 1) {
            unpool_line(1, o, tap_y, dy, index, dx);
        } else if (count == 2) {
            unpool_line(2, o, tap_y, dy, index, dx);
        } else {
            unpool_line(count, o, tap_y, dy, index, dx);
        }
    }
}
