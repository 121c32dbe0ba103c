/* 3×3 convolution at stride 1, ungrouped, in Winograd's domain: for float32, up to MOST_CHANNELS.
 *
 * Shapes are as in convolution.c, but x is not padded. Results come in squares of 4×4 pixels. An
 * infinity or NaN would spread over its square, so any such result is worked out again directly. */
#include "winograd.h"
#include "multiply.h"
#include "window.h"

enum { CHANNEL_BAND = 64, MOST_SQUARES = 48 }; /* channels and squares in hand at a time */

/* The gap keeps the points out of one cache set. */
INLINE isize point_step(isize values) { return (ceil_div(values, 16) | 1) * 16; }

/* Images, and how far their first square starts outside them. */
typedef struct {
    real *data;
    isize height, width, channels, top, left;
} images;

typedef struct {
    isize down, across; /* squares in an image */
} tiling;

INLINE images inputs_of(const step_options *o, void *data) {
    return (images){data,      o->height.size,   o->width.size,
                    o->inputs, o->height.before, o->width.before};
}

INLINE images outputs_of(const step_options *o, void *data) {
    return (images){data, o->height.outputs, o->width.outputs, o->outputs, 0, 0};
}

INLINE tiling tiling_of(images y) {
    return (tiling){ceil_div(y.height, RESULTS), ceil_div(y.width, RESULTS)};
}

INLINE grid spaced_square(const images *a, tiling squares, isize number, isize side,
                          isize spacing) {
    const isize line = number / squares.across, image = line / squares.down;
    const isize y = line % squares.down * spacing - a->top,
                x = number % squares.across * spacing - a->left;
    return (grid){a->data,
                  ((image * a->height + y) * a->width + x) * a->channels,
                  a->width * a->channels,
                  a->channels,
                  {max(0, -y), min(side, a->height - y)},
                  {max(0, -x), min(side, a->width - x)}};
}

INLINE grid square_of(const images *a, tiling squares, isize number, isize side) {
    return spaced_square(a, squares, number, side, RESULTS);
}

INLINE real value_at(const grid *g, isize y, isize x, isize channel) {
    return within(g->ys, y) && within(g->xs, x)
               ? g->base[g->corner + y * g->line + x * g->pixel + channel]
               : 0;
}

/* Asks for the pixels that a square does not share with those above it and to its left. */
INLINE void fetch_new_pixels(const grid *square, const int side, isize channel) {
    FOR_UNROLLED (int y = side - RESULTS; y < side; y++) {
        const real *line = square->base + square->corner + y * square->line + channel;
        FOR_UNROLLED (int x = side - RESULTS; x < side; x++)
            __builtin_prefetch(line + x * square->pixel);
    }
}

/* to[point][square][channel], with rows `width` apart, for some squares and channels. */
INLINE void to_points(line_transform transform, const int side, const images *a, tiling tiles,
                      range squares, range channels, real *to, isize width, isize step) {
    grid next = square_of(a, tiles, squares.begin, side);
    for (isize i = squares.begin; i < squares.end; i++, to += width) {
        const grid square = next;
        next = square_of(a, tiles, i + 1, side);
        EACH_VECTOR(c, count, channels.begin, channels.end, {
            if ((c - channels.begin) * REAL_BYTES % CACHE_LINE == 0)
                fetch_new_pixels(&next, side, c);
            store_points(transform, side, square, c, count, to + c - channels.begin, step);
        });
    }
}

static void patches_to_points(const images *a, tiling tiles, range squares, range channels,
                              real *to, isize width, isize step) {
    to_points(inputs_to_points, PATCH, a, tiles, squares, channels, to, width, step);
}

/* y = the weights at each point, packed for the tile; `transposed` and turned for the input
 * gradient. */
static void winograd_weights(const task *t) {
    const step_options *o = t->options;
    const isize depth = o->transposed ? o->outputs : o->inputs,
                n = o->transposed ? o->inputs : o->outputs;
    const isize bands = ceil_div(depth, CHANNEL_BAND), step = point_step(packed_size(depth, n)),
                room = CHANNEL_BAND * MAX_VECTORS * LANES;
    const range own = part_of(t, count_panels(n) * bands, 1);
    real *taps = t->scratch;
    for (isize i = own.begin; i < own.end; i++) {
        const isize panel = i / bands, top = i % bands * CHANNEL_BAND,
                    rows = min(CHANNEL_BAND, depth - top);
        const isize width = ceil_div(panel_columns(n, panel), LANES) * LANES;
        for (isize tap = 0; tap < 9; tap++) {
            const matrix b = {(const real *)t->arrays.weight +
                                  (o->transposed ? 8 - tap : tap) * depth * n,
                              o->outputs, 1};
            pack_panels(from_corner(o->transposed ? transposed(b) : b, top, 0), rows, n,
                        (range){panel, panel + 1}, taps + tap * room);
        }
        real *to = (real *)t->arrays.y + panel * PANEL * depth + top * width;
        for (isize j = 0; j < rows * width; j += LANES)
            store_points(weights_to_points, 3, whole_grid(taps, 3, room), j, LANES, to + j, step);
    }
}

