/* The kernel tables in this build, and which of them this CPU can run. */
#pragma once

#include "kernel.h"

typedef struct {
    const char *name;
    const kernel_table *float32, *float64;
} instruction_set;

extern const kernel_table baseline_float32, baseline_float64;
extern const kernel_table avx2_float32, avx2_float64, avx512_float32, avx512_float64;

/* Lists the usable sets, best first, and returns how many there are: at most three. */
static inline int list_instruction_sets(instruction_set *sets) {
    int count = 0;
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi")) {
#if !defined(WITHOUT_AVX512)
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
            sets[count++] = (instruction_set){"avx512", &avx512_float32, &avx512_float64};
        }
#endif
        sets[count++] = (instruction_set){"avx2", &avx2_float32, &avx2_float64};
    }
#endif
    sets[count++] = (instruction_set){"baseline", &baseline_float32, &baseline_float64};
    return count;
}
