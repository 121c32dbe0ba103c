/* Matrix products: the loops around the tile, and the choice of method. */
#pragma once

#include "blocking.h"
#include "dot.h"
#include "lookahead.h"
#include "shallow.h"

/* These change a block in place, and can be undone: copying one that was just written stalls. */
INLINE void skip_panels(block *s, isize count) {
    s->panels -= count, s->first_column += count * PANEL, s->b += count * s->b_panel;
}

INLINE void narrow_block(block *s, isize cut) {
    s->first_column += cut, s->columns -= cut, s->b += cut, s->b_last -= cut;
}

/* Like multiply_block, without the tiles that lie below C's diagonal. The block starts at `top`. */
static void multiply_upper_block(block s, isize top) {
    const isize most = tile_rows(ceil_div(s.columns, LANES));
    for (isize left = s.rows; left; left -= s.rows) {
        while (s.panels && s.first_column + s.columns <= top) skip_panels(&s, 1);
        if (!s.panels) return;
        s.rows = next_rows(left, most);
        /* The panel on the diagonal loses the vectors before it, but keeps a whole one. */
        const isize cut = max(0, min(top - s.first_column, s.columns - LANES)) / LANES * LANES;
        const isize panels = s.panels;
        s.panels = 1, narrow_block(&s, cut);
        multiply_block(&s);
        s.panels = panels, narrow_block(&s, -cut);
        skip_panels(&s, 1);
        if (s.panels) multiply_block(&s);
        skip_panels(&s, -1);
        s.a_rows += s.rows, s.c_rows += s.rows, top += s.rows;
    }
}

/* Like multiply_block, with a turn of the lookahead before every few tiles. With a `rule`, their
 * sums update their weights at once. The block starts at `top`, and C's rows are n long. */
static void multiply_in_turns(block s, lookahead *ahead, const update_rule *rule, isize top,
                              isize n) {
    /* Of each row, a turn takes a few lines, or runs that the CPU's own prefetching can follow. */
    enum { LINES = LOOKS_AHEAD ? 4 : 32 };
    enum { SPAN = LINES * CACHE_LINE / REAL_BYTES / PANEL, WIDTH = SPAN * PANEL + LANES };
    static const isize HELD_ROWS[MAX_ROWS] = {0,         WIDTH,     2 * WIDTH, 3 * WIDTH,
                                              4 * WIDTH, 5 * WIDTH, 6 * WIDTH, 7 * WIDTH};
    _Alignas(vec) real held[MAX_ROWS * WIDTH];
    const isize vectors = ceil_div(s.columns, LANES), panels = s.panels, left = s.first_column;
    const bool hold = rule && !s.then.accumulate; /* C is then never touched */
    const real *b = s.b;
    const char *wanted[DEPTH_BLOCK];
    s.wanted = wanted;
    if (hold) s.c = held, s.c_rows = HELD_ROWS, s.c_is_near = true;
    for (isize row = top, rows; row < top + s.rows; row += rows) {
        rows = next_rows(top + s.rows - row, tile_rows(vectors));
        for (isize panel = 0; panel < panels; panel += s.panels) {
            s.panels = min(SPAN, panels - panel);
            const isize column = left + panel * PANEL;
            s.b = b + panel * s.b_panel, s.first_column = hold ? 0 : column;
            const bool fetching = LOOKS_AHEAD && vectors == PANEL_VECTORS && ahead->count;
            take_turn(ahead, wanted, fetching ? s.depth : 0);
            tile_for(rows, vectors, fetching ? FETCHING : kind_for(&s))(&s, 0);
            if (!rule) continue;
            const real *sums = s.c + s.c_rows[0] + s.first_column;
            update_cell(rule,
                        (cell){sums, hold ? WIDTH : n, row, column, rows, s.panels * s.columns}, n,
                        rows * n);
        }
        s.a_rows += rows, s.c_rows += hold ? 0 : rows;
    }
}

/* How many tiles so many rows have in the block. */
INLINE isize count_turns(isize rows, b_block b) {
    return ceil_div(rows, tile_rows(PANEL_VECTORS)) * (b.panels.end - b.panels.begin);
}

