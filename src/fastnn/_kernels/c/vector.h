/* The vector type and its primitives: the only file that knows about instruction sets.
 *
 * The build defines REAL_BYTES (4 or 8) and VECTOR_BYTES (16, 32 or 64) and turns contraction off,
 * so an expression rounds the same way wherever it is inlined. */
#pragma once

#include "kernel.h"
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
#define FOR_UNROLLED _Pragma("clang loop unroll(full)") for
#define FOR_IN_FOURS _Pragma("clang loop unroll_count(4)") for
#else
#define FOR_UNROLLED _Pragma("GCC unroll 32") for
#define FOR_IN_FOURS _Pragma("GCC unroll 4") for
#endif

/* Makes the compiler take a value as it is, instead of rederiving it or what depends on it. */
#define PIN(value) __asm__("" : "+r"(value))

#if REAL_BYTES == 4
typedef float real;
typedef int32_t whole;
#define BY_TYPE(single, twice) single
#else
typedef double real;
typedef int64_t whole;
#define BY_TYPE(single, twice) twice
#endif

enum { LANES = VECTOR_BYTES / REAL_BYTES, CACHE_LINE = 64 };

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef whole ivec __attribute__((vector_size(VECTOR_BYTES))); /* also what comparisons give */
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

#if defined(__AVX512F__) && VECTOR_BYTES == 64
#define ISA_AVX512
#define X86(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#elif defined(__AVX2__) && VECTOR_BYTES == 32
#define ISA_AVX2
#define X86(name) BY_TYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#endif

#if defined(X86)
#include <immintrin.h>
#elif defined(__aarch64__) && VECTOR_BYTES == 16
#define ISA_NEON
#include <arm_neon.h>
#endif

/* Keeps a loaded vector in a register, where the compiler would load it again for each use. */
#if defined(X86)
#define PIN_VECTOR(value) __asm__("" : "+v"(value))
#else
#define PIN_VECTOR(value)
#endif

#if VECTOR_BYTES == 64 || defined(ISA_NEON)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

INLINE isize min(isize a, isize b) { return a < b ? a : b; }
INLINE isize max(isize a, isize b) { return a > b ? a : b; }
INLINE isize ceil_div(isize a, isize b) { return (a + b - 1) / b; }

/* This task's part of [0, total), cut at multiples of `unit`. */
INLINE range part_of(const task *t, isize total, isize unit) {
    range units = split(ceil_div(total, unit), t->part, t->parts);
    return (range){min(units.begin * unit, total), min(units.end * unit, total)};
}

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE ivec splat_whole(isize x) { return (whole)x + (ivec){0}; }
INLINE vec load(const real *p) { return *(const unaligned_vec *)p; }
INLINE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec keep(ivec where, vec v) { return (vec)(where & (ivec)v); }
INLINE vec drop(ivec where, vec v) { return (vec)(~where & (ivec)v); }

INLINE vec choose(ivec where, vec yes, vec no) {
#if defined(ISA_AVX2)
    return X86(blendv)(no, yes, (vec)where);
#else
    return (vec)((where & (ivec)yes) | (~where & (ivec)no));
#endif
}

/* The larger of a and b; b where either is NaN. */
INLINE vec larger(vec a, vec b) {
#if defined(X86)
    return X86(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE ivec either_is_nan(vec a, vec b) {
#if defined(ISA_AVX2)
    return (ivec)X86(cmp)(a, b, _CMP_UNORD_Q);
#else
    return (a != a) | (b != b);
#endif
}

/* Bit i says whether lane i of the comparison held. */
INLINE uint64_t lane_bits(ivec where) {
#if defined(ISA_AVX512)
    return BY_TYPE(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)where);
#elif defined(ISA_AVX2)
    return (unsigned)X86(movemask)((vec)where);
#else
    uint64_t bits = 0;
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++) bits |= where[lane] & 1 << lane;
    return bits;
#endif
}

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE ivec first_lanes(isize count) { return lane_numbers() < splat_whole(count); }

/* a·b + c, with one rounding where the CPU can. */
INLINE vec mul_add(vec a, vec b, vec c) {
#if defined(X86)
    return X86(fmadd)(a, b, c);
#elif defined(ISA_NEON)
    return BY_TYPE(vfmaq_f32, vfmaq_f64)(c, a, b);
#else
    return a * b + c;
#endif
}

