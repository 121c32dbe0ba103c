/* Copies of a product's operands in the order that the tile reads them. */
#pragma once

#include "tile.h"

/* B[k][j] = data[k·depth_step + j·column_step] */
typedef struct {
    const real *data;
    isize depth_step, column_step;
} matrix;

/* Packed, panel p starts at p·PANEL·depth, and each of its rows is a whole number of vectors. */
INLINE isize packed_size(isize depth, isize n) { return depth * ceil_div(n, LANES) * LANES; }

/* Copies one vector's worth of columns, for up to LANES rows. */
INLINE void pack_square(matrix b, isize rows, isize columns, real *to, isize to_step) {
    if (b.column_step == 1) {
        UNROLL for (int k = 0; k < LANES; k++) {
            if (k < rows) store(to + k * to_step, load_some(b.data + k * b.depth_step, columns));
        }
    } else if (b.depth_step == 1) {
        vec square[LANES];
        UNROLL for (int j = 0; j < LANES; j++) {
            square[j] = j < columns ? load_some(b.data + j * b.column_step, rows) : (vec){0};
        }
        transpose(square);
        UNROLL for (int k = 0; k < LANES; k++) if (k < rows) store(to + k * to_step, square[k]);
    } else {
        for (isize k = 0; k < rows; k++) {
            for (isize j = 0; j < LANES; j++) {
                to[k * to_step + j] = j < columns ? b.data[k * b.depth_step + j * b.column_step] : 0;
            }
        }
    }
}

/* Packs some panels of a matrix of `depth` rows and `n` columns; the first lands at `to`. */
static void pack_panels(matrix b, isize depth, isize n, range panels, real *to) {
    /* Go along B's memory: across the panels a few rows at a time, or down one panel at a time. */
    const isize band = b.column_step == 1 ? LANES : depth;
    for (isize top = 0; top < depth; top += band) {
        for (isize panel = panels.begin; panel < panels.end; panel++) {
            isize columns = panel_columns(n, panel), width = ceil_div(columns, LANES) * LANES;
            real *panel_to = to + (panel - panels.begin) * PANEL * depth;
            for (isize j = 0; j < width; j += LANES) {
                isize column = panel * PANEL + max(0, min(j, columns - LANES));
                for (isize k = top; k < min(top + band, depth); k += LANES) {
                    matrix from = b;
                    from.data += k * b.depth_step + column * b.column_step;
                    real *square = panel_to + k * width + j;
                    if (depth - k >= LANES && n >= LANES) {
                        pack_square(from, LANES, LANES, square, width);
                    } else {
                        pack_square(from, min(LANES, depth - k), min(LANES, n), square, width);
                    }
                }
            }
        }
    }
}

/* Copies the block's A, whose rows are neighbours in memory and whose depth is not, into strips
 * of LANES rows, and points the block at the copy. `rows` and `depth` receive its offsets. */
static void pack_strips(block *s, real *to, isize *rows, isize *depth) {
    enum { BAND = 8 };
    const isize strip = (s->depth + 4) * LANES; /* the gap keeps strips out of one cache set */
    const isize *a_rows = s->a_rows, *a_depth = s->a_depth;
    for (isize top = 0; top < s->depth; top += BAND) {
        isize bottom = min(top + BAND, s->depth);
        for (isize i = 0; i < s->rows; i += LANES) {
            isize count = min(LANES, s->rows - i);
            real *strip_to = to + i / LANES * strip;
            const real *a = s->a + a_rows[i];
            if (a_rows[i + count - 1] - a_rows[i] == count - 1) {
                for (isize k = top; k < bottom; k++) {
                    store(strip_to + k * LANES, load_some(a + a_depth[k], count));
                }
                continue;
            }
            for (isize k = top; k < bottom; k++) {
                for (isize j = 0; j < count; j++) {
                    strip_to[k * LANES + j] = s->a[a_rows[i + j] + a_depth[k]];
                }
            }
        }
    }
    for (isize i = 0; i < s->rows; i++) rows[i] = i / LANES * strip + i % LANES;
    for (isize k = 0; k < s->depth; k++) depth[k] = k * LANES;
    s->a = to, s->a_rows = rows, s->a_depth = depth;
}
