/* Where the rows or the columns of a matrix lie in memory.
 *
 * Three nested strides describe a plain matrix, and also an image's pixels (image, line, column)
 * or a window's taps (line, column, channel). That makes a convolution a matrix product with no
 * copy of its patches. */
#pragma once

#include "vector.h"

typedef struct {
    isize outer_step;
    isize middle, middle_step;
    isize inner, inner_step;
    const int64_t *index; /* if given, place i is at index[i]·inner_step */
} walk;

INLINE walk indexed(const int64_t *index, isize step) {
    return (walk){0, 1, 0, PTRDIFF_MAX, step, index};
}

INLINE walk evenly(isize step) { return indexed(NULL, step); }

INLINE bool is_even(const walk *w) { return w->inner == PTRDIFF_MAX && !w->index; }

/* The same walk with the longest possible inner runs. */
INLINE walk nested(isize outer_step, isize middle, isize middle_step, isize inner, isize step) {
    if (inner == 1) step = middle_step;
    if (middle > 1 && middle_step != inner * step) {
        return (walk){outer_step, middle, middle_step, inner, step, NULL};
    }
    inner *= middle;
    if (inner == 1) return evenly(outer_step);
    return outer_step == inner * step ? evenly(step) : (walk){outer_step, 1, 0, inner, step, NULL};
}

static void list_offsets(const walk *w, isize first, isize count, isize *restrict offsets) {
    if (w->index) {
        for (isize i = 0; i < count; i++) offsets[i] = w->index[first + i] * w->inner_step;
        return;
    }
    isize outer = 0, middle = 0, inner = first;
    if (first >= w->inner) {
        isize runs = first / w->inner;
        inner = first % w->inner, middle = runs % w->middle, outer = runs / w->middle;
    }
    for (isize done = 0; done < count; inner = 0) {
        isize offset = outer * w->outer_step + middle * w->middle_step + inner * w->inner_step;
        isize end = done + min(count - done, w->inner - inner);
        for (; done < end; done++, offset += w->inner_step) offsets[done] = offset;
        if (++middle == w->middle) middle = 0, outer++;
    }
}
