/* Moving values between lanes: reductions and transposes. */
#pragma once

#include "vector.h"

/* Lane i of the result is lane from[i] of a and b laid end to end. `from` must be a constant. */
INLINE vec shuffle(vec a, vec b, ivec from) {
#if defined(__clang__)
    vec v = {0};
    FOR_UNROLLED (int i = 0; i < LANES; i++) v[i] = (from[i] < LANES ? a : b)[from[i] % LANES];
    return v;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* The sum of v's lanes, in every lane. */
INLINE vec lane_sum(vec v) {
    FOR_UNROLLED (int gap = LANES / 2; gap; gap /= 2) v += shuffle(v, v, lane_numbers() ^ gap);
    return v;
}

/* Lane i is the sum of the lanes of vectors[i], which are overwritten. */
INLINE vec lane_sums(vec vectors[LANES]) {
    const ivec lane = lane_numbers();
    FOR_UNROLLED (int gap = 1; gap < LANES; gap *= 2) {
        const ivec own = lane + (((lane & gap) != 0) & LANES);
        FOR_UNROLLED (int i = 0; i < LANES; i += 2 * gap) {
            const vec a = vectors[i], b = vectors[i + gap], others = shuffle(b, a, own);
            vectors[i] = shuffle(a, b, own) + shuffle(others, others, lane ^ gap);
        }
    }
    return vectors[0];
}

INLINE vec lane_max(vec v) {
    FOR_UNROLLED (int gap = LANES / 2; gap; gap /= 2) {
        v = larger(v, shuffle(v, v, lane_numbers() ^ gap));
    }
    return v;
}

enum { GROUP = 16 / REAL_BYTES }; /* lanes in 128 bits, within which shuffles are cheapest */

/* Transposes each square of GROUP rows by GROUP lanes, among `count` rows. */
INLINE void transpose_groups(vec *rows, const int count) {
    enum { HALF = GROUP / 2 };
    const ivec lane = lane_numbers();
    const ivec zip = (lane & -GROUP) + ((lane & (GROUP - 1)) >> 1) + (lane & 1) * LANES;
    FOR_UNROLLED (int round = 1; round < GROUP; round *= 2) {
        vec old[LANES + 4];
        FOR_UNROLLED (int i = 0; i < count; i++) old[i] = rows[i];
        FOR_UNROLLED (int i = 0; i < count; i++) {
            int source = i / GROUP * GROUP + i % GROUP / 2;
            rows[i] = shuffle(old[source], old[source + HALF], zip + i % 2 * HALF);
        }
    }
}

INLINE void transpose(vec rows[LANES]) {
    const ivec lane = lane_numbers();
    transpose_groups(rows, LANES);
    FOR_UNROLLED (int gap = GROUP; gap < LANES; gap *= 2) {
        const ivec low = lane + (((lane & gap) != 0) & (LANES - gap));
        FOR_UNROLLED (int i = 0; i < LANES; i++) {
            if (i & gap) continue;
            vec a = rows[i], b = rows[i | gap];
            rows[i] = shuffle(a, b, low);
            rows[i | gap] = shuffle(a, b, low + gap);
        }
    }
}

/* square[j][i] = from[i·step + j] for `rows` × `columns` values, and 0 beyond them. */
INLINE void load_transposed(const real *from, isize rows, isize columns, isize step,
                            vec square[LANES]) {
    FOR_UNROLLED (int i = 0; i < LANES; i++, from += step) {
        PIN(from);
        square[i] = i < rows ? load_some(from, columns) : (vec){0};
    }
    transpose(square);
}

/* to[4·i + n] = vectors[n][i], for floats. */
INLINE void store_quads(real *to, vec vectors[4]) {
    transpose_groups(vectors, 4);
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        memcpy(to + 4 * i, (char *)&vectors[i % 4] + i / 4 * 16, 16);
}