INLINE vec square_root(vec v) {
#if defined(X86)
    return X86(sqrt)(v);
#else
    FOR_UNROLLED (int i = 0; i < LANES; i++) v[i] = BY_TYPE(__builtin_sqrtf, __builtin_sqrt)(v[i]);
    return v;
#endif
}

/* The first `count` values at p, then zeros. Memory past them is not touched. */
INLINE vec load_some(const real *p, isize count) {
    if (count >= LANES) return load(p);
#if defined(ISA_AVX512)
    return X86(maskz_loadu)((1u << count) - 1, p);
#elif defined(ISA_AVX2)
    return X86(maskload)(p, (__m256i)first_lanes(count));
#else
    vec v = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) v[lane] = p[lane];
    return v;
#endif
}

INLINE void store_some(real *p, vec v, isize count) {
    if (count >= LANES) {
        store(p, v);
        return;
    }
#if defined(ISA_AVX512)
    X86(mask_storeu)(p, (1u << count) - 1, v);
#elif defined(ISA_AVX2)
    /* In halves, because AMD's masked store takes some 40 micro-operations. */
    char *to = (char *)p;
    isize bytes = count * REAL_BYTES;
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i *)to, rest);
        rest = _mm256_extracti128_si256((__m256i)v, 1), to += 16;
    }
    if (bytes & 8) {
        _mm_storel_epi64((__m128i *)to, rest);
        rest = _mm_srli_si128(rest, 8), to += 8;
    }
    if (bytes & 4) memcpy(to, &rest, 4);
#else
    FOR_UNROLLED (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) p[lane] = v[lane];
#endif
}

/* Runs the statement for each vector of [begin, end), with `count` values at `i`. It is compiled
 * twice, so that whole vectors pay nothing for the remainder. */
#define EACH_VECTOR(i, count, begin, end, ...)                              \
    do {                                                                    \
        isize i = (begin), i##_end = (end);                                 \
        for (const isize count = LANES; i + count <= i##_end; i += count) { \
            __VA_ARGS__;                                                    \
        }                                                                   \
        if (i < i##_end) {                                                  \
            const isize count = (i##_end - i) & (LANES - 1);                \
            __VA_ARGS__;                                                    \
        }                                                                   \
    } while (0)

/* The lower half of one vector and the upper half of another. */
INLINE vec join_halves(vec lower, vec upper) {
#if defined(ISA_AVX2)
    return (vec)_mm256_blend_epi32((__m256i)lower, (__m256i)upper, 0xf0);
#else
    return choose(first_lanes(LANES / 2), lower, upper);
#endif
}

/* The first `count` values at p, over and over. The count is a constant power of two. */
INLINE vec load_repeated(const real *p, const int count) {
    if (count >= LANES) return load(p);
#if defined(X86)
    double pair;
    memcpy(&pair, p, sizeof pair);
#endif
#if defined(ISA_AVX512)
    if (count * REAL_BYTES == 8) return (vec)_mm512_set1_pd(pair);
    if (count * REAL_BYTES == 16)
        return (vec)_mm512_broadcast_f32x4(_mm_loadu_ps((const float *)p));
    return (vec)_mm512_broadcast_f32x8(_mm256_loadu_ps((const float *)p));
#elif defined(ISA_AVX2)
    return count * REAL_BYTES == 8 ? (vec)_mm256_set1_pd(pair)
                                   : (vec)_mm256_broadcast_ps((const __m128 *)p);
#else
    vec v = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++) v[lane] = p[lane % count];
    return v;
#endif
}

/* A quad is four floats. Where PICKS_QUICKLY, one instruction gives each lane any one of them. */
#if REAL_BYTES == 4 && (defined(X86) || defined(ISA_NEON))
#define PICKS_QUICKLY true
/* The bytes to take. */
INLINE ivec picker(ivec which) {
    int32_t four_each = 0x04040404;
    PIN(four_each); /* one multiplication beats five shifts and additions */
    return which * four_each + 0x03020100;
}
#if defined(ISA_AVX512)
INLINE vec pick(vec quad, ivec by) { return (vec)_mm512_shuffle_epi8((__m512i)quad, (__m512i)by); }
#elif defined(ISA_AVX2)
INLINE vec pick(vec quad, ivec by) { return (vec)_mm256_shuffle_epi8((__m256i)quad, (__m256i)by); }
#else
INLINE vec pick(vec quad, ivec by) { return (vec)vqtbl1q_u8((uint8x16_t)quad, (uint8x16_t)by); }
#endif
#else
#define PICKS_QUICKLY false
#endif