/* Either direction of the convolution. weight[tap·tap_step + i·in_step + j·out_step] is plain. */
typedef struct {
    images x, y;
    tiling tiles;
    const real *points, *weight, *bias;
    isize tap_step, in_step, out_step;
    bool rectify;
    bool pool; /* y's data and the optional index are then as in pooled_convolution.c */
    real *index;
} correlation;

static __attribute__((cold)) void correlate_directly(const correlation *c, isize square,
                                                     isize first, isize count, vec *results) {
    const grid patch = square_of(&c->x, c->tiles, square, PATCH);
    for (isize i = 0; i < RESULTS * RESULTS * count; i++) {
        const isize pixel = i / count, lane = i % count;
        double sum = 0;
        for (isize term = 0; term < 9 * c->x.channels && sum == sum; term++) {
            const isize tap = term % 9, channel = term / 9;
            sum +=
                value_at(&patch, pixel / RESULTS + tap / 3, pixel % RESULTS + tap % 3, channel) *
                c->weight[tap * c->tap_step + channel * c->in_step + (first + lane) * c->out_step];
        }
        results[pixel][lane] = sum;
    }
}

/* Stores the maxima of a square's whole 2×2 windows. */
INLINE void store_pooled(const grid *to, real *index, isize j, isize count, const vec *results,
                         vec bias, vec floor) {
    FOR_UNROLLED (int y = 0; y < RESULTS / 2; y++) {
        FOR_UNROLLED (int x = 0; x < RESULTS / 2; x++) {
            if (y >= to->ys.end || x >= to->xs.end) continue;
            const vec *top = results + 2 * (y * RESULTS + x), *bottom = top + RESULTS;
            const isize at = to->corner + y * to->line + x * to->pixel + j;
            ivec winner;
            const vec best = pool_four(top[0], top[1], bottom[0], bottom[1], &winner) + bias;
            store_some(to->base + at, larger(floor, best), count);
            if (index) store_some(index + at, (vec)(winner | (best <= floor)), count);
        }
    }
}

static void store_results(const correlation *c, range squares, range channels, const real *points,
                          isize width, isize step) {
    const vec floor = splat(c->rectify ? 0 : NAN); /* nothing is below NaN */
    for (isize i = squares.begin; i < squares.end; i++, points += width) {
        const grid to = c->pool ? spaced_square(&c->y, c->tiles, i, RESULTS / 2, RESULTS / 2)
                                : square_of(&c->y, c->tiles, i, RESULTS);
        EACH_VECTOR(j, count, channels.begin, channels.end, {
            vec results[POINTS];
            load_points(points_to_results, RESULTS, points, step, j - channels.begin, count,
                        results);
            if (!all_finite(results, RESULTS * RESULTS))
                correlate_directly(c, i, j, count, results);
            const vec bias = c->bias ? load_some(c->bias + j, count) : (vec){0};
            if (c->pool) store_pooled(&to, c->index, j, count, results, bias, floor);
            for (isize y = 0; !c->pool && y < to.ys.end; y++) {
                real *at = to.base + to.corner + y * to.line + j;
                FOR_UNROLLED (int x = 0; x < RESULTS; x++, at += to.pixel) {
                    if (x < to.xs.end)
                        store_some(at, larger(floor, results[y * RESULTS + x] + bias), count);
                }
            }
        });
    }
}

typedef struct {
    isize a_rows[CHANNEL_BAND + LANES], a_depth[MOST_CHANNELS], c_rows[CHANNEL_BAND + LANES];
    _Alignas(64) real points[];
} winograd_scratch;

enum {
    ROOM = (SCRATCH_BYTES - sizeof(winograd_scratch)) / REAL_BYTES / POINTS - 3 * 32
}; /* at each point */

