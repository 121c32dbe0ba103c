/* Convolution as matrix products over the image in place, one for each group.
 *
 * x is (rows, height.size, width.size, inputs) and y (rows, height.outputs, width.outputs,
 * outputs). The forward pass and the weight gradient take an x that `pad` has already padded. */
#include "multiply.h"
#include "window.h"

/* y = x inside a border of zeros, `before` wide at the top and left, `outputs` in all. */
static void pad(const task *t) {
    const step_options *o = t->options;
    const isize from_line = o->width.size * o->inputs, to_line = o->width.outputs * o->inputs;
    const isize left = o->width.before * o->inputs;
    const range lines = part_of(t, t->rows * o->height.outputs, 1);
    for (isize line = lines.begin; line < lines.end; line++) {
        isize image = line / o->height.outputs, y = line % o->height.outputs - o->height.before;
        real *to = (real *)t->arrays.y + line * to_line;
        if (y < 0 || y >= o->height.size) {
            memset(to, 0, to_line * sizeof(real));
            continue;
        }
        const real *from = (const real *)t->arrays.x + (image * o->height.size + y) * from_line;
        memset(to, 0, left * sizeof(real));
        memcpy(to + left, from, from_line * sizeof(real));
        memset(to + left + from_line, 0, (to_line - left - from_line) * sizeof(real));
    }
}

/* The corners in x of the windows of `lines` × `columns` outputs in each image. */
static walk window_corners(const step_options *o, isize lines, isize columns) {
    const isize line = o->width.size * o->inputs;
    return nested(o->height.size * line, lines, o->height.stride * line, columns,
                  o->width.stride * o->inputs);
}

/* y = x ∗ weight + bias, then the optional ReLU. */
static void convolve(const task *t) {
    const step_options *o = t->options;
    const isize in = o->inputs / o->groups, out = o->outputs / o->groups;
    const real *weight = t->arrays.weight, *bias = t->arrays.bias;
    product p = {.m = t->rows * o->height.outputs * o->width.outputs,
                 .n = out,
                 .k = o->height.taps * o->width.taps * in,
                 .a_rows = window_corners(o, o->height.outputs, o->width.outputs),
                 .a_depth = window_values(o),
                 .packed = o->height.taps * o->width.taps * in,
                 .c_rows = evenly(o->outputs)};
    for (isize group = 0; group < o->groups; group++) {
        p.a = (const real *)t->arrays.x + group * in;
        p.b.data = weight + group * packed_size(p.k, out);
        p.c = (real *)t->arrays.y + group * out;
        p.then = (epilogue){.bias = bias ? bias + group * out : NULL, .rectify = o->rectify};
        multiply(&p, t->part, t->parts, t->scratch);
    }
}

/* dweight = windows(x)ᵀ · dy: the forward product with A's two walks exchanged. Shares split the
 * output pixels. */
static void convolve_weight_gradient(const task *t) {
    const step_options *o = t->options;
    const isize in = o->inputs / o->groups, out = o->outputs / o->groups;
    const range pixels = split(t->rows * o->height.outputs * o->width.outputs, t->share, t->shares);
    product p = {.m = o->height.taps * o->width.taps * in,
                 .n = out,
                 .k = pixels.end - pixels.begin,
                 .a_rows = window_values(o),
                 .a_depth = window_corners(o, o->height.outputs, o->width.outputs),
                 .a_skip = pixels.begin,
                 .c_rows = evenly(o->outputs),
                 .then.accumulate = t->accumulate};
    const real *dy = (const real *)t->arrays.dy + pixels.begin * o->outputs;
    for (isize group = 0; group < o->groups; group++) {
        p.a = (const real *)t->arrays.x + group * in;
        p.b = (matrix){dy + group * out, o->outputs, 1};
        p.c = (real *)t->arrays.dweight + group * out;
        multiply(&p, t->part, t->parts, t->scratch);
    }
}

/* Fills some lines of some images of dx. Each tap adds dy · weightᵀ to the pixels it touched, so
 * strides and padding cost no wasted products. */
static void spread_taps(const task *t, range images, range lines) {
    const step_options *o = t->options;
    const isize in = o->inputs / o->groups, out = o->outputs / o->groups;
    const isize dx_line = o->width.size * o->inputs, dy_line = o->width.outputs * o->outputs;
    const isize dx_image = o->height.size * dx_line, dy_image = o->height.outputs * dy_line;
    const isize count = images.end - images.begin;
    real *dx = (real *)t->arrays.dx + images.begin * dx_image;
    const real *dy = (const real *)t->arrays.dy + images.begin * dy_image;
    for (isize image = 0; image < count; image++) {
        fill_pixels(dx + image * dx_image + lines.begin * dx_line,
                    (lines.end - lines.begin) * o->width.size, o->inputs, t->arrays.bias);
    }
    for (isize tap = 0; tap < o->height.taps * o->width.taps; tap++) {
        const isize tap_y = tap / o->width.taps, tap_x = tap % o->width.taps;
        const range ys = outputs_reaching(&o->height, tap_y, lines);
        const range xs = outputs_reaching(&o->width, tap_x, (range){0, o->width.size});
        const isize height = ys.end - ys.begin, width = xs.end - xs.begin;
        if (height <= 0 || width <= 0) continue;
        product p = {.m = count * height * width,
                     .n = in,
                     .k = out,
                     .a_rows = nested(dy_image, height, dy_line, width, o->outputs),
                     .a_depth = evenly(1),
                     .packed = out,
                     .c_rows = window_corners(o, height, width),
                     .then.accumulate = true};
        for (isize group = 0; group < o->groups; group++) {
            p.a = dy + ys.begin * dy_line + xs.begin * o->outputs + group * out;
            p.b.data = t->arrays.weight;
            p.b.data += (tap * o->groups + group) * packed_size(out, in);
            p.c = dx + tap_position(&o->height, ys.begin, tap_y) * dx_line +
                  tap_position(&o->width, xs.begin, tap_x) * o->inputs + group * in;
            multiply(&p, 0, 1, t->scratch);
        }
    }
}

/* dx, unpadded, from dy and the weights packed transposed. With a bias, this is also the forward
 * pass of a transposed convolution. */
static void convolve_input_gradient(const task *t) {
    const step_options *o = t->options;
    const isize height = o->height.size;
    /* Every tap passes over the same lines, so take no more of them than stay in L2. */
    const isize line_values = o->width.size * o->inputs + o->width.outputs * o->outputs;
    const isize band = max(4, B_BLOCK / 2 / line_values);
    const range lines = part_of(t, t->rows * height, 1);
    for (isize line = lines.begin; line < lines.end;) {
        isize image = line / height, y = line % height, count = min(band, lines.end - line);
        if (y == 0 && count >= height) {
            spread_taps(t, (range){image, image + count / height}, (range){0, height});
            line += count / height * height;
        } else {
            count = even_block(min(height - y, lines.end - line), band);
            spread_taps(t, (range){image, image + 1}, (range){y, y + count});
            line += count;
        }
    }
}
