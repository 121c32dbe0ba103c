/* Random numbers as hashes of counters, so they depend on neither threads nor history. */
#pragma once

#include "vector.h"

/* The finaliser of SplitMix64. */
INLINE uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* 64 random bits for one row of the task, from the seed, the step, the stream and its place. */
INLINE uint64_t row_key(const task *t, isize row) {
    const batch_clock *clock = t->arrays.clock;
    const uint64_t counters[] = {clock->seed, clock->draws, t->options->stream, t->first_row + row};
    uint64_t key = 0;
    FOR_UNROLLED (int i = 0; i < 4; i++) key = scramble(key + counters[i] + 0x9e3779b97f4a7c15);
    return key;
}

/* Whole numbers below 2³¹ for the values of a row from `position` on, by MurmurHash3's finaliser.
 * They are the same for both float types. */
INLINE ivec random_lanes(uint64_t key, isize position) {
    typedef uint32_t words __attribute__((vector_size(4 * LANES)));
    words x = __builtin_convertvector(lane_numbers(), words) + (uint32_t)(position + key);
    x = (x ^ x >> 16) * 0x85ebca6b ^ (uint32_t)(key >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return __builtin_convertvector((x ^ x >> 16) >> 1, ivec);
}
