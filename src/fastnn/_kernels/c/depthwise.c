/* Convolution with one filter for each channel. The vectors run along the channels.
 *
 * Shapes and padding are as in convolution.c; the weights are (taps, taps, channels), unpacked. */
#include "vector_math.h"
#include "window.h"

/* The top left corner in x of output line `line`, counted through all images. */
INLINE const real *line_corner(const task *t, isize line) {
    const step_options *o = t->options;
    isize y = line / o->height.outputs * o->height.size + line % o->height.outputs * o->height.stride;
    return (const real *)t->arrays.x + y * o->width.size * o->inputs;
}

/* `pixels` neighbouring outputs, for `count` channels from `channel` on. */
INLINE void depthwise_tile(const int pixels, const task *t, const real *x, real *y, isize channel,
                           isize count) {
    const step_options *o = t->options;
    const isize channels = o->inputs, step = o->width.stride * channels;
    const real *weight = (const real *)t->arrays.weight + channel, *bias = t->arrays.bias;
    vec sums[8];
    UNROLL for (int i = 0; i < pixels; i++) sums[i] = bias ? load_some(bias + channel, count) : (vec){0};
    for (isize tap_y = 0; tap_y < o->height.taps; tap_y++) {
        const real *at = x + tap_y * o->height.dilation * o->width.size * channels + channel;
        for (isize tap_x = 0; tap_x < o->width.taps; tap_x++) {
            vec factor = load_some(weight, count);
            UNROLL for (int i = 0; i < pixels; i++) {
                sums[i] = mul_add(load_some(at + i * step, count), factor, sums[i]);
            }
            weight += channels, at += o->width.dilation * channels;
        }
    }
    UNROLL for (int i = 0; i < pixels; i++) {
        store_some(y + i * channels + channel, o->rectify ? rectified(sums[i]) : sums[i], count);
    }
}

/* A line of at least `pixels` outputs. The last tile moves back to fit. */
INLINE void depthwise_line(const int pixels, const task *t, const real *x, real *y) {
    const isize channels = t->options->inputs, width = t->options->width.outputs;
    for (isize next = 0; next < width; next += pixels) {
        const isize at = min(next, width - pixels) * channels;
        EACH_VECTOR(channel, count, 0, channels,
                    depthwise_tile(pixels, t, x + at * t->options->width.stride, y + at, channel, count));
    }
}

static void depthwise(const task *t) {
    const step_options *o = t->options;
    const isize width = o->width.outputs;
    const range lines = part_of(t, t->rows * o->height.outputs, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        real *y = (real *)t->arrays.y + line * width * o->inputs;
        if (width >= 8) depthwise_line(8, t, line_corner(t, line), y);
        else if (width >= 4) depthwise_line(4, t, line_corner(t, line), y);
        else depthwise_line(1, t, line_corner(t, line), y);
    }
}

static void depthwise_input_gradient(const task *t) {
    const step_options *o = t->options;
    const isize channels = o->inputs, step = o->width.stride * channels;
    const range lines = part_of(t, t->rows * o->height.size, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        const isize image = line / o->height.size, y = line % o->height.size;
        real *dx = (real *)t->arrays.dx + line * o->width.size * channels;
        fill_pixels(dx, o->width.size, channels, t->arrays.bias);
        for (isize tap_y = 0; tap_y < o->height.taps; tap_y++) {
            const range ys = outputs_reaching(&o->height, tap_y, (range){y, y + 1});
            if (ys.end <= ys.begin) continue;
            const real *dy = t->arrays.dy, *weight = t->arrays.weight;
            dy += (image * o->height.outputs + ys.begin) * o->width.outputs * channels;
            weight += tap_y * o->width.taps * channels;
            for (isize tap_x = 0; tap_x < o->width.taps; tap_x++, weight += channels) {
                const range xs = outputs_reaching(&o->width, tap_x, (range){0, o->width.size});
                const isize shift = tap_position(&o->width, 0, tap_x) * channels;
                EACH_VECTOR(channel, count, 0, channels, {
                    const vec factor = load_some(weight + channel, count);
                    for (isize x = xs.begin; x < xs.end; x++) {
                        real *to = dx + (shift + x * step + channel);
                        vec from = load_some(dy + x * channels + channel, count);
                        store_some(to, mul_add(from, factor, load_some(to, count)), count);
                    }
                });
            }
        }
    }
}

/* Adds `pixels` neighbouring outputs' terms to `taps` neighbouring weights. */
INLINE void depthwise_taps(const int taps, const step_options *o, const real *x, const real *dy,
                           isize pixels, real *dweight, isize count) {
    const isize channels = o->inputs, step = o->width.stride * channels;
    const isize gap = o->width.dilation * channels;
    vec sums[2][4] = {0}; /* even and odd pixels, to hide the latency */
    for (isize pixel = 0; pixel < pixels; pixel += 2) {
        UNROLL for (int odd = 0; odd < 2; odd++, x += step, dy += channels) {
            if (odd && pixel + 1 == pixels) break;
            vec factor = load_some(dy, count);
            UNROLL for (int i = 0; i < taps; i++) {
                sums[odd][i] = mul_add(load_some(x + i * gap, count), factor, sums[odd][i]);
            }
        }
    }
    UNROLL for (int i = 0; i < taps; i++, dweight += channels) {
        store_some(dweight, load_some(dweight, count) + (sums[0][i] + sums[1][i]), count);
    }
}

/* Shares split the output pixels, and parts the channels. */
static void depthwise_weight_gradient(const task *t) {
    enum { RUN = 256 };
    const step_options *o = t->options;
    const isize channels = o->inputs, width = o->width.outputs;
    const range pixels = split(t->rows * o->height.outputs * width, t->share, t->shares);
    const range own = part_of(t, channels, 2 * LANES);
    real *dweight = t->arrays.dweight;
    for (isize tap = 0; !t->accumulate && tap < o->height.taps * o->width.taps; tap++) {
        memset(dweight + tap * channels + own.begin, 0, (own.end - own.begin) * sizeof(real));
    }
    for (isize pixel = pixels.begin, run; pixel < pixels.end; pixel += run) {
        run = min(RUN, min(width - pixel % width, pixels.end - pixel));
        const real *corner = line_corner(t, pixel / width) + pixel % width * o->width.stride * channels;
        const real *dy = (const real *)t->arrays.dy + pixel * channels;
        for (isize tap_y = 0; tap_y < o->height.taps; tap_y++) {
            for (isize tap_x = 0; tap_x < o->width.taps; tap_x += 4) {
                const real *x = corner + channels * (tap_y * o->height.dilation * o->width.size +
                                                     tap_x * o->width.dilation);
                real *to = dweight + (tap_y * o->width.taps + tap_x) * channels;
                UNROLL for (int taps = 1; taps <= 4; taps++) {
                    if (taps != min(4, o->width.taps - tap_x)) continue;
                    EACH_VECTOR(c, count, own.begin, own.end,
                                depthwise_taps(taps, o, x + c, dy + c, run, to + c, count));
                }
            }
        }
    }
}
