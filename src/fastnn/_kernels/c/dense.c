/* Dense layers and plain matrix products. */
#include "multiply.h"
#include "slabs.h"
#include "sparse.h"
#include "strand.h"

/* Whether the weights come from beyond the cache, and `rows` rows give time to fetch them while
 * being too few to repay waiting. */
INLINE bool suits_fetching(const step_options *o, isize rows) {
    const isize bytes = o->inputs * o->outputs * REAL_BYTES;
    if (!LOOKS_AHEAD || max(bytes, o->all_weights) < BEYOND_CACHE || bytes < BEYOND_CACHE / 16)
        return false;
    if (o->packed) return rows > 6 && rows <= 256;
    return rows > 16 && rows <= 64 && (o->weight_column == 1 || o->weight_row == 1);
}

/* y (rows, outputs) = x (rows, inputs) · weight + bias, with the options' strides; then the
 * optional ReLU or gate. With the weight transposed, this is also a dense layer's input gradient.
 * The optional `index` names x's rows. Shares split the inputs, and y then holds a slab for each,
 * for sum_products. */
static void matmul(const task *t) {
    const step_options *o = t->options;
    const range depth = split(o->inputs, t->share, t->shares);
    const isize m = t->rows, k = depth.end - depth.begin, n = o->outputs;
    const matrix x = {t->arrays.x, o->x_row, o->x_column};
    const matrix weight = {t->arrays.weight, o->weight_row, o->weight_column};
    const matrix left = from_corner(x, 0, depth.begin), right = from_corner(weight, depth.begin, 0);
    real *y = (real *)t->arrays.y + t->share * m * n;
    product p = plain_product(m, k, n, left, right, y);
    const int64_t *index = t->arrays.index;
    p.a_rows.index = index;
    if (o->packed) {
        p.a = x.data, p.b.data = weight.data, p.a_skip = depth.begin;
        p.packed = o->inputs, p.stream_b = false;
    } else if (m == 1 && right.column_step != 1 && !t->arrays.bias && !index) {
        /* One row of results is its own transpose, and so can be had by dot products. */
        p = plain_product(n, k, 1, transposed(right), transposed(left), y);
    }
    p.in_cache = p.stream_b && k * n <= B_BLOCK;
    p.fetch_b = suits_fetching(o, m);
    p.then = (epilogue){.bias = t->arrays.bias, .rectify = o->rectify, .gate = t->arrays.gate};
    if (o->skip_zeros && sparse_density(left, index, m, k, n) < SPARSE_ENOUGH) {
        multiply_sparse(&p, false, t->part, t->parts, t->scratch);
    } else if (suits_strands(&p) && !suits_dots(&p)) {
        multiply_by_strands(&p, part_of(t, p.m, 1));
    } else {
        multiply(&p, t->part, t->parts, t->scratch);
    }
}

/* y = the sum of the `slabs` that matmul left in x, plus the bias; then the optional ReLU or gate.
 */
static void sum_products(const task *t) {
    const isize n = t->options->outputs, slabs = t->options->slabs, slab = t->batch_rows * n;
    const real *x = (const real *)t->arrays.x + t->first_row * n;
    const product p = {
        .n = n,
        .c = t->arrays.y,
        .then = {.bias = t->arrays.bias, .rectify = t->options->rectify, .gate = t->arrays.gate}};
    enum { SPAN = 1024 };
    const isize spans = ceil_div(n, SPAN);
    const range own = part_of(t, t->rows * spans, 1);
    real *sums = t->scratch;
    for (isize i = own.begin; i < own.end; i++) {
        const isize row = i / spans, left = i % spans * SPAN, columns = min(SPAN, n - left);
        EACH_VECTOR(j, count, 0, columns,
                    store(sums + j, sum_of_slabs(x + row * n + left + j, slabs, slab, count)));
        finish_cell(&p, (cell){sums, 0, row, left, 1, columns});
    }
}

/* dweight (inputs, outputs) = xᵀ · dy. The optional `index` names x's rows, and shares split them.
 * Given a `clock`, the gradient is not stored: it updates the weights while it is still in the
 * cache. */
static void dense_weight_gradient(const task *t) {
    const isize inputs = t->options->inputs, outputs = t->options->outputs;
    const range rows = split(t->rows, t->share, t->shares);
    const isize k = rows.end - rows.begin;
    const int64_t *index = t->arrays.index ? (const int64_t *)t->arrays.index + rows.begin : NULL;
    const real *x = (const real *)t->arrays.x + (index ? 0 : rows.begin * inputs);
    const real *dy = (const real *)t->arrays.dy + rows.begin * outputs;
    const matrix left = {x, 1, inputs}, right = {dy, outputs, 1};
    product p = plain_product(inputs, k, outputs, left, right, t->arrays.dweight);
    p.a_depth.index = index, p.then.accumulate = t->accumulate;
    const bool skip_zeros = t->options->skip_zeros;
    const real x_density = skip_zeros ? sparse_density(left, index, inputs, k, outputs) : 1;
    /* Using dy's zeros costs a transposition, which is worth a few terms. */
    const real dy_density =
        skip_zeros ? sparse_density(transposed(right), NULL, outputs, k, inputs) + 4.0 / max(k, 1)
                   : 1;
    update_rule rule;
    if (t->arrays.clock) rule = rule_for(t), p.update = &rule;
    if (x_density < SPARSE_ENOUGH || dy_density < SPARSE_ENOUGH) {
        multiply_sparse(&p, dy_density < x_density, t->part, t->parts, t->scratch);
    } else {
        multiply(&p, t->part, t->parts, t->scratch);
    }
}

/* y (outputs, inputs) = weightᵀ. */
static void transpose_weights(const task *t) {
    const isize inputs = t->options->inputs, outputs = t->options->outputs;
    const range own = part_of(t, inputs, 4 * LANES);
    store_transposed((const real *)t->arrays.weight + own.begin * outputs, own.end - own.begin,
                     outputs, outputs, (real *)t->arrays.y + own.begin, inputs, false);
}

/* y = weight (positions, inputs / groups, outputs) packed for the tile: one matrix for each group,
 * or, transposed, one for each position and group. */
static void pack_weights(const task *t) {
    const step_options *o = t->options;
    const isize in = o->inputs / o->groups, out = o->outputs / o->groups;
    const isize matrices = o->transposed ? o->positions * o->groups : o->groups;
    const isize depth = o->transposed ? out : o->positions * in, n = o->transposed ? in : out;
    const isize panels = count_panels(n);
    const range all = part_of(t, matrices * panels, 1);
    for (isize i = all.begin / panels; i * panels < all.end; i++) {
        const real *data = t->arrays.weight;
        data += i / o->groups * in * o->outputs + i % o->groups * out;
        matrix b = o->transposed ? (matrix){data, 1, o->outputs} : (matrix){data, o->outputs, 1};
        range own = {max(0, all.begin - i * panels), min(panels, all.end - i * panels)};
        real *to = (real *)t->arrays.y + i * packed_size(depth, n) + own.begin * PANEL * depth;
        pack_panels(b, depth, n, own, to);
    }
}
