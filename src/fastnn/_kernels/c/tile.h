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
};

/* The accumulators, one row of B and one broadcast must fit the registers. */
INLINE int tile_rows(int vectors) {
    return min(vectors == PANEL_VECTORS ? 6 : MAX_ROWS, (REGISTERS - 1 - vectors) / vectors);
}

INLINE isize count_panels(isize n) { return max(1, ceil_div(ceil_div(n, LANES) - 1, PANEL_VECTORS)); }

INLINE isize panel_columns(isize n, isize panel) {
    return panel + 1 < count_panels(n) ? PANEL : n - panel * PANEL;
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
    const real *b;
    isize b_depth, b_panel, b_last; /* steps to the next row, panel, and a row's last vector */
    real *c;                        /* C[i][j] = c[c_rows[i] + j] */
    const isize *c_rows;
    epilogue then;
} block;

INLINE void tile(const int rows, const int vectors, const block *s, isize row, isize panel) {
    const real *a[MAX_ROWS];
    vec sums[MAX_ROWS][MAX_VECTORS];
    const isize column = s->first_column + panel * PANEL;
    UNROLL for (int i = 0; i < rows; i++) {
        a[i] = s->a + s->a_rows[row + i];
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = (vec){0};
        __builtin_prefetch(s->c + s->c_rows[row + i] + column + s->columns - 1, 1);
    }

    const real *b = s->b + panel * s->b_panel;
    const isize b_depth = s->b_depth, b_last = s->b_last;
    const isize *k = s->a_depth, *end = k + s->depth;
    _Pragma("GCC unroll 2") for (; k < end; k++, b += b_depth) {
        vec right[MAX_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) {
            right[j] = load(b + (j && j == vectors - 1 ? b_last : j * LANES));
        }
        UNROLL for (int i = 0; i < rows; i++) {
            vec left = splat(a[i][*k]);
            UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = mul_add(left, right[j], sums[i][j]);
        }
    }

    const epilogue then = s->then;
    real *c = s->c;
    const isize *c_rows = s->c_rows + row;
    const isize count = vectors == 1 ? s->columns : LANES;
    isize at[MAX_VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) {
        at[j] = column + (j && j == vectors - 1 ? s->columns - LANES : j * LANES);
    }
#define EACH_SUM UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < vectors; j++)
    if (then.accumulate) EACH_SUM sums[i][j] += load_some(c + c_rows[i] + at[j], count);
    if (then.bias) EACH_SUM sums[i][j] += load_some(then.bias + at[j], count);
    if (then.rectify) EACH_SUM sums[i][j] = rectified(sums[i][j]);
    if (then.gate) {
        EACH_SUM sums[i][j] = gated(sums[i][j], load_some(then.gate + c_rows[i] + at[j], count));
    }
    EACH_SUM store_some(c + c_rows[i] + at[j], sums[i][j], count);
#undef EACH_SUM
}

/* Covers the block with tiles. A's rows stay in L1 while B's panels stream past them. */
INLINE void tiles_of_width(const int vectors, const block *s) {
    const int most = tile_rows(vectors);
    for (isize row = 0; row < s->rows;) {
        /* Two middling tiles at the end beat a full one and a thin one, which waits on latency. */
        isize left = s->rows - row;
        isize rows = left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
        UNROLL for (int height = MAX_ROWS; height > 0; height--) {
            if (height > most || height != rows) continue;
            for (isize panel = 0; panel < s->panels; panel++) tile(height, vectors, s, row, panel);
        }
        row += rows;
    }
}

static __attribute__((noinline)) void multiply_block(const block *s) {
    UNROLL for (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
        if (vectors == ceil_div(s->columns, LANES)) tiles_of_width(vectors, s);
    }
}
