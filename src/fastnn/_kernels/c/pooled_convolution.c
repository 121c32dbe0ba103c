/* An ungrouped convolution together with the 2×2 max-pool that follows it.
 *
 * Options, x and the packed weights are as in convolution.c. y, dy and `index` have the pooled
 * size. The index numbers a window's four results along its lines, and is negative where the ReLU
 * passes no gradient. */
#include "multiply.h"
#include "shuffle.h"
#include "window.h"

/* The largest of four, and which it is: the first among equals. */
INLINE vec
pool_four(vec a, vec b, vec c, vec d, ivec *winner) {
    const vec top = larger(b, a), bottom = larger(d, c);
    const ivec lower = bottom > top;
    *winner = (lower & (2 - (d > c))) - (~lower & (b > a));
    return (vec)((ivec)larger(bottom, top) | either_is_nan(a, b) | either_is_nan(c, d));
}

/* Like sum_tile, when only the upper half of the last vector has columns of its own: two rows then
 * share that vector. The lower half of its sums is left as rubbish. */
INLINE void sum_halved_tile(const int rows, const int vectors, const block *s,
                                  const real *a[MAX_ROWS], tile_sums sums) {
    const int last = vectors - 1;
    const ivec lane = lane_numbers();
    EACH_SUM sums[i][j] = (vec){0};
    EACH_ROW PIN(a[i]);
    const real *b = s->b;
    for (const isize *k = s->a_depth, *end = k + s->depth; k < end; k++, b += vectors * LANES) {
        vec right[MAX_VECTORS];
    UNROLL for (int j = 0; j < last; j++) right[j] = load(b + j * LANES);
        right[last] = load_half_twice(b + last * LANES + LANES / 2);
        UNROLL for (int i = 0; i < rows; i += 2) {
            const vec even = splat(a[i][*k]), odd = splat(a[i + 1][*k]);
            UNROLL for (int j = 0; j < last; j++) {
                sums[i][j] = mul_add(even, right[j], sums[i][j]);
                sums[i + 1][j] = mul_add(odd, right[j], sums[i + 1][j]);
            }
            sums[i + 1][last] = mul_add(join_halves(even, odd), right[last], sums[i + 1][last]);
        }
    }
    UNROLL for (int i = 0; i < rows; i += 2) sums[i][last] = shuffle(sums[i + 1][last], sums[i + 1][last], lane ^ LANES / 2);
}

/* Pools one panel of a block whose rows are windows, before the sums leave the registers. */
INLINE void pool_panel(const int vectors, const bool halved, const bool indexed, const block *s, isize right,
                             isize down, real *index) {
    const int windows = tile_rows(vectors) / 4;
    const isize count = vectors == 1 ? s->columns : LANES, last = s->columns - LANES;
    const vec floor = splat(s->then.rectify ? 0 : NAN); /* nothing is below NaN */
    vec bias[MAX_VECTORS] = {0};
    UNROLL for (int j = 0; j < vectors; j++) {
        if (s->then.bias) bias[j] = load_some(s->then.bias + s->first_column + vector_start(j, vectors, last), count);
    }
    for (isize first = 0; first < s->rows; first += windows) {
        const real *a[MAX_ROWS];
        UNROLL for (int i = 0; i < 4 * windows; i++) {
            a[i] = s->a + s->a_rows[min(first + i / 4, s->rows - 1)] + i % 2 * right + i / 2 % 2 * down;
        }
        tile_sums sums;
        if (halved) sum_halved_tile(4 * windows, vectors, s, a, sums);
        else sum_tile(4 * windows, vectors, s, a, s->b, sums);
        UNROLL for (int i = 0; i < 4 * windows; i += 4) {
            const isize row = s->first_column + s->c_rows[min(first + i / 4, s->rows - 1)];
            real *y = s->c + row;
            /* Backwards, so that the last vector's neighbour overwrites what they share. */
            UNROLL for (int j = vectors - 1; j >= 0; j--) {
                const isize column = vector_start(j, vectors, last);
                ivec winner;
                vec best = pool_four(sums[i][j], sums[i + 1][j], sums[i + 2][j], sums[i + 3][j], &winner) + bias[j];
                store_some(y + column, larger(floor, best), count);
                if (indexed) store_some(index + row + column, (vec)(winner | (best <= floor)), count);
            }
        }
    }
}

static __attribute__((noinline)) void pool_block(const block *s, isize right, isize down, real *index) {
    UNROLL for (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
        if (s->b_depth != vectors * LANES) continue;
        const bool halved = vectors > 1 && s->b_depth - s->columns >= LANES / 2;
        if (index && halved) pool_panel(vectors, true, true, s, right, down, index);
        else if (index) pool_panel(vectors, false, true, s, right, down, index);
        else if (halved) pool_panel(vectors, true, false, s, right, down, NULL);
        else pool_panel(vectors, false, false, s, right, down, NULL);
    }
}

