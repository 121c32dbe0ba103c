/* The multiply tile: a few rows by a few vectors of C = A·B, held in registers.
 *
 * A is read one number at a time through two tables of offsets, so it may have any layout. B is
 * read in panels, a few vectors wide. When the columns do not fill the last vector, it moves back
 * and overlaps its neighbour, so only matrices narrower than one vector need partial stores.
 * Every result is summed in the order of the depth, whatever the shape of its tile. */
#pragma once

#include "vector_math.h"

enum {
    PANEL_VECTORS = REGISTERS / 8,
    PANEL = PANEL_VECTORS * LANES,
    MAX_VECTORS = PANEL_VECTORS + 1, /* the last panel takes in a lone leftover vector */
    MAX_ROWS = 8,                    /* each row's pointer takes a general register */
    LONG_DEPTH = 128,                /* beyond this, a tile has time to fetch all of its C */
};

/* The accumulators, one row of B and one broadcast must fit the registers. */
INLINE int tile_rows(int vectors) {
    return min(vectors == PANEL_VECTORS ? 6 : MAX_ROWS, (REGISTERS - 1 - vectors) / vectors);
}

INLINE isize count_panels(isize n) {
    return max(1, ceil_div(ceil_div(n, LANES) - 1, PANEL_VECTORS));
}

INLINE isize panel_columns(isize n, isize panel) {
    return panel + 1 < count_panels(n) ? PANEL : n - panel * PANEL;
}

INLINE range columns_of(isize n, range panels) {
    return (range){panels.begin * PANEL, panels.end == count_panels(n) ? n : panels.end * PANEL};
}

/* How many of these panels are exactly PANEL wide: all, unless the last of B is among them. */
INLINE isize count_full_panels(isize n, range panels) {
    return max(0, panels.end - panels.begin -
                      (panels.end == count_panels(n) && panels.end * PANEL != n));
}

/* What happens to a sum on its way to C, in this order. */
typedef struct {
    bool accumulate;  /* add what C holds */
    const real *bias; /* add one number per column */
    bool rectify;
    const real *gate; /* laid out like C: give 0 where this is not positive */
} epilogue;

/* A block of C: some rows by some panels of equal width. */
typedef struct {
    isize rows, depth, panels;
    isize first_column, columns; /* `columns` in each panel */
    const real *a;               /* A[i][k] = a[a_rows[i] + a_depth[k]] */
    const isize *a_rows, *a_depth;
    isize a_step; /* unless 0, a_depth[k] = a_depth[0] + k·a_step */
    const real *b;
    isize b_depth, b_panel, b_last; /* steps to the next row, panel, and a row's last vector */
    real *c;                        /* C[i][j] = c[c_rows[i] + j] */
    const isize *c_rows;
    bool c_is_near; /* in the cache, and so not worth asking for */
    epilogue then;
    const char **wanted; /* a cache line to ask for at each step of the depth, in a fetching tile */
} block;

/* What a tile knows of its block beforehand. Each thing that it need not look up spares it
 * instructions, and where another thread shares the core, issuing those is the limit. */
typedef enum {
    ANY_PANELS,
    FETCHING,    /* it asks for the `wanted` lines as it goes: all at once, they would stall */
    FULL_PANELS, /* they are PANEL wide */
    EVEN_DEPTH,  /* and A has an `a_step` */
    PACKED_RUN,  /* and that is 1, and B is packed */
} tile_kind;

typedef vec tile_sums[MAX_ROWS][MAX_VECTORS];

#define EACH_ROW(i) FOR_UNROLLED (int i = 0; i < rows; i++)
#define EACH_SUM(i, j) \
    EACH_ROW (i)       \
        FOR_UNROLLED (int j = 0; j < vectors; j++)

INLINE isize vector_start(int j, int vectors, isize last) {
    return j && j == vectors - 1 ? last : j * LANES;
}

/* One step of the depth: A's values at offset k, times the row of a panel at `b`. */
INLINE void add_products(const int rows, const int vectors, const real *a[MAX_ROWS], isize k,
                         const real *b, isize b_last, tile_sums sums) {
    vec right[MAX_VECTORS];
    FOR_UNROLLED (int j = 0; j < vectors; j++)
        right[j] = load(b + vector_start(j, vectors, b_last));
    EACH_SUM (i, j) sums[i][j] = mul_add(splat(a[i][k]), right[j], sums[i][j]);
}

