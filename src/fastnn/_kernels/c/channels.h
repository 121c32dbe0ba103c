/* Work along the channels of many pixels, however few the channels are.
 *
 * Pixels of few channels are folded, several to a line, so that lines are whole vectors. Sums are
 * taken in short bands and collected in doubles, so that they do not drift. */
#pragma once

#include "vector.h"

enum { CHANNEL_SPAN = 2048, CHANNEL_UNIT = 8 * LANES };

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

/* Up to CHANNEL_SPAN channels of some pixels, as `lines` full lines and then `rest` values. */
typedef struct {
    isize first, channels, fold;
    isize start, lines, step, width, rest;
} folded;

/* Only a span that holds every channel is ever folded. */
INLINE folded fold_span(range pixels, isize all_channels, isize first, isize end) {
    const isize count = pixels.end - pixels.begin, channels = min(CHANNEL_SPAN, end - first);
    const isize fold = all_channels >= CHANNEL_UNIT || count < 4 * LANES
                           ? 1
                           : LANES / min(LANES, all_channels & -all_channels);
    return (folded){first,
                    channels,
                    fold,
                    pixels.begin * all_channels + first,
                    count / fold,
                    fold * all_channels,
                    fold * channels,
                    count % fold * channels};
}

#define EACH_SPAN(f, pixels, all_channels, own)                                                   \
    for (folded f = fold_span(pixels, all_channels, (own).begin, (own).end); f.first < (own).end; \
         f = fold_span(pixels, all_channels, f.first + CHANNEL_SPAN, (own).end))

/* The span's entries of a vector with one for each channel, repeated along a line. */
INLINE const real *along_line(const folded *f, const real *per_channel, real *room) {
    if (f->fold == 1) return per_channel + f->first;
    for (isize i = 0; i < f->fold; i++)
        memcpy(room + i * f->channels, per_channel, f->channels * sizeof(real));
    return room;
}

/* Runs the statement for `count` values at offset `at`, which are at `j` along their line. */
#define EACH_FOLDED(f, at, j, count, ...)                             \
    for (isize line = 0; line <= f.lines; line++) {                   \
        EACH_VECTOR(j, count, 0, line < f.lines ? f.width : f.rest, { \
            const isize at = f.start + line * f.step + j;             \
            __VA_ARGS__;                                              \
        });                                                           \
    }

typedef double channel_totals[2][CHANNEL_SPAN + LANES];
typedef void channel_terms(const void *context, isize at, isize j, isize count, vec terms[2]);

/* totals[s][channel] = the sum over the pixels of each of `sums` terms. */
INLINE void sum_channels(const int sums, channel_terms terms, const void *context, const folded *f,
                         channel_totals totals) {
    enum { BAND = 32 };
    FOR_UNROLLED (int s = 0; s < sums; s++)
        memset(totals[s], 0, (f->width + LANES) * sizeof(double));
    for (isize top = 0; top <= f->lines; top += top < f->lines ? min(BAND, f->lines - top) : 1) {
        const isize band = max(1, min(BAND, f->lines - top));
        EACH_VECTOR(j, count, 0, top < f->lines ? f->width : f->rest, {
            vec even[2] = {0}, odd[2] = {0}, next[2];
            isize at = f->start + top * f->step + j;
            for (isize i = 0; i < band; i += 2, at += 2 * f->step) {
                terms(context, at, j, count, next);
                FOR_UNROLLED (int s = 0; s < sums; s++) even[s] += next[s];
                if (i + 1 == band) break;
                terms(context, at + f->step, j, count, next);
                FOR_UNROLLED (int s = 0; s < sums; s++) odd[s] += next[s];
            }
            FOR_UNROLLED (int s = 0; s < sums; s++) {
                *(wide_vec *)(totals[s] + j) += __builtin_convertvector(even[s] + odd[s], wide_vec);
            }
        });
    }
    for (isize i = 1; i < f->fold; i++) {
        FOR_UNROLLED (int s = 0; s < sums; s++) {
            for (isize j = 0; j < f->channels; j++) totals[s][j] += totals[s][i * f->channels + j];
        }
    }
}

/* to[channel] = totals[channel] for the span's channels, or += if `add`. */
INLINE void store_totals(const folded *f, const double *totals, real *to, bool add) {
    for (isize j = 0; j < f->channels; j++)
        to[f->first + j] = totals[j] + (add ? to[f->first + j] : 0);
}