/* The depth must fit one block. */
static void convolve_and_pool(const task *t) {
    const step_options *o = t->options;
    const isize height = o->height.outputs / 2, width = o->width.outputs / 2, n = o->outputs;
    const isize line = o->width.size * o->inputs;
    const isize right = o->width.stride * o->inputs, down = o->height.stride * line;
    const walk corners = nested(o->height.size * line, height, 2 * down, width, 2 * right);
    const walk values = window_values(o), results = evenly(n);
    multiply_scratch *scratch = t->scratch;
    block s = {.depth = o->height.taps * o->width.taps * o->inputs,
               .a = t->arrays.x,
               .a_rows = scratch->a_rows,
               .a_depth = scratch->a_depth,
               .c = t->arrays.y,
               .c_rows = scratch->c_rows,
               .then = {.bias = t->arrays.bias, .rectify = o->rectify}};
    list_offsets(&values, 0, s.depth, scratch->a_depth);
    const range own = part_of(t, t->rows * height * width, 1);
    for (isize first = own.begin; first < own.end; first += ROW_BLOCK) {
        s.rows = min(ROW_BLOCK, own.end - first);
        list_offsets(&corners, first, s.rows, scratch->a_rows);
        list_offsets(&results, first, s.rows, scratch->c_rows);
        for (isize panel = 0; panel < count_panels(n); panel++) {
            select_packed_panel(&s, t->arrays.weight, s.depth, n, panel);
            pool_block(&s, right, down, t->arrays.index);
        }
    }
}

/* The weight gradient needs a quarter of the products, since only each window's winner has a
 * gradient. Channels have different winners, so the tile broadcasts a quad, the four values that a
 * weight met in one window, and each lane picks its own. */

enum {
    BOX_SIDE = 14, /* windows are taken in boxes */
    QUADS = 384 * 1024 / (4 * REAL_BYTES),
    MOST_PICKED_ROWS = 6,
};

typedef struct {
    real quads[4 * (QUADS + LANES)];
    struct winner {
        vec gradient;
        ivec picker;
    } winners[BOX_SIDE * BOX_SIDE * MAX_VECTORS];
    isize windows[BOX_SIDE * BOX_SIDE], rows[ROW_BLOCK];
} winners_scratch;

_Static_assert(sizeof(winners_scratch) <= SCRATCH_BYTES, "a box must fit the scratch");

typedef struct {
    isize image, top, left, height, width; /* in windows */
} box;

/* How many pixels the first results of so many windows read, along one axis. */
INLINE isize box_extent(const window_axis *axis, isize windows) {
    return tap_position(axis, 2 * (windows - 1), axis->taps - 1) + 1;
}

static void list_quads(const task *t, box b, real *quads) {
    const step_options *o = t->options;
    const isize line = o->width.size * o->inputs, run = box_extent(&o->width, b.width) * o->inputs;
    const isize right = o->width.stride * o->inputs, down = o->height.stride * line;
    const real *x = t->arrays.x;
    x += b.image * o->height.size * line + 2 * (b.top * down + b.left * right);
    for (isize y = box_extent(&o->height, b.height); y > 0; y--, x += line, quads += 4 * run) {
        EACH_VECTOR(i, count, 0, run, {
            vec corners[4];
            UNROLL for (int n = 0; n < 4; n++) corners[n] = load_some(x + i + n % 2 * right + n / 2 * down, count);
            store_quads(quads + 4 * i, corners);
        });
    }
}

/* The box's gradients and winners, for the block's columns. */
static void list_winners(const task *t, box b, const block *s, struct winner *to) {
    const step_options *o = t->options;
    const isize height = o->height.outputs / 2, width = o->width.outputs / 2, n = o->outputs;
    const isize vectors = ceil_div(s->columns, LANES), count = min(n, LANES);
    const real *dy = t->arrays.dy, *index = t->arrays.index;
    for (isize j = 0; j < vectors; j++) {
        struct winner *next = to + j;
        for (isize y = 0; y < b.height; y++) {
            isize at = ((b.image * height + b.top + y) * width + b.left) * n + s->first_column;
            at += vector_start(j, vectors, s->columns - LANES);
            for (isize x = b.width; x > 0; x--, at += n, next += vectors) {
                const ivec winner = (ivec)load_some(index + at, count);
                next->gradient = drop(winner < 0, load_some(dy + at, count));
                next->picker = picker(winner & 3);
            }
        }
    }
}

