/* Rows on their way into and out of a network. A row is (positions, inputs). */
#include "shuffle.h"
#include "source.h"

enum { ROW_SPAN = 256 };

/* Per-channel numbers repeated to fill a span, so that a loop over few channels is still long. */
INLINE const double *repeated(const double *values, isize channels, isize span, double *room) {
    if (!values || span == channels) return values;
    for (isize i = 0; i < span; i++) room[i] = i < channels ? values[i] : room[i - channels];
    return room;
}

INLINE void gather_from(const source_type source, const task *t) {
    const isize channels = t->options->inputs, size = t->options->positions * channels;
    const isize item = source == SOURCE_UINT8 ? 1 : source == SOURCE_FLOAT32 ? 4 : 8;
    const isize span = t->arrays.scale ? min(size, max(1, ROW_SPAN / channels) * channels) : size;
    double mean_room[ROW_SPAN], scale_room[ROW_SPAN];
    const double *mean = repeated(t->arrays.mean, channels, span, mean_room);
    const double *scale = repeated(t->arrays.scale, channels, span, scale_room);
    const int64_t *index = t->arrays.index;
    const char *rows = t->arrays.x;
    const range own = part_of(t, t->rows, 1);
    /* Shuffled rows come from far away, so ask for the starts of the next few early, even
     * if they are another batch's. */
    const isize fetch = min(size * item, 1024), ahead = 1 + 4096 / max(fetch, 64);
    const isize last = t->rows + t->later_rows;
    /* A task with the whole batch need not ask again for what the last batch's did. */
    isize fetched = own.end - own.begin == t->batch_rows ? ahead - 1 : own.begin;
    for (isize row = own.begin; row < own.end; row++) {
        const char *x = rows + (index ? index[row] : row) * size * item;
        real *restrict y = (real *)t->arrays.y + row * size;
        for (; index && fetched < min(last, row + ahead); fetched++) {
            const char *next = rows + index[fetched] * size * item;
            for (isize i = 0; i < fetch + 63; i += 64) __builtin_prefetch(next + i);
        }
        if (!scale && source == BY_TYPE(SOURCE_FLOAT32, SOURCE_FLOAT64)) {
            EACH_VECTOR(i, n, 0, size, store_some(y + i, load_some((const real *)x + i, n), n));
            continue;
        }
        for (isize at = 0; at < size; at += span) {
            const isize count = min(span, size - at);
            if (!scale) {
                for (isize i = 0; i < count; i++) y[at + i] = read_source(source, x, at + i);
            } else if (!mean) {
                for (isize i = 0; i < count; i++)
                    y[at + i] = read_source(source, x, at + i) * scale[i];
            } else {
                for (isize i = 0; i < count; i++) {
                    y[at + i] = (read_source(source, x, at + i) - mean[i]) * scale[i];
                }
            }
        }
    }
}

/* y = (x - mean)·scale, both optional and per channel, for the rows of x that `index` names, or
 * else in order. x is of type `source`, and the arithmetic is in doubles, so that a large offset
 * does not cost a float32 network its digits. */
static void gather(const task *t) {
    switch (t->options->source) {
    case SOURCE_UINT8: gather_from(SOURCE_UINT8, t); break;
    case SOURCE_FLOAT32: gather_from(SOURCE_FLOAT32, t); break;
    default: gather_from(SOURCE_FLOAT64, t);
    }
}

/* NaN if any of the values is not finite, and otherwise 0. */
static real poison_of(const real *x, isize size) {
    vec zeros[4] = {0};
    isize i = 0;
    for (; i + 4 * LANES <= size; i += 4 * LANES) {
        FOR_UNROLLED (int j = 0; j < 4; j++) zeros[j] += load(x + i + j * LANES) * 0;
    }
    EACH_VECTOR(j, n, i, size, zeros[0] += load_some(x + j, n) * 0);
    return lane_sum((zeros[0] + zeros[1]) + (zeros[2] + zeros[3]))[0];
}

/* Whether a dense layer's results show its row to be finite. A ReLU may have made -inf 0. */
static bool vouch(const real *results, isize count) {
    for (isize i = 0; i < count; i++)
        if (results[i] != 0) return isfinite(results[i]);
    return false;
}

/* poison (rows) = that of each row of x, unless the optional `other` (rows, outputs) vouches. */
static void watch_rows(const task *t) {
    const isize size = t->options->inputs, count = t->options->outputs;
    const range own = part_of(t, t->rows, 1);
    const real *x = t->arrays.x, *results = t->arrays.other;
    real *poison = t->arrays.poison;
    const bool all_clean =
        !results && poison_of(x + own.begin * size, (own.end - own.begin) * size) == 0;
    for (isize row = own.begin; row < own.end; row++) {
        const bool clean = all_clean || (results && vouch(results + row * count, count));
        poison[row] = clean ? 0 : poison_of(x + row * size, size);
    }
}

/* y = x, with the optional `mean` and `scale` undone, plus the row's poison: a bad row shows even
 * if its values never reached x. The two may be one array. */
static void deliver(const task *t) {
    const isize channels = t->options->inputs, size = t->options->positions * channels;
    const double *mean = t->arrays.mean, *scale = t->arrays.scale;
    const real *poison = t->arrays.poison;
    const isize span = min(size, max(1, ROW_SPAN / channels) * channels);
    double mean_room[ROW_SPAN], scale_room[ROW_SPAN];
    mean = repeated(mean, channels, span, mean_room),
    scale = repeated(scale, channels, span, scale_room);
    const range own = part_of(t, t->rows, 1);
    for (isize row = own.begin; row < own.end; row++) {
        const real *x = (const real *)t->arrays.x + row * size;
        real *y = (real *)t->arrays.y + row * size;
        if (!scale && (x != y || poison[row] != 0))
            EACH_VECTOR(i, n, 0, size, store_some(y + i, load_some(x + i, n) + poison[row], n));
        for (isize at = 0; scale && at < size; at += span) {
            for (isize i = 0; i < min(span, size - at); i++)
                y[at + i] = x[at + i] / scale[i] + mean[i] + poison[row];
        }
    }
}
