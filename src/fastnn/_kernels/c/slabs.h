/* Adding up the slabs that the shares of a sum have filled. */
#pragma once

#include "vector.h"

/* The sum of `count` values in each of some slabs that lie `step` apart, in bands against drift. */
INLINE vec sum_of_slabs(const real *x, isize slabs, isize step, isize count) {
    enum { BAND = 16 };
    vec total = {0};
    for (isize top = 0; top < slabs; top += BAND) {
        vec sum = {0};
        for (isize slab = top; slab < min(top + BAND, slabs); slab++)
            sum += load_some(x + slab * step, count);
        total += sum;
    }
    return total;
}