/* The accumulators, a quad for each row, one winner and one pick must fit the registers. */
INLINE int picked_rows(int vectors) { return min(MOST_PICKED_ROWS, (REGISTERS - 3) / (vectors + 1)); }

/* Like the multiply tile, with quads for A and winners for B. It adds to C, whose rows are n apart. */
INLINE void picking_tile(const int rows, const int vectors, const block *s, isize row, isize n) {
    const real *a[MAX_ROWS];
    tile_sums sums;
    EACH_SUM sums[i][j] = (vec){0};
    EACH_ROW {
        a[i] = s->a + s->a_rows[row + i];
        PIN(a[i]);
    }
    const struct winner *b = (const struct winner *)s->b;
    for (const isize *k = s->a_depth, *end = k + s->depth; k < end; k++, b += vectors) {
        vec quads[MAX_ROWS];
        EACH_ROW quads[i] = load_quad(a[i] + *k);
        UNROLL for (int j = 0; j < vectors; j++) {
            EACH_ROW sums[i][j] = mul_add(pick(quads[i], b[j].picker), b[j].gradient, sums[i][j]);
        }
    }
    const isize count = vectors == 1 ? s->columns : LANES;
    real *c = s->c + row * n + s->first_column;
    EACH_SUM sums[i][j] += load_some(c + i * n + vector_start(j, vectors, s->columns - LANES), count);
    EACH_SUM store_some(c + i * n + vector_start(j, vectors, s->columns - LANES), sums[i][j], count);
}

static __attribute__((noinline)) void pick_block(const block *s, isize n) {
    UNROLL for (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
        if (vectors != ceil_div(s->columns, LANES)) continue;
        for (isize row = 0, taken; row < s->rows; row += taken) {
            taken = next_rows(s->rows - row, picked_rows(vectors));
            UNROLL for (int rows = 1; rows <= MOST_PICKED_ROWS; rows++) {
                if (rows <= picked_rows(vectors) && rows == taken) picking_tile(rows, vectors, s, row, n);
            }
        }
    }
}

static void add_box(const task *t, box b, range weights) {
    const step_options *o = t->options;
    winners_scratch *scratch = t->scratch;
    const isize n = o->outputs, pixel = 4 * o->inputs, line = box_extent(&o->width, b.width) * pixel;
    const walk windows = nested(2 * o->height.stride * line, b.width, 2 * o->width.stride * pixel, 1, 0);
    const walk values = nested(o->height.dilation * line, o->width.taps, o->width.dilation * pixel, o->inputs, 4);
    block s = {.depth = b.height * b.width, .a = scratch->quads, .a_rows = scratch->rows,
               .a_depth = scratch->windows, .b = (const real *)scratch->winners};
    list_quads(t, b, scratch->quads);
    list_offsets(&windows, 0, s.depth, scratch->windows);
    for (isize panel = 0; panel < count_panels(n); panel++) {
        s.first_column = panel * PANEL, s.columns = panel_columns(n, panel);
        list_winners(t, b, &s, scratch->winners);
        for (isize first = weights.begin; first < weights.end; first += ROW_BLOCK) {
            s.rows = min(ROW_BLOCK, weights.end - first);
            s.c = (real *)t->arrays.dweight + first * n;
            list_offsets(&values, first, s.rows, scratch->rows);
            pick_block(&s, n);
        }
    }
}

/* Shares split the boxes, and parts the rows of dweight. One window's quads must fit the scratch. */
static void pooled_weight_gradient(const task *t) {
    const step_options *o = t->options;
    const isize height = o->height.outputs / 2, width = o->width.outputs / 2;
    isize box_height = even_block(height, BOX_SIDE), box_width = even_block(width, BOX_SIDE);
    while (box_extent(&o->height, box_height) * box_extent(&o->width, box_width) * o->inputs > QUADS) {
        isize *longer = box_height > box_width ? &box_height : &box_width;
        *longer = (*longer + 1) / 2;
    }
    const isize across = ceil_div(width, box_width), per_image = ceil_div(height, box_height) * across;
    const range boxes = split(t->rows * per_image, t->share, t->shares);
    const range own = part_of(t, o->height.taps * o->width.taps * o->inputs, 1);
    real *dweight = (real *)t->arrays.dweight + own.begin * o->outputs;
    if (!t->accumulate) memset(dweight, 0, (own.end - own.begin) * o->outputs * sizeof(real));
    for (isize i = boxes.begin; i < boxes.end && own.begin < own.end; i++) {
        box b = {i / per_image, i % per_image / across * box_height, i % across * box_width, 0, 0};
        b.height = min(box_height, height - b.top), b.width = min(box_width, width - b.left);
        add_box(t, b, own);
    }
}
