/* Matrix products: cache blocking around the tile, and the split between threads.
 *
 * The depth is summed in blocks whose length follows from the whole product's shape, so the bits
 * do not depend on the split and rounding errors do not pile up. */
#pragma once

#include "dot.h"

/* Like multiply_block, without the tiles that lie below C's diagonal. The block starts at `top`. */
static void multiply_upper_block(block s, isize top) {
    const isize most = tile_rows(ceil_div(s.columns, LANES));
    for (isize left = s.rows; left; left -= s.rows) {
        for (; s.panels && s.first_column + s.columns <= top; s.panels--)
            s.first_column += PANEL, s.b += s.b_panel;
        if (!s.panels) return;
        s.rows = next_rows(left, most);
        multiply_block(&s);
        s.a_rows += s.rows, s.c_rows += s.rows, top += s.rows;
    }
}

/* With `stream`, a wide B that meets few rows is read once, in place, a few of its rows at a time.
 */
static void multiply_panels(const product *p, bool stream, range rows, range panels,
                            multiply_scratch *scratch) {
    const isize m = rows.end - rows.begin;
    /* A transposed A may be copied, and with shallow blocks many rows of the copy can be kept. */
    const isize depth_block = even_block(
        p->k, stream ? 16 : DEPTH_BLOCK / (is_transposed(p) && p->n > 8 * PANEL ? 2 : 1));
    const isize panel_block = even_block(panels.end - panels.begin, B_BLOCK / PANEL / depth_block);

    /* Rows of B that lie close together are not worth copying, unless many tiles would make
     * unaligned loads of them. */
    const bool b_is_aligned =
        ((uintptr_t)p->b.data | p->b.row_step * REAL_BYTES) % VECTOR_BYTES == 0;
    const bool b_is_compact =
        __builtin_labs(p->b.row_step) * REAL_BYTES <= 256 && (b_is_aligned || m <= 48);
    const bool b_in_place =
        p->b.column_step == 1 && p->n >= LANES && (b_is_compact || stream || p->in_cache);
    const bool pack_b = !p->packed && !b_in_place;
    const bool pack_a = is_transposed(p) && !p->in_cache && panel_block > 1 &&
                        p->a_depth.inner_step * REAL_BYTES * depth_block > 16384;

    /* A copy of B should serve many rows; otherwise a few rows' results stay in cache. */
    const isize across = ceil_div(panels.end - panels.begin, panel_block);
    const isize down = max(1, ceil_div(p->k, depth_block));
    const isize strips = ROW_BLOCK / LANES * strip_size(depth_block);
    const bool keep_a = pack_a && across > 1 && !p->upper;
    const isize row_span = keep_a   ? even_block(m, A_BLOCK / strips * ROW_BLOCK)
                           : pack_b ? even_block(m, 32 * ROW_BLOCK)
                                    : 2 * ROW_BLOCK;
    for (isize top = rows.begin; top < rows.end; top += row_span) {
        const isize bottom = min(top + row_span, rows.end);
        /* B's blocks go down its depth first, unless a copy of A can serve a whole line of them. */
        for (isize i = 0; i < across * down; i++) {
            const isize left = panels.begin + (keep_a ? i % across : i / down) * panel_block;
            const isize right = min(left + panel_block, panels.end);
            const isize k = (keep_a ? i / across : i % down) * depth_block;
            const isize depth = min(depth_block, p->k - k);
            matrix b = p->b;
            if (!p->packed) b.data += k * b.row_step;
            if (pack_b) pack_panels(b, depth, p->n, (range){left, right}, scratch->b);
            list_offsets(&p->a_depth, p->a_skip + k, depth, scratch->a_depth);

            for (isize row = top; row < bottom; row += ROW_BLOCK) {
                if (p->upper && row >= right * PANEL + LANES) break;
                block s;
                s.rows = min(ROW_BLOCK, bottom - row), s.depth = depth;
                s.a = p->a, s.a_rows = scratch->a_rows, s.a_depth = scratch->a_depth;
                s.c = p->c, s.c_rows = scratch->c_rows, s.then = epilogue_at(p, k, depth);
                list_offsets(&p->a_rows, row, s.rows, scratch->a_rows);
                list_offsets(&p->c_rows, row, s.rows, scratch->c_rows);
                if (pack_a) {
                    real *copy = scratch->a + (keep_a ? (row - top) / ROW_BLOCK * strips : 0);
                    if (!keep_a || left == panels.begin) pack_strips(&s, copy);
                    select_strips(&s, copy, scratch->strip_rows, scratch->strip_depth);
                }

                /* The full panels together, then the last one if its width differs. */
                for (isize panel = left; panel < right; panel += s.panels) {
                    s.panels = max(1, count_full_panels(p->n, (range){panel, right}));
                    if (p->packed) {
                        select_packed_panel(&s, b.data, p->k, p->n, panel);
                        s.b += k * s.b_depth;
                    } else if (pack_b) {
                        select_packed_panel(&s, scratch->b, depth, p->n - left * PANEL,
                                            panel - left);
                        s.first_column = panel * PANEL;
                    } else {
                        select_plain_panel(&s, b.data, b.row_step, p->n, panel);
                    }
                    if (p->upper) multiply_upper_block(s, row);
                    else multiply_block(&s);
                }
            }
        }
    }
}

INLINE bool is_even(const walk *w) { return w->inner == PTRDIFF_MAX; }

/* Whether C is narrow and A's rows are neighbours, so that Cᵀ = Bᵀ·Aᵀ would fill the vectors. */
INLINE bool suits_flipping(const product *p) {
    const bool plain = !p->packed && !p->then.bias && !p->then.rectify && !p->then.gate &&
                       is_even(&p->a_rows) && is_even(&p->a_depth) && is_even(&p->c_rows);
    return plain && p->a_rows.inner_step == 1 && is_narrow(p->n) && p->m > 4 * PANEL &&
           p->k >= LANES;
}

static void multiply_flipped(const product *p, range rows, multiply_scratch *scratch) {
    const isize c_step = p->c_rows.inner_step, a_step = p->a_depth.inner_step;
    const isize span = even_block(rows.end - rows.begin, FLIPPED_ROWS);
    for (isize top = rows.begin; top < rows.end; top += span) {
        const isize count = min(span, rows.end - top);
        const matrix a_transposed = {p->a + top + p->a_skip * a_step, a_step, 1};
        const product flipped =
            plain_product(p->n, p->k, count, transposed(p->b), a_transposed, scratch->flipped_c);
        multiply_panels(&flipped, true, (range){0, p->n}, (range){0, count_panels(count)}, scratch);
        store_transposed(scratch->flipped_c, p->n, count, count, p->c + top * c_step, c_step,
                         p->then.accumulate);
    }
}

/* Computes piece `part` of C. */
static void multiply(const product *p, isize part, isize parts, void *scratch) {
    const piece own = piece_of(p, part, parts);
    const range rows = own.rows;
    if (rows.begin == rows.end || p->n == 0) return;
    if (suits_dots(p)) {
        multiply_by_dots(p, rows, scratch);
    } else if (suits_flipping(p)) {
        multiply_flipped(p, rows, scratch);
    } else {
        const bool stream =
            !p->packed && !p->in_cache && p->b.column_step == 1 && p->m <= 16 && p->n > 4 * PANEL;
        multiply_panels(p, stream, rows, own.panels, scratch);
    }
}