/* A block for the product at one point, whose A has the given strides. */
static block point_block(winograd_scratch *scratch, isize rows, isize depth, isize a_row,
                         isize a_column, isize c_row) {
    const walk walks[] = {evenly(a_row), evenly(a_column), evenly(c_row)};
    list_offsets(&walks[0], 0, rows, scratch->a_rows);
    list_offsets(&walks[1], 0, depth, scratch->a_depth);
    list_offsets(&walks[2], 0, rows, scratch->c_rows);
    return (block){.rows = rows,
                   .depth = depth,
                   .a_rows = scratch->a_rows,
                   .a_depth = scratch->a_depth,
                   .a_step = a_column,
                   .c_is_near = true,
                   .c_rows = scratch->c_rows};
}

static void correlate(const task *t, const correlation *c) {
    const isize depth = c->x.channels, n = c->y.channels, x_width = ceil_div(depth, LANES) * LANES;
    /* Pieces that share a square each transform it, so cuts cost what a shallow product's do. */
    const product shape = {.m = t->rows * c->tiles.down * c->tiles.across, .n = n, .k = 40};
    const piece own = piece_of(&shape, t->part, t->parts);
    const isize y_width = min(ceil_div(n, LANES) * LANES, CHANNEL_BAND + LANES),
                weight_step = point_step(packed_size(depth, n));
    /* Enough squares to repay fetching the weights, and if possible few enough to stay in L2. */
    const isize wanted = max(24, min(MOST_SQUARES, B_BLOCK / POINTS / (x_width + y_width)));
    const isize most = ceil_div(even_block(own.rows.end - own.rows.begin,
                                           min(wanted, ROOM / (x_width + y_width)) / 6 * 6),
                                6) *
                       6;
    const isize x_step = point_step(most * x_width), y_step = point_step(most * y_width);
    winograd_scratch *scratch = t->scratch;
    real *x_points = scratch->points, *y_points = x_points + POINTS * x_step;
    block s = point_block(scratch, most, depth, x_width, 1, y_width);
    for (isize first = own.rows.begin; first < own.rows.end; first += most) {
        const range squares = {first, min(first + most, own.rows.end)};
        s.rows = squares.end - first;
        patches_to_points(&c->x, c->tiles, squares, (range){0, depth}, x_points, x_width, x_step);
        for (isize left = own.panels.begin; left < own.panels.end; left += CHANNEL_BAND / PANEL) {
            const isize right = min(left + CHANNEL_BAND / PANEL, own.panels.end);
            for (isize point = 0; point < POINTS; point++) {
                s.a = x_points + point * x_step, s.c = y_points + point * y_step;
                for (isize panel = left; panel < right; panel += s.panels) {
                    s.panels = max(1, count_full_panels(n, (range){panel, right}));
                    select_packed_panel(&s, c->points + point * weight_step, depth, n, panel);
                    s.first_column -= left * PANEL;
                    multiply_block(&s);
                }
            }
            const range channels = columns_of(n, (range){left, right});
            store_results(c, squares, channels, y_points, y_width, y_step);
        }
    }
}

/* `weight` comes from winograd_weights, and `other` is the plain weights. */
static void correlate_forward(const task *t, bool pool) {
    const step_options *o = t->options;
    images y = outputs_of(o, t->arrays.y);
    if (pool) y.height -= y.height % 2, y.width -= y.width % 2;
    const tiling tiles = tiling_of(y);
    if (pool) y.height /= 2, y.width /= 2;
    correlate(t, &(correlation){inputs_of(o, t->arrays.x), y, tiles, t->arrays.weight,
                                t->arrays.other, t->arrays.bias, o->inputs * o->outputs, o->outputs,
                                1, o->rectify, pool, t->arrays.index});
}

static void winograd(const task *t) { correlate_forward(t, false); }
static void winograd_and_pool(const task *t) { correlate_forward(t, true); }

static void winograd_input_gradient(const task *t) {
    const step_options *o = t->options;
    const isize tap = o->inputs * o->outputs;
    images dy = outputs_of(o, t->arrays.dy), dx = inputs_of(o, t->arrays.dx);
    dy.top = 2 - dx.top, dy.left = 2 - dx.left, dx.top = dx.left = 0;
    correlate(t, &(correlation){dy, dx, tiling_of(dx), t->arrays.weight,
                                (const real *)t->arrays.other + 8 * tap, t->arrays.bias, -tap, 1,
                                o->outputs, false, false, NULL});
}