/* The products of the rows that start at `a` with the panel at `b`, over the block's depth. */
INLINE void sum_tile(const int rows, const int vectors, const tile_kind kind, const block *s,
                     const real *a[MAX_ROWS], const real *b, tile_sums sums) {
    EACH_SUM (i, j) sums[i][j] = (vec){0};
    const isize b_depth = kind == PACKED_RUN ? PANEL : s->b_depth;
    const isize b_last = kind >= FULL_PANELS ? PANEL - LANES : s->b_last;
    const isize *k = s->a_depth, *end = k + s->depth;
    if (kind == PACKED_RUN) {
        FOR_IN_FOURS (isize at = *k, stop = at + s->depth; at != stop; at++, b += b_depth)
            add_products(rows, vectors, a, at, b, b_last, sums);
    } else if (kind == EVEN_DEPTH) {
        const isize step = s->a_step;
        FOR_IN_FOURS (isize at = *k, left = s->depth; left; left--, at += step, b += b_depth) {
            PIN(at);
            add_products(rows, vectors, a, at, b, b_last, sums);
        }
    } else if (kind == FULL_PANELS || (kind == ANY_PANELS && rows == tile_rows(vectors))) {
        FOR_IN_FOURS (; k < end; k++, b += b_depth)
            add_products(rows, vectors, a, *k, b, b_last, sums);
    } else {
        for (const char **wanted = s->wanted; k < end; k++, b += b_depth) {
            if (kind == FETCHING) __builtin_prefetch(*wanted++, 0, 2);
            add_products(rows, vectors, a, *k, b, b_last, sums);
        }
    }
}

/* Takes finished sums through the epilogue, into the rows that start at `c_rows`. */
INLINE void store_tile(const int rows, const int vectors, const block *s, const isize *c_rows,
                       isize column, isize columns, vec (*sums)[MAX_VECTORS]) {
    const epilogue *then = &s->then;
    const isize last = columns - LANES, count = vectors == 1 ? columns : LANES;
    real *c = s->c + column;
#define AT(i, j) (c_rows[i] + vector_start(j, vectors, last))
    if (then->accumulate)
        EACH_SUM (i, j) sums[i][j] += load_some(c + AT(i, j), count);
    if (then->bias)
        EACH_SUM (i, j)
            sums[i][j] += load_some(then->bias + column + vector_start(j, vectors, last), count);
    if (then->rectify)
        EACH_SUM (i, j) sums[i][j] = rectified(sums[i][j]);
    PIN(c_rows);
    if (then->gate)
        EACH_SUM (i, j)
            sums[i][j] = gated(sums[i][j], load_some(then->gate + column + AT(i, j), count));
#undef AT
    PIN(c_rows);
    EACH_ROW (i) {
        real *to = c + c_rows[i];
        FOR_UNROLLED (int j = 0; j < vectors; j++)
            store_some(to + vector_start(j, vectors, last), sums[i][j], count);
    }
}

/* One or two rows take several panels at once, or each sum would wait for its last product. */
INLINE void wide_tile(const int height, const int panels, const block *s, const real *a[MAX_ROWS],
                      isize row, isize first) {
    const real *b = s->b + first * s->b_panel;
    const isize b_depth = s->b_depth, b_panel = s->b_panel;
    const int rows = panels * height, vectors = PANEL_VECTORS;
    tile_sums sums;
    EACH_SUM (i, j) sums[i][j] = (vec){0};
    for (const isize *k = s->a_depth, *end = k + s->depth; k < end; k++, b += b_depth) {
        EACH_SUM (i, j) {
            const vec right = load(b + i / height * b_panel + j * LANES);
            sums[i][j] = mul_add(splat(a[i % height][*k]), right, sums[i][j]);
        }
    }
    FOR_UNROLLED (int i = 0; i < panels; i++) {
        store_tile(height, vectors, s, s->c_rows + row, s->first_column + (first + i) * PANEL,
                   s->columns, sums + i * height);
    }
}