static void look_at_b(lookahead *ahead, const product *p, b_block b, isize turns) {
    const range columns = columns_of(p->n, b.panels);
    const isize width = columns.end - columns.begin;
    if (p->packed) {
        block s;
        select_packed_panel(&s, p->b.data, p->packed, p->n, b.panels.begin);
        look_at(ahead, s.b + (p->a_skip + b.k) * s.b_depth, b.panels.end - b.panels.begin,
                b.depth * s.b_depth, s.b_panel, turns);
        return;
    }
    const real *corner = from_corner(p->b, b.k, columns.begin).data;
    if (p->b.column_step == 1) look_at(ahead, corner, b.depth, width, p->b.row_step, turns);
    else look_at(ahead, corner, width, b.depth, p->b.column_step, turns);
}

/* Looks at the weights and moments that lie some way below those that `rows` will update. */
static void look_at_weights(lookahead *ahead, const product *p, range rows, b_block b) {
    const range columns = columns_of(p->n, b.panels);
    const isize top = rows.begin + 2 * MAX_ROWS, count = min(rows.end - rows.begin, p->m - top);
    const real *arrays[] = {p->update->weight, p->update->moment, p->update->square};
    ahead->count = 0;
    for (int i = 0; i < 3 && arrays[i] && count > 0 && p->m * p->n * REAL_BYTES >= BEYOND_CACHE / 2;
         i++) {
        look_at(ahead, arrays[i] + top * p->n + columns.begin, count, columns.end - columns.begin,
                p->n, count_turns(count, b));
    }
}

/* Takes the rows of `s`, which start at `top`, through a block of B. */
static void multiply_across(const product *p, const blocking *cut, b_block b, block s, isize top,
                            lookahead *ahead, const real *copy_of_b) {
    const update_rule *rule = b.k + b.depth == p->k ? p->update : NULL;
    if (LOOKS_AHEAD && rule) look_at_weights(ahead, p, (range){top, top + s.rows}, b);
    /* The full panels together, then the last one if its width differs. A fetched B meets few
     * rows, so each of its panels takes them all. */
    for (isize panel = b.panels.begin; panel < b.panels.end; panel += s.panels) {
        s.panels = p->fetch_b ? 1 : max(1, count_full_panels(p->n, (range){panel, b.panels.end}));
        if (p->packed) {
            select_packed_panel(&s, p->b.data, p->packed, p->n, panel);
            s.b += (p->a_skip + b.k) * s.b_depth;
        } else if (cut->pack_b) {
            select_packed_panel(&s, copy_of_b, b.depth, p->n - b.panels.begin * PANEL,
                                panel - b.panels.begin);
            s.first_column = panel * PANEL;
        } else {
            select_plain_panel(&s, from_corner(p->b, b.k, 0).data, p->b.row_step, p->n, panel);
        }
        if (p->upper) multiply_upper_block(s, top);
        else if (rule || p->fetch_b) multiply_in_turns(s, ahead, rule, top, p->n);
        else multiply_block(&s);
    }
}

