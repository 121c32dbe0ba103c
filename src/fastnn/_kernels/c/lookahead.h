/* Asking for memory a little at a time between tiles, so that it arrives while they compute. */
#pragma once

#include "vector.h"

enum { CACHE_LINE = 64, BEYOND_CACHE = 8 << 20 };

/* Runs of bytes, `step` apart, of which each turn asks for some lines. */
typedef struct {
    const char *run;
    isize runs, length, step;
    isize done, lines_per_turn;
} region;

typedef struct {
    int count;
    region regions[3];
} lookahead;

/* Adds `runs` runs of `length` values, `step` apart, to be asked for over so many turns. */
static void look_at(lookahead *ahead, const real *start, isize runs, isize length, isize step,
                    isize turns) {
    if (length == step) length *= runs, runs = 1;
    const isize bytes = length * REAL_BYTES + CACHE_LINE - 1; /* a run may start within a line */
    ahead->regions[ahead->count++] =
        (region){(const char *)start, runs, bytes,
                 step * REAL_BYTES,   0,    ceil_div(runs * ceil_div(bytes, CACHE_LINE), turns)};
}

static void take_turn(lookahead *ahead) {
    for (region *r = ahead->regions; r < ahead->regions + ahead->count; r++) {
        for (isize left = r->lines_per_turn * CACHE_LINE; left > 0 && r->runs;) {
            isize at = r->done;
            for (const isize end = min(r->length, at + left); at < end; at += CACHE_LINE)
                __builtin_prefetch(r->run + at, 0, 2);
            left -= at - r->done, r->done = at;
            if (at >= r->length) r->run += r->step, r->runs--, r->done = 0;
        }
    }
}