/* Some rows of the block, across all its panels. */
INLINE void tile(const int rows, const int vectors, const tile_kind kind, const block *s,
                 isize row) {
    const real *a[MAX_ROWS];
    EACH_ROW (i) {
        a[i] = s->a + s->a_rows[row + i];
        PIN(a[i]);
    }
    isize panel = 0;
    if (rows * vectors <= 4 && vectors == PANEL_VECTORS) {
        FOR_UNROLLED (int panels = 4 / rows; panels > 1; panels--) {
            for (; panel + panels <= s->panels; panel += panels)
                wide_tile(rows, panels, s, a, row, panel);
        }
    }
    for (; panel < s->panels; panel++) {
        PIN(s);
        if (!s->c_is_near) {
            const real *row_ends = s->c + s->first_column + panel * PANEL + s->columns - 1;
            const isize *c_rows = s->c_rows + row;
            PIN(c_rows);
            EACH_ROW (i) __builtin_prefetch(row_ends + c_rows[i], 1);
            if (s->depth > LONG_DEPTH)
                EACH_SUM (i, j) __builtin_prefetch(row_ends + c_rows[i] + 1 - (j + 1) * LANES, 1);
        }
        tile_sums sums;
        sum_tile(rows, vectors, kind, s, a, s->b + panel * s->b_panel, sums);
        PIN(s);
        store_tile(rows, vectors, s, s->c_rows + row, s->first_column + panel * PANEL,
                   kind >= FULL_PANELS ? PANEL : s->columns, sums);
    }
}

/* Each shape is a function of its own: inlined, the compiler spills A's pointers. */
typedef void (*tile_function)(const block *, isize row);

enum { LEAST_TALL = 4 }; /* shorter tiles are rare, and make do with ANY_PANELS */

#define EACH_HEIGHT(X, v, k) \
    X(1, v, k) X(2, v, k) X(3, v, k) X(4, v, k) X(5, v, k) X(6, v, k) X(7, v, k) X(8, v, k)
#define OF_WIDTH(X, vectors) EACH_HEIGHT(X, vectors, ANY_PANELS)
#define OF_KIND(X, kind) EACH_HEIGHT(X, PANEL_VECTORS, kind)
#define EACH_WIDTH(X) OF_WIDTH(X, 1) OF_WIDTH(X, 2) OF_WIDTH(X, 3) OF_WIDTH(X, 4) OF_WIDTH(X, 5)
#define EACH_KIND(X) \
    OF_KIND(X, FETCHING) OF_KIND(X, FULL_PANELS) OF_KIND(X, EVEN_DEPTH) OF_KIND(X, PACKED_RUN)
#define DEFINE_TILE(rows, vectors, kind)                                      \
    static void tile_##rows##x##vectors##_##kind(const block *s, isize row) { \
        if (vectors <= MAX_VECTORS && rows <= tile_rows(vectors) &&           \
            (kind < FULL_PANELS || rows >= LEAST_TALL))                       \
            tile(rows, vectors, kind, s, row);                                \
    }
#define LIST_TILE(rows, vectors, kind) tile_##rows##x##vectors##_##kind,

EACH_WIDTH(DEFINE_TILE)
EACH_KIND(DEFINE_TILE)
static const tile_function BY_WIDTH[] = {EACH_WIDTH(LIST_TILE)}, BY_KIND[] = {EACH_KIND(LIST_TILE)};

INLINE tile_kind kind_for(const block *s) {
    if (s->columns != PANEL || !s->depth) return ANY_PANELS;
    if (!s->a_step) return FULL_PANELS;
    return s->a_step == 1 && s->b_depth == PANEL ? PACKED_RUN : EVEN_DEPTH;
}

INLINE tile_function tile_for(isize rows, isize vectors, tile_kind kind) {
    if (kind == ANY_PANELS || (kind >= FULL_PANELS && rows < LEAST_TALL))
        return BY_WIDTH[(vectors - 1) * MAX_ROWS + rows - 1];
    return BY_KIND[(kind - FETCHING) * MAX_ROWS + rows - 1];
}

/* Two middling tiles at the end beat a full one and a thin one, which waits on latency. */
INLINE isize next_rows(isize left, isize most) {
    return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

/* Covers the block with tiles. A's rows stay in L1 while B's panels stream past them. */
static void multiply_block(const block *s) {
    const isize vectors = ceil_div(s->columns, LANES), most = tile_rows(vectors);
    const tile_kind kind = kind_for(s);
    for (isize row = 0, rows; row < s->rows; row += rows) {
        rows = next_rows(s->rows - row, most);
        tile_for(rows, vectors, kind)(s, row);
    }
}