static __attribute__((cold)) void sum_directly(const images *x, const images *dy, range squares,
                                               isize input, isize first, isize count, vec *taps) {
    for (isize i = 0; i < 9 * count; i++) {
        const isize tap = i / count, lane = i % count;
        double sum = 0;
        for (isize square = squares.begin; square < squares.end && sum == sum; square++) {
            const grid patch = square_of(x, tiling_of(*dy), square, PATCH),
                       results = square_of(dy, tiling_of(*dy), square, RESULTS);
            for (isize pixel = 0; pixel < results.ys.end * results.xs.end; pixel++) {
                const isize down = pixel / results.xs.end, across = pixel % results.xs.end;
                sum += value_at(&patch, down + tap / 3, across + tap % 3, input) *
                       value_at(&results, down, across, first + lane);
            }
        }
        taps[tap][lane] = sum;
    }
}

/* The gradient between up to CHANNEL_BAND inputs and CHANNEL_BAND outputs. */
static void add_band(const task *t, range squares, range inputs, range outputs) {
    enum { AT_ONCE = 32 };
    _Static_assert(CHANNEL_BAND * (CHANNEL_BAND + 2 * AT_ONCE) <= ROOM,
                   "the points must fit the scratch");
    const step_options *o = t->options;
    const images x = inputs_of(o, t->arrays.x), dy = outputs_of(o, t->arrays.dy);
    const isize rows = inputs.end - inputs.begin, x_width = ceil_div(rows, LANES) * LANES;
    const isize width = ceil_div(outputs.end - outputs.begin, LANES) * LANES;
    const isize x_step = point_step(AT_ONCE * x_width), dy_step = point_step(AT_ONCE * width),
                step = point_step(rows * width);
    winograd_scratch *scratch = t->scratch;
    real *x_points = scratch->points, *dy_points = x_points + POINTS * x_step,
         *sums = dy_points + POINTS * dy_step;
    block s = point_block(scratch, rows, AT_ONCE, 1, x_width, width);
    for (isize first = squares.begin; first == squares.begin || first < squares.end;
         first += AT_ONCE) {
        const range some = {first, min(first + AT_ONCE, squares.end)};
        patches_to_points(&x, tiling_of(dy), some, inputs, x_points, x_width, x_step);
        to_points(results_to_points, RESULTS, &dy, tiling_of(dy), some, outputs, dy_points, width,
                  dy_step);
        s.depth = some.end - first, s.then.accumulate = first > squares.begin;
        for (isize point = 0; point < POINTS; point++) {
            s.a = x_points + point * x_step, s.c = sums + point * step;
            for (isize panel = 0; panel < count_panels(width); panel += s.panels) {
                s.panels = max(1, count_full_panels(width, (range){panel, count_panels(width)}));
                select_plain_panel(&s, dy_points + point * dy_step, width, width, panel);
                multiply_block(&s);
            }
        }
    }
    for (isize i = inputs.begin; i < inputs.end; i++) {
        EACH_VECTOR(j, count, outputs.begin, outputs.end, {
            vec taps[POINTS];
            const isize at = (i - inputs.begin) * width + j - outputs.begin;
            load_points(points_to_weights, 3, sums, step, at, count, taps);
            if (!all_finite(taps, 9)) sum_directly(&x, &dy, squares, i, j, count, taps);
            for (isize tap = 0; tap < 9; tap++) {
                real *to = (real *)t->arrays.dweight + (tap * o->inputs + i) * o->outputs + j;
                store_some(to, t->accumulate ? taps[tap] + load_some(to, count) : taps[tap], count);
            }
        });
    }
}

/* Shares split the squares, and parts the channels. */
static void winograd_weight_gradient(const task *t) {
    const step_options *o = t->options;
    const tiling tiles = tiling_of(outputs_of(o, NULL));
    const range squares = split(t->rows * tiles.down * tiles.across, t->share, t->shares);
    const piece own = piece_of(&(product){.m = o->inputs, .n = o->outputs}, t->part, t->parts);
    const isize height =
        even_block(ceil_div(own.rows.end - own.rows.begin, LANES), CHANNEL_BAND / LANES) * LANES;
    for (isize top = own.rows.begin; top < own.rows.end; top += height) {
        for (isize left = own.columns.begin; left < own.columns.end; left += CHANNEL_BAND) {
            add_band(t, squares, (range){top, min(top + height, own.rows.end)},
                     (range){left, min(left + CHANNEL_BAND, own.columns.end)});
        }
    }
}
