/* The input gradient of a convolution with few input channels, which would leave the tile's lanes
 * empty. A 1×1 convolution gives each window's whole gradient, and this kernel adds those up. */
#include "vector_math.h"
#include "window.h"

enum { PATCH_SPAN = 256 }; /* pixels of a line in hand at a time, a vector for each */

/* Adds what one column of taps gives to `count` channels of the pixels `span` of line y. */
INLINE void add_tap_column(const step_options *o, const real *patches, isize tap_x, isize y,
                           range span, vec *sums, isize count) {
    const isize channels = o->inputs, size = o->height.taps * o->width.taps * channels;
    const isize stride = o->width.stride;
    const range xs = outputs_reaching(&o->width, tap_x, span);
    /* Going down the taps, the windows that reach the line go up. */
    isize out_y = min(o->height.outputs - 1, (y + o->height.before) / o->height.stride);
    for (isize tap_y = 0; out_y >= 0 && tap_y < o->height.taps;) {
        const isize position = tap_position(&o->height, out_y, tap_y);
        if (position == y) {
            const real *from = patches + (out_y * o->width.outputs + xs.begin) * size +
                               (tap_y * o->width.taps + tap_x) * channels;
            isize to = tap_position(&o->width, xs.begin, tap_x) - span.begin;
            for (isize x = xs.begin; x < xs.end; x++, from += size, to += stride)
                sums[to] += load_some(from, count);
        }
        tap_y += position <= y, out_y -= position >= y;
    }
}

/* `count` channels, from `first` on, of the pixels `span` of one line of the batch. */
INLINE void sum_span(const task *t, const step_options *o, isize line, range span, isize first,
                     isize count) {
    const isize channels = o->inputs, pixels = span.end - span.begin;
    const isize image_size =
        o->height.outputs * o->width.outputs * o->height.taps * o->width.taps * channels;
    const real *patches = (const real *)t->arrays.x + line / o->height.size * image_size + first;
    const vec bias =
        t->arrays.bias ? load_some((const real *)t->arrays.bias + first, count) : (vec){0};
    const vec floor = splat(o->rectify ? 0 : NAN); /* nothing is below NaN */
    vec *sums = t->scratch;
    for (isize i = 0; i < pixels; i++) sums[i] = bias;
    for (isize tap_x = 0; tap_x < o->width.taps; tap_x++)
        add_tap_column(o, patches, tap_x, line % o->height.size, span, sums, count);
    real *dx = (real *)t->arrays.dx + (line * o->width.size + span.begin) * channels + first;
    for (isize i = 0; i < pixels; i++, dx += channels)
        store_some(dx, larger(floor, sums[i]), count);
}

/* dx = x (rows, height.outputs, width.outputs, taps, inputs) with each value added to the pixel
 * under its tap, plus the bias; then the optional ReLU. */
static void sum_patches(const task *t) {
    const step_options options = *t->options, *o = &options;
    const range lines = part_of(t, t->rows * o->height.size, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        for (isize left = 0; left < o->width.size; left += PATCH_SPAN) {
            const range span = {left, min(left + PATCH_SPAN, o->width.size)};
            EACH_VECTOR(c, count, 0, o->inputs, sum_span(t, o, line, span, c, count));
        }
    }
}
