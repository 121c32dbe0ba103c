/* Elementary functions of vectors, to within a few units in the last place. NaN gives NaN. */
#pragma once

#include "shuffle.h"
#include <math.h>

enum { MANTISSA_BITS = BY_TYPE(23, 52), EXPONENT_BIAS = BY_TYPE(127, 1023) };

/* ln 2 in two pieces; the first has so few bits that any exponent times it is exact. */
static const real LN2_HEAD = 2839.0 / 4096, LN2_TAIL = 3.1946184945309417232e-5;

/* Adding this rounds to a whole number, which is then the low bits of the sum. */
static const real ROUNDER = 1.5 * ((whole)1 << MANTISSA_BITS);

INLINE vec rectified(vec x) { return larger((vec){0}, x); }

/* ReLU's gradient, from its input or its output. */
INLINE vec gated(vec dy, vec x) { return drop(x <= 0, dy); }

INLINE vec power_of_two(ivec n) { return (vec)((n + EXPONENT_BIAS) << MANTISSA_BITS); }

/* e^r - 1 for |r| <= ln(2) / 2, by its series. */
INLINE vec expm1_near_zero(vec r) {
    enum { DEGREE = BY_TYPE(7, 13) };
    double coefficient = BY_TYPE(1.0 / 5040, 1.0 / 6227020800);
    vec sum = splat(coefficient);
    UNROLL for (int n = DEGREE; n > 2; n--) sum = mul_add(sum, r, splat(coefficient *= n));
    return mul_add(sum * r, r, r);
}

/* Writes x as n·ln 2 + r and returns r. */
INLINE vec reduce_by_ln2(vec x, ivec *n) {
    vec rounded = mul_add(x, splat(M_LOG2E), splat(ROUNDER)), turns = rounded - ROUNDER;
    *n = ((ivec)rounded - (ivec)splat(ROUNDER)) & (x == x);
    return mul_add(turns, splat(-LN2_TAIL), mul_add(turns, splat(-LN2_HEAD), x));
}

/* e^x for x <= 0. Results below the smallest normal number are 0: subnormals are slow. */
INLINE vec exp_nonpositive(vec x) {
    ivec n, underflows = x < (real)BY_TYPE(-87.33, -708.39);
    vec r = reduce_by_ln2(drop(underflows, x), &n), scale = power_of_two(n);
    return drop(underflows, mul_add(expm1_near_zero(r), scale, scale));
}

/* ln(1 + x) for finite x >= 0. */
INLINE vec log1p_nonnegative(vec x) {
    /* u = 2^n·m with m in [√½, √2), and ln m = 2 atanh(z) with |z| < 0.172. */
    enum { LAST_POWER = BY_TYPE(9, 21) };
    vec u = 1 + x;
    ivec n = (((ivec)u - (ivec)splat(M_SQRT1_2)) & (u == u)) >> MANTISSA_BITS;
    vec m = u * power_of_two(-n), turns = (vec)(n + (ivec)splat(ROUNDER)) - ROUNDER;
    vec z = (m - 1) / (m + 1), sum = splat(2.0 / LAST_POWER);
    UNROLL for (int power = LAST_POWER - 2; power > 0; power -= 2) {
        sum = mul_add(sum, z * z, splat(2.0 / power));
    }
    vec lost_in_u = (x - (u - 1)) / u;
    vec small = mul_add(z, sum, mul_add(turns, splat(LN2_TAIL), lost_in_u));
    return mul_add(turns, splat(LN2_HEAD), small);
}
