/* Users' arrays, in the types that the kernels read as they are. */
#pragma once

#include "vector.h"

INLINE double read_source(const source_type source, const void *x, isize i) {
    switch (source) {
    case SOURCE_UINT8: return ((const uint8_t *)x)[i];
    case SOURCE_FLOAT32: return ((const float *)x)[i];
    case SOURCE_INT32: return ((const int32_t *)x)[i];
    case SOURCE_INT64: return ((const int64_t *)x)[i];
    default: return ((const double *)x)[i];
    }
}

/* A whole vector of values, from the i-th on. */
INLINE vec load_source(const source_type source, const void *x, isize i) {
    vec v = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++) v[lane] = read_source(source, x, i + lane);
    return v;
}
