/* The random layers of training. */
#include "random.h"
#include "vector_math.h"

/* y = x with a share `rate` of its values zeroed and the rest scaled up. The same call on dy gives
 * the gradient. */
static void dropout(const task *t) {
    const isize size = t->options->inputs;
    const whole threshold = t->options->rate * 0x1p31;
    const real scale = 1 / (1 - t->options->rate);
    const range own = part_of(t, t->rows, 1);
    for (isize row = own.begin; row < own.end; row++) {
        const uint64_t key = row_key(t, row);
        const real *x = (const real *)t->arrays.x + row * size;
        real *y = (real *)t->arrays.y + row * size;
        EACH_VECTOR(i, n, 0, size,
                    store_some(y + i,
                               drop(random_lanes(key, i) < threshold, load_some(x + i, n) * scale),
                               n));
    }
}

/* Standard normal numbers, by Box and Muller's transform. */
INLINE vec normal_lanes(uint64_t key, uint64_t other_key, isize position) {
    const vec count = __builtin_convertvector(random_lanes(key, position), vec) + (real)0.5;
    const vec radius = square_root(2 * log1p_nonnegative(((real)0x1p31 - count) / count));
    const vec angle =
        __builtin_convertvector(random_lanes(other_key, position), vec) * (real)(M_PI * 0x1p-31) -
        (real)M_PI_2;
    vec sine = splat(1); /* over the angle, by its series */
    FOR_UNROLLED (int n = 12; n > 0; n -= 2)
        sine = mul_add(sine, angle * angle * (real)(-1.0 / (n * (n + 1))), splat(1));
    return radius * angle * sine;
}

/* y = x + noise with the standard deviation `rate`. */
static void gaussian_noise(const task *t) {
    const isize size = t->options->inputs;
    const real deviation = t->options->rate;
    const range own = part_of(t, t->rows, 1);
    for (isize row = own.begin; row < own.end; row++) {
        const uint64_t key = row_key(t, row), other_key = scramble(key);
        const real *x = (const real *)t->arrays.x + row * size;
        real *y = (real *)t->arrays.y + row * size;
        EACH_VECTOR(i, n, 0, size,
                    store_some(y + i,
                               load_some(x + i, n) + deviation * normal_lanes(key, other_key, i),
                               n));
    }
}

/* Position i of an axis, mirrored or not, moved by `shift` and held within the image. */
INLINE isize moved(isize i, isize size, bool mirrored, isize shift) {
    return max(0, min(size - 1, (mirrored ? size - 1 - i : i) + shift));
}

/* y = each image of x, shifted along each axis by up to `before` pixels and, if the axis has two
 * `taps`, mirrored half of the time. The edge's pixels fill the gap. */
static void augment(const task *t) {
    const step_options *o = t->options;
    const isize height = o->height.size, width = o->width.size, channels = o->inputs,
                line = width * channels;
    const range own = part_of(t, t->rows, 1);
    for (isize row = own.begin; row < own.end; row++) {
        const uint64_t key_y = row_key(t, row), key_x = scramble(key_y);
        const isize shift_y = (isize)((key_y >> 1) % (2 * o->height.before + 1)) - o->height.before;
        const isize shift_x = (isize)((key_x >> 1) % (2 * o->width.before + 1)) - o->width.before;
        const bool mirror_y = key_y % o->height.taps, mirror_x = key_x % o->width.taps;
        for (isize i = 0; i < height; i++) {
            const real *x = (const real *)t->arrays.x +
                            (row * height + moved(i, height, mirror_y, shift_y)) * line;
            real *y = (real *)t->arrays.y + (row * height + i) * line;
            for (isize j = 0; j < width; j++) {
                const real *from = x + moved(j, width, mirror_x, shift_x) * channels;
                if (channels == 1) y[j] = *from;
                else
                    EACH_VECTOR(c, n, 0, channels,
                                store_some(y + j * channels + c, load_some(from + c, n), n));
            }
        }
    }
}
