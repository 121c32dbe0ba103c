/* Index arithmetic for windows that slide over images. */
#pragma once

#include "walk.h"

/* Where tap `tap` of output `output` falls in the image; padding lies outside [0, size). */
INLINE isize tap_position(const window_axis *axis, isize output, isize tap) {
    return output * axis->stride + tap * axis->dilation - axis->before;
}

/* The outputs whose tap `tap` falls within `positions`. The range is empty if end <= begin. */
INLINE range outputs_reaching(const window_axis *axis, isize tap, range positions) {
    isize first = tap_position(axis, 0, tap);
    return (range){ceil_div(max(0, positions.begin - first), axis->stride),
                   min(axis->outputs, ceil_div(max(0, positions.end - first), axis->stride))};
}

/* One group's values in a window, from its corner, in the order of the weights. */
INLINE walk window_values(const step_options *o) {
    return nested(o->height.dilation * o->width.size * o->inputs, o->width.taps,
                  o->width.dilation * o->inputs, o->inputs / o->groups, 1);
}

/* The taps of an undilated window that fall inside the image. */
INLINE range taps_inside(const window_axis *axis, isize output) {
    isize first = tap_position(axis, output, 0);
    return (range){max(0, -first), min(axis->taps, axis->size - first)};
}
