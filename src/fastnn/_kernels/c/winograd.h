/* The transforms of Winograd's F(4×4, 3×3), which takes 36 products for 144.
 *
 * The points are 0, ±1/√2, ±√2 and ∞. Being nearer to 1 in size than the usual 0, ±1, ±2, they err
 * about a quarter as much. Each function transforms one line, of values `step` apart. */
#pragma once

#include "vector_math.h"

enum { PATCH = 6, RESULTS = 4, POINTS = PATCH * PATCH, MOST_CHANNELS = 512 };

typedef void line_transform(const vec *from, int from_step, vec *to, int to_step);

#define FROM(i) from[(i) * from_step]
#define TO(i) to[(i) * to_step]
#define TRANSFORM(name) INLINE void name(const vec *from, int from_step, vec *to, int to_step)

static const real NEAR = M_SQRT1_2, FAR = M_SQRT2;

INLINE vec plus(vec a, real factor, vec b) { return mul_add(splat(factor), b, a); }

/* Six inputs to six points. */
TRANSFORM(inputs_to_points) {
    const vec near_even = plus(FROM(4), -2, FROM(2)), near_odd = plus(FROM(3), -2, FROM(1));
    const vec far_even = plus(FROM(4), -0.5, FROM(2)), far_odd = plus(FROM(3), -0.5, FROM(1));
    TO(0) = plus(FROM(0) + FROM(4), -2.5, FROM(2));
    TO(1) = plus(near_even, NEAR, near_odd), TO(2) = plus(near_even, -NEAR, near_odd);
    TO(3) = plus(far_even, FAR, far_odd), TO(4) = plus(far_even, -FAR, far_odd);
    TO(5) = plus(FROM(1) + FROM(5), -2.5, FROM(3));
}

/* Three weights to six points. */
TRANSFORM(weights_to_points) {
    const vec near = plus(FROM(0), 0.5, FROM(2)) * (real)(-2.0 / 3),
              far = plus(FROM(0), 2, FROM(2)) * (real)(1.0 / 6);
    TO(0) = FROM(0), TO(5) = FROM(2);
    TO(1) = plus(near, -M_SQRT2 / 3, FROM(1)), TO(2) = plus(near, M_SQRT2 / 3, FROM(1));
    TO(3) = plus(far, M_SQRT2 / 6, FROM(1)), TO(4) = plus(far, -M_SQRT2 / 6, FROM(1));
}

/* Its transpose. */
TRANSFORM(points_to_weights) {
    const vec near = (FROM(1) + FROM(2)) * (real)(-2.0 / 3),
              far = (FROM(3) + FROM(4)) * (real)(1.0 / 6);
    TO(0) = FROM(0) + near + far;
    TO(1) = plus((FROM(3) - FROM(4)) * (real)(M_SQRT2 / 6), -M_SQRT2 / 3, FROM(1) - FROM(2));
    TO(2) = plus(plus(FROM(5), 0.5, near), 2, far);
}

/* Six points to four results. */
TRANSFORM(points_to_results) {
    const vec near_even = FROM(1) + FROM(2), near_odd = (FROM(1) - FROM(2)) * NEAR;
    const vec far_even = FROM(3) + FROM(4), far_odd = (FROM(3) - FROM(4)) * FAR;
    TO(0) = FROM(0) + near_even + far_even;
    TO(1) = near_odd + far_odd;
    TO(2) = plus(near_even * (real)0.5, 2, far_even);
    TO(3) = plus(plus(FROM(5), 0.5, near_odd), 2, far_odd);
}

/* Its transpose. */
TRANSFORM(results_to_points) {
    const vec near_even = plus(FROM(0), 0.5, FROM(2)), near_odd = plus(FROM(1), 0.5, FROM(3));
    const vec far_even = plus(FROM(0), 2, FROM(2)), far_odd = plus(FROM(1), 2, FROM(3));
    TO(0) = FROM(0), TO(5) = FROM(3);
    TO(1) = plus(near_even, NEAR, near_odd), TO(2) = plus(near_even, -NEAR, near_odd);
    TO(3) = plus(far_even, FAR, far_odd), TO(4) = plus(far_even, -FAR, far_odd);
}

#undef FROM
#undef TO
#undef TRANSFORM

/* Vectors in memory on a square grid, of which only the rectangle `ys` × `xs` exists. */
typedef struct {
    real *base;
    isize corner, line, pixel; /* offsets */
    range ys, xs;
} grid;

INLINE grid whole_grid(const real *base, isize side, isize step) {
    return (grid){(real *)base, 0, side * step, step, {0, side}, {0, side}};
}

INLINE bool within(range r, isize i) { return r.begin <= i && i < r.end; }

/* Transforms each column of a square of side `in` to `out` values, in `count` lanes from `first`.
 */
INLINE void transform_columns(line_transform transform, const int in, const int out, grid from,
                              isize first, isize count, vec half[POINTS]) {
    static const real MISSING_LINE[PATCH * MOST_CHANNELS]; /* of an image */
    const real *lines[PATCH];
    FOR_UNROLLED (int y = 0; y < in; y++) {
        lines[y] = within(from.ys, y) ? from.base + from.corner + y * from.line : MISSING_LINE;
        PIN(lines[y]);
    }
    FOR_UNROLLED (int x = 0; x < in; x++, first += from.pixel) {
        PIN(first);
        if (__builtin_expect(within(from.xs, x), true)) {
            vec column[PATCH];
            FOR_UNROLLED (int y = 0; y < in; y++) column[y] = load_some(lines[y] + first, count);
            transform(column, 1, half + x, in);
        } else {
            FOR_UNROLLED (int y = 0; y < out; y++) half[y * in + x] = (vec){0};
        }
    }
}

/* Transforms a square along both axes, and stores its points `step` apart. */
INLINE void store_points(line_transform transform, const int side, grid from, isize first,
                         isize count, real *to, isize step) {
    vec half[POINTS];
    transform_columns(transform, side, PATCH, from, first, count, half);
    FOR_UNROLLED (int y = 0; y < PATCH; y++) {
        vec line[PATCH];
        transform(half + y * side, 1, line, 1);
        FOR_UNROLLED (int x = 0; x < PATCH; x++, to += step) {
            PIN(to);
            store(to, line[x]);
        }
    }
}

/* The way back, to a square of side `side`. */
INLINE void load_points(line_transform transform, const int side, const real *from, isize step,
                        isize first, isize count, vec *to) {
    vec half[POINTS];
    transform_columns(transform, PATCH, side, whole_grid(from, PATCH, step), first, count, half);
    FOR_UNROLLED (int y = 0; y < side; y++) transform(half + y * PATCH, 1, to + y * side, 1);
}

INLINE bool all_finite(const vec *values, const int count) {
    vec zeros[2] = {0};
    FOR_UNROLLED (int i = 0; i < count; i++)
        zeros[i % 2] = mul_add(values[i], (vec){0}, zeros[i % 2]);
    return !lane_bits(either_is_nan(zeros[0], zeros[1]));
}
