/* Copies of a product's operands in the order that the tile reads them. */
#pragma once

#include "tile.h"

/* M[i][j] = data[i·row_step + j·column_step] */
typedef struct {
    const real *data;
    isize row_step, column_step;
} matrix;

INLINE matrix from_corner(matrix m, isize row, isize column) {
    return (matrix){m.data + row * m.row_step + column * m.column_step, m.row_step, m.column_step};
}

INLINE matrix transposed(matrix m) { return (matrix){m.data, m.column_step, m.row_step}; }

/* Packed, panel p starts at p·PANEL·depth, and each of its rows is a whole number of vectors. */
INLINE isize packed_size(isize depth, isize n) { return depth * ceil_div(n, LANES) * LANES; }

/* to[j][i] = from[i][j], or += if `add`, for `rows` × `columns` values. */
static void store_transposed(const real *from, isize rows, isize columns, isize from_step, real *to,
                             isize to_step, bool add) {
    EACH_VECTOR(j, width, 0, columns, EACH_VECTOR(i, height, 0, rows, {
                    vec square[LANES];
                    load_transposed(from + i * from_step + j, height, width, from_step, square);
                    real *row = to + j * to_step + i;
                    FOR_UNROLLED (int n = 0; n < LANES; n++, row += to_step) {
                        PIN(row);
                        if (n < width)
                            store_some(row, add ? square[n] + load_some(row, height) : square[n],
                                       height);
                    }
                }));
}

/* Points the block at one panel of a matrix of `depth` rows and `n` columns, packed at `b`. */
INLINE void select_packed_panel(block *s, const real *b, isize depth, isize n, isize panel) {
    s->first_column = panel * PANEL;
    s->columns = panel_columns(n, panel);
    s->b_depth = ceil_div(s->columns, LANES) * LANES;
    s->b_last = s->b_depth - LANES;
    s->b_panel = PANEL * depth;
    s->b = b + panel * s->b_panel;
}

/* The same for a matrix that lies in plain rows, `step` apart, and is at least a vector wide. */
INLINE void select_plain_panel(block *s, const real *b, isize step, isize n, isize panel) {
    s->first_column = panel * PANEL;
    s->columns = panel_columns(n, panel);
    s->b_depth = step, s->b_last = s->columns - LANES, s->b_panel = PANEL;
    s->b = b + s->first_column;
}

/* Full panels of a B whose rows are contiguous. A few rows at a time, to go along B's memory. */
static void copy_panels(const real *b, isize step, isize depth, isize panels, real *to) {
    enum { BAND = 8 };
    for (isize top = 0; top < depth; top += BAND) {
        const isize band = min(BAND, depth - top);
        for (isize panel = 0; panel < panels; panel++) {
            const real *from = b + top * step + panel * PANEL;
            real *row = to + (panel * depth + top) * PANEL, *end = row + band * PANEL;
            for (; row < end; row += PANEL, from += step) {
                FOR_UNROLLED (int j = 0; j < PANEL; j += LANES) store(row + j, load(from + j));
            }
        }
    }
}

/* One vector's worth of `columns` columns of any B, into rows that are `width` apart. */
static void copy_columns(matrix b, isize depth, isize columns, real *to, isize width) {
    if (b.column_step == 1) {
        for (isize k = 0; k < depth; k++)
            store(to + k * width, load_some(b.data + k * b.row_step, columns));
    } else if (b.row_step == 1) {
        EACH_VECTOR(k, count, 0, depth, {
            vec square[LANES];
            load_transposed(b.data + k, columns, count, b.column_step, square);
            real *row = to + k * width;
            FOR_UNROLLED (int i = 0; i < LANES; i++, row += width) {
                PIN(row);
                if (i < count) store(row, square[i]);
            }
        });
    } else {
        for (isize k = 0; k < depth; k++) {
            for (isize j = 0; j < LANES; j++) {
                to[k * width + j] = j < columns ? b.data[k * b.row_step + j * b.column_step] : 0;
            }
        }
    }
}

/* Packs some panels of a matrix of `depth` rows and `n` columns; the first lands at `to`. */
static void pack_panels(matrix b, isize depth, isize n, range panels, real *to) {
    const isize copied = b.column_step == 1 ? count_full_panels(n, panels) : 0;
    copy_panels(b.data + panels.begin * PANEL, b.row_step, depth, copied, to);
    for (isize panel = panels.begin + copied; panel < panels.end; panel++) {
        const isize columns = panel_columns(n, panel), width = ceil_div(columns, LANES) * LANES;
        for (isize j = 0; j < width; j += LANES) {
            const matrix from = from_corner(b, 0, panel * PANEL + max(0, min(j, columns - LANES)));
            copy_columns(from, depth, min(LANES, n),
                         to + (panel - panels.begin) * PANEL * depth + j, width);
        }
    }
}

/* The gap keeps strips out of one cache set. */
INLINE isize strip_size(isize depth) { return (depth + 4) * LANES; }

/* Copies the block's A, whose rows are neighbours in memory and whose depth is not, into strips
 * of LANES rows. */
static void pack_strips(const block *s, real *to) {
    enum { AHEAD = 8 };
    const isize strip = strip_size(s->depth);
    const isize *a_rows = s->a_rows, *a_depth = s->a_depth;
    const isize height = s->rows, length = s->depth;
    const real *a = s->a;
    /* The strips at the start that are all one run of memory go a line of A at a time. */
    isize run = 0;
    while (run + LANES <= height && a_rows[run + LANES - 1] - a_rows[0] == run + LANES - 1)
        run += LANES;
    for (isize k = 0; k < length; k++) {
        const real *from = a + a_rows[0] + a_depth[k],
                   *ahead = a + a_rows[0] + a_depth[min(k + AHEAD, length - 1)];
        real *line = to + k * LANES;
        for (isize i = 0; i < run; i += LANES, line += strip) {
            __builtin_prefetch(ahead + i);
            store(line, load(from + i));
        }
    }
    for (isize i = run; i < height; i += LANES) {
        const isize count = min(LANES, height - i);
        const bool contiguous = a_rows[i + count - 1] - a_rows[i] == count - 1;
        real *line = to + i / LANES * strip;
        for (isize k = 0; k < length; k++, line += LANES) {
            if (contiguous) store(line, load_some(a + a_rows[i] + a_depth[k], count));
            else
                for (isize j = 0; j < count; j++) line[j] = a[a_rows[i + j] + a_depth[k]];
        }
    }
}

/* Points the block at such a copy. `rows` and `depth` receive its offsets. */
static void select_strips(block *s, const real *strips, isize *rows, isize *depth) {
    for (isize i = 0; i < s->rows; i++) rows[i] = i / LANES * strip_size(s->depth) + i % LANES;
    for (isize k = 0; k < s->depth; k++) depth[k] = k * LANES;
    s->a = strips, s->a_rows = rows, s->a_depth = depth, s->a_step = LANES;
}
