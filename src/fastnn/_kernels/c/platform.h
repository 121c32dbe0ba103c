/* What the threads need from the CPU and the compiler: a parallel region, atomics, spinning and the
 * subnormal mode. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Calls `work` on up to `count` threads. Unlike Cython's `parallel`, it never asks Python whether
 * the GIL is held, so it is safe on any thread and beside subinterpreters. */
static inline void in_parallel(void (*work)(void *), void *context, int count) {
#pragma omp parallel num_threads(count)
    work(context);
}

static inline int64_t atomic_read(const int64_t *p) { return __atomic_load_n(p, __ATOMIC_ACQUIRE); }

static inline void atomic_add(int64_t *p, int64_t amount) {
    __atomic_fetch_add(p, amount, __ATOMIC_RELEASE);
}

static inline bool atomic_replace(int64_t *p, int64_t old, int64_t new_value) {
    return __atomic_compare_exchange_n(p, &old, new_value, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_SUBNORMALS = 0x8040 }; /* in results and in operands */
static inline uint64_t get_float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr(mode); }
static inline void spin_pause(void) { _mm_pause(); }
#elif defined(__aarch64__)
enum { FLUSH_SUBNORMALS = 1 << 24 };
static inline uint64_t get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void spin_pause(void) { __asm__ volatile("yield"); }
#else
enum { FLUSH_SUBNORMALS = 0 };
static inline uint64_t get_float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
static inline void spin_pause(void) {}
#endif
