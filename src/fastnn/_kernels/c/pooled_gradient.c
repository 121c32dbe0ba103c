/* The weight gradient of pooled_convolution.c, from the pool's dy and index.
 *
 * It needs a quarter of the products, since only each window's winner has a gradient. Channels have
 * different winners, so the tile broadcasts a quad, the four values that a weight met in one
 * window, and each lane picks its own. */
#include "multiply.h"
#include "window.h"

enum {
    BOX_SIDE = 14, /* windows are taken in boxes, whose winners stay in L1 */
    BOX_WINDOWS = 84,
    QUADS = 384 * 1024 / (4 * REAL_BYTES),
    MOST_PICKED_ROWS = 6,
};

typedef struct {
    real quads[4 * (QUADS + LANES)];
    struct winner {
        vec gradient;
        ivec picker;
    } winners[BOX_WINDOWS * MAX_VECTORS];
    isize windows[BOX_WINDOWS], rows[ROW_BLOCK];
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
            FOR_UNROLLED (int n = 0; n < 4; n++)
                corners[n] = load_some(x + i + n % 2 * right + n / 2 * down, count);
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
INLINE int picked_rows(int vectors) {
    return min(MOST_PICKED_ROWS, (REGISTERS - 3) / (vectors + 1));
}

/* Like the multiply tile, with quads for A and winners for B. It adds to C, whose rows are n apart.
 */
INLINE void picking_tile(const int rows, const int vectors, const block *s, isize row, isize n) {
    const real *a[MAX_ROWS];
    tile_sums sums;
    EACH_SUM (i, j) sums[i][j] = (vec){0};
    EACH_ROW (i) {
        a[i] = s->a + s->a_rows[row + i];
        PIN(a[i]);
    }
    const struct winner *b = (const struct winner *)s->b;
    FOR_IN_FOURS (const isize *k = s->a_depth, *end = k + s->depth; k < end; k++, b += vectors) {
        vec quads[MAX_ROWS];
        EACH_ROW (i) quads[i] = load_repeated(a[i] + *k, 4);
        FOR_UNROLLED (int j = 0; j < vectors; j++) {
            EACH_ROW (i)
                sums[i][j] = mul_add(pick(quads[i], b[j].picker), b[j].gradient, sums[i][j]);
        }
    }
    const isize count = vectors == 1 ? s->columns : LANES;
    real *c = s->c + row * n + s->first_column;
    EACH_SUM (i, j)
        sums[i][j] += load_some(c + i * n + vector_start(j, vectors, s->columns - LANES), count);
    EACH_SUM (i, j)
        store_some(c + i * n + vector_start(j, vectors, s->columns - LANES), sums[i][j], count);
}

INLINE void pick_panel(const int vectors, const block *s, isize n) {
    if (vectors > MAX_VECTORS || vectors != ceil_div(s->columns, LANES)) return;
    for (isize row = 0, taken; row < s->rows; row += taken) {
        taken = next_rows(s->rows - row, picked_rows(vectors));
        FOR_UNROLLED (int rows = 1; rows <= MOST_PICKED_ROWS; rows++) {
            if (rows <= picked_rows(vectors) && rows == taken)
                picking_tile(rows, vectors, s, row, n);
        }
    }
}

/* As a loop, this would be too long for Clang to unroll. */
static __attribute__((noinline)) void pick_block(const block *s, isize n) {
    pick_panel(1, s, n), pick_panel(2, s, n), pick_panel(3, s, n);
    pick_panel(4, s, n), pick_panel(5, s, n);
}

static void add_box(const task *t, box b, range weights) {
    const step_options *o = t->options;
    winners_scratch *scratch = t->scratch;
    const isize n = o->outputs, pixel = 4 * o->inputs,
                line = box_extent(&o->width, b.width) * pixel;
    const walk windows =
        nested(2 * o->height.stride * line, b.width, 2 * o->width.stride * pixel, 1, 0);
    const walk values =
        nested(o->height.dilation * line, o->width.taps, o->width.dilation * pixel, o->inputs, 4);
    block s = {.depth = b.height * b.width,
               .a = scratch->quads,
               .a_rows = scratch->rows,
               .a_depth = scratch->windows,
               .b = (const real *)scratch->winners};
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

/* Shares split the boxes, and parts the rows of dweight. One window's quads must fit the scratch.
 */
static void pooled_weight_gradient(const task *t) {
    const step_options *o = t->options;
    const isize height = o->height.outputs / 2, width = o->width.outputs / 2;
    isize box_width = even_block(width, BOX_SIDE);
    isize box_height = even_block(height, BOX_WINDOWS / box_width);
    while (box_extent(&o->height, box_height) * box_extent(&o->width, box_width) * o->inputs >
           QUADS) {
        isize *longer = box_height > box_width ? &box_height : &box_width;
        *longer = (*longer + 1) / 2;
    }
    const isize across = ceil_div(width, box_width),
                per_image = ceil_div(height, box_height) * across;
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