static void multiply_panels(const product *p, range rows, range panels, multiply_scratch *scratch) {
    const blocking cut = blocking_for(p, rows.end - rows.begin, panels.end - panels.begin);
    for (isize top = rows.begin; top < rows.end; top += cut.rows) {
        const isize bottom = min(top + cut.rows, rows.end);
        for (isize i = 0; i < cut.across * cut.down; i++) {
            const b_block b = block_of_b(p, &cut, panels, i);
            lookahead ahead;
            ahead.count = 0;
            if (p->fetch_b && i + 1 < cut.across * cut.down)
                look_at_b(&ahead, p, block_of_b(p, &cut, panels, i + 1),
                          count_turns(bottom - top, b));
            if (cut.pack_b)
                pack_panels(from_corner(p->b, b.k, 0), b.depth, p->n, b.panels, scratch->b);
            list_offsets(&p->a_depth, p->a_skip + b.k, b.depth, scratch->a_depth);

            for (isize row = top; row < bottom; row += ROW_BLOCK) {
                if (p->upper && row >= b.panels.end * PANEL + LANES) break;
                block s;
                s.rows = min(ROW_BLOCK, bottom - row), s.depth = b.depth;
                s.a = p->a, s.a_rows = scratch->a_rows, s.a_depth = scratch->a_depth;
                s.a_step = is_even(&p->a_depth) ? p->a_depth.inner_step : 0;
                s.c_is_near = p->in_cache || p->m * p->n <= B_BLOCK / 4;
                s.c = p->c, s.c_rows = scratch->c_rows, s.then = epilogue_at(p, b.k, b.depth);
                list_offsets(&p->a_rows, row, s.rows, scratch->a_rows);
                list_offsets(&p->c_rows, row, s.rows, scratch->c_rows);
                if (cut.pack_a) {
                    real *copy =
                        scratch->a + cut.keep_a * (row - top) / LANES * strip_size(cut.depth);
                    if (!cut.keep_a || b.panels.begin == panels.begin) pack_strips(&s, copy);
                    select_strips(&s, copy, scratch->strip_rows, scratch->strip_depth);
                }
                multiply_across(p, &cut, b, s, row, &ahead, scratch->b);
            }
        }
    }
}

/* Whether Cᵀ = Bᵀ·Aᵀ is quicker. It fills the vectors if C is narrow and A's rows are neighbours,
 * and it spares transposing a B that is much larger than A and C. */
INLINE bool suits_flipping(const product *p) {
    const bool plain = !p->packed && !p->then.bias && !p->then.rectify && !p->then.gate &&
                       is_even(&p->a_rows) && is_even(&p->a_depth) && is_even(&p->c_rows);
    if (!plain) return false;
    if (is_narrow(p->n, LANES))
        return p->a_rows.inner_step == 1 && p->k >= LANES &&
               p->m > (4 * p->n <= LANES ? 2 * LANES : 4 * PANEL);
    const bool fills_vectors = 8 * (-p->m & (LANES - 1)) < p->m;
    const isize b_size = p->k * p->n;
    return p->b.row_step == 1 && b_size >= 128 * 128 && b_size > 2 * p->m * (p->k + p->n) &&
           fills_vectors && !p->fetch_b;
}

static void multiply_flipped(const product *p, piece own, multiply_scratch *scratch) {
    const isize c_step = p->c_rows.inner_step;
    const matrix a = {p->a, p->a_rows.inner_step, p->a_depth.inner_step};
    const isize span = even_block(own.rows.end - own.rows.begin, FLIPPED_ROWS);
    const isize width = even_block(own.columns.end - own.columns.begin, FLIPPED_BLOCK / span);
    for (isize top = own.rows.begin; top < own.rows.end; top += span) {
        for (isize left = own.columns.begin; left < own.columns.end; left += width) {
            const isize m = min(span, own.rows.end - top), n = min(width, own.columns.end - left);
            product flipped =
                plain_product(n, p->k, m, transposed(from_corner(p->b, 0, left)),
                              transposed(from_corner(a, top, p->a_skip)), scratch->flipped_c);
            flipped.stream_b = is_narrow(p->n, LANES);
            multiply_panels(&flipped, (range){0, n}, (range){0, count_panels(m)}, scratch);
            store_transposed(scratch->flipped_c, n, m, m, p->c + top * c_step + left, c_step,
                             p->then.accumulate);
        }
    }
}

/* Computes piece `part` of C. */
static void multiply(const product *p, isize part, isize parts, void *scratch) {
    const piece own = piece_of(p, part, parts);
    const range rows = own.rows;
    if (rows.begin == rows.end || p->n == 0) return;
    if (p->update) {
        multiply_panels(p, rows, own.panels, scratch);
    } else if (is_shallow(p)) {
        multiply_shallow(p, rows, own.panels, scratch);
    } else if (suits_dots(p)) {
        multiply_by_dots(p, rows, scratch);
    } else if (braid_width(p) > 1) {
        multiply_by_braids(p, rows, scratch);
    } else if (suits_flipping(p)) {
        multiply_flipped(p, own, scratch);
    } else {
        multiply_panels(p, rows, own.panels, scratch);
    }
}
