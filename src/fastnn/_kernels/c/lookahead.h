/* Asking for memory a little at a time, so that it arrives while the tiles compute. */
#pragma once

#include "vector.h"

enum {
    BEYOND_CACHE = 8 << 20,
    /* Narrower tiles are slow enough for the CPU's own prefetching, and asking costs them more. */
    LOOKS_AHEAD = VECTOR_BYTES == 64,
};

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

/* Lists `room` lines for a tile to ask for, and asks at once for the rest of the turn's. */
static void take_turn(lookahead *ahead, const char **list, isize room) {
    isize listed = 0;
    for (region *r = ahead->regions; r < ahead->regions + ahead->count; r++) {
        for (isize left = r->lines_per_turn; left > 0 && r->runs;) {
            const isize lines = min(left, ceil_div(r->length - r->done, CACHE_LINE));
            const isize later = min(lines, room - listed);
            const char *line = r->run + r->done;
            for (isize i = 0; i < later; i++) list[listed + i] = line + i * CACHE_LINE;
            for (isize i = later; i < lines; i++) __builtin_prefetch(line + i * CACHE_LINE, 0, 2);
            listed += later, left -= lines, r->done += lines * CACHE_LINE;
            if (r->done >= r->length) r->run += r->step, r->runs--, r->done = 0;
        }
    }
    for (; listed < room; listed++) list[listed] = (const char *)list;
}
