/* An ungrouped convolution together with the 2×2 max-pool that follows it.
 *
 * Options, x and the packed weights are as in convolution.c. y, dy and `index` have the pooled
 * size. The index numbers a window's four results along its lines, and is negative where the ReLU
 * passes no gradient. */
#include "multiply.h"
#include "window.h"

/* Like add_products for a packed B, when only the upper half of the last vector has columns of its
 * own: two rows then share that vector, in the second one's sum. */
INLINE void add_halved_products(const int rows, const int vectors, const real *a[MAX_ROWS], isize k,
                                const real *b, tile_sums sums) {
    const int last = vectors - 1;
    vec right[MAX_VECTORS];
    FOR_UNROLLED (int j = 0; j < last; j++) right[j] = load(b + j * LANES);
    right[last] = load_repeated(b + last * LANES + LANES / 2, LANES / 2);
    FOR_UNROLLED (int i = 0; i < rows; i += 2) {
        const vec even = splat(a[i][k]), odd = splat(a[i + 1][k]);
        FOR_UNROLLED (int j = 0; j < last; j++) {
            sums[i][j] = mul_add(even, right[j], sums[i][j]);
            sums[i + 1][j] = mul_add(odd, right[j], sums[i + 1][j]);
        }
        sums[i + 1][last] = mul_add(join_halves(even, odd), right[last], sums[i + 1][last]);
    }
}

/* Like sum_tile for a packed B. If `halved`, the lower half of the last sums is left as rubbish. */
INLINE void sum_windows_tile(const int rows, const int vectors, const bool halved, const block *s,
                             const real *a[MAX_ROWS], tile_sums sums) {
    const int last = vectors - 1;
    EACH_SUM (i, j) sums[i][j] = (vec){0};
    EACH_ROW (i) PIN(a[i]);
    const real *b = s->b;
    FOR_IN_FOURS (const isize *k = s->a_depth, *end = k + s->depth; k < end;
                  k++, b += vectors * LANES) {
        if (halved) add_halved_products(rows, vectors, a, *k, b, sums);
        else add_products(rows, vectors, a, *k, b, last * LANES, sums);
    }
    if (!halved) return;
    FOR_UNROLLED (int i = 0; i < rows; i += 2)
        sums[i][last] = shuffle(sums[i + 1][last], sums[i + 1][last], lane_numbers() ^ LANES / 2);
}

/* Pools one panel of a block whose rows are windows, before the sums leave the registers. */
INLINE void pool_panel(const int vectors, const bool halved, const bool indexed, block copy,
                       isize right, isize down, real *index) {
    const block *s = &copy; /* which the stores cannot change */
    const int windows = tile_rows(vectors) / 4;
    const isize count = vectors == 1 ? s->columns : LANES, last = s->columns - LANES;
    const vec floor = splat(s->then.rectify ? 0 : NAN); /* nothing is below NaN */
    vec bias[MAX_VECTORS] = {0};
    FOR_UNROLLED (int j = 0; j < vectors; j++) {
        if (s->then.bias)
            bias[j] =
                load_some(s->then.bias + s->first_column + vector_start(j, vectors, last), count);
    }
    for (isize first = 0; first < s->rows; first += windows) {
        const real *a[MAX_ROWS];
        FOR_UNROLLED (int i = 0; i < 4 * windows; i++) {
            a[i] = s->a + s->a_rows[min(first + i / 4, s->rows - 1)] + i % 2 * right +
                   i / 2 % 2 * down;
        }
        tile_sums sums;
        sum_windows_tile(4 * windows, vectors, halved, s, a, sums);
        FOR_UNROLLED (int i = 0; i < 4 * windows; i += 4) {
            const isize row = s->first_column + s->c_rows[min(first + i / 4, s->rows - 1)];
            real *y = s->c + row;
            /* Backwards, so that the last vector's neighbour overwrites what they share. */
            FOR_UNROLLED (int j = vectors - 1; j >= 0; j--) {
                const isize column = vector_start(j, vectors, last);
                ivec winner;
                vec best =
                    pool_four(sums[i][j], sums[i + 1][j], sums[i + 2][j], sums[i + 3][j], &winner) +
                    bias[j];
                store_some(y + column, larger(floor, best), count);
                if (indexed)
                    store_some(index + row + column, (vec)(winner | (best <= floor)), count);
            }
        }
    }
}

static __attribute__((noinline)) void pool_block(const block *s, isize right, isize down,
                                                 real *index) {
    FOR_UNROLLED (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
        if (s->b_depth != vectors * LANES) continue;
        const bool halved = vectors > 1 && s->b_depth - s->columns >= LANES / 2;
        if (index && halved) pool_panel(vectors, true, true, *s, right, down, index);
        else if (index) pool_panel(vectors, false, true, *s, right, down, index);
        else if (halved) pool_panel(vectors, true, false, *s, right, down, NULL);
        else pool_panel(vectors, false, false, *s, right, down, NULL);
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
