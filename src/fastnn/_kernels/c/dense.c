/* Dense layers and plain matrix products. */
#include "multiply.h"

/* y (rows, outputs) = x (rows, inputs) · weight + bias, with the options' strides; then the
 * optional ReLU or gate. Shares split the inputs. With the weight transposed, this is also a dense
 * layer's input gradient. */
static void matmul(const task *t) {
    const step_options *o = t->options;
    const range depth = split(o->inputs, t->share, t->shares);
    const isize m = t->rows, k = depth.end - depth.begin, n = o->outputs;
    const real *a = (const real *)t->arrays.x + depth.begin * o->x_column;
    const real *b = (const real *)t->arrays.weight + depth.begin * o->weight_row;
    const epilogue then = {
        .bias = t->share ? NULL : t->arrays.bias, .rectify = o->rectify, .gate = t->arrays.gate};

    const matrix left = {a, o->x_row, o->x_column}, right = {b, o->weight_row, o->weight_column};
    product p = plain_product(m, k, n, left, right, t->arrays.y);
    /* One row of results is its own transpose, and so can be had by dot products. */
    if (m == 1 && right.column_step != 1 && !o->packed && !then.bias) {
        p = plain_product(n, k, 1, transposed(right), transposed(left), t->arrays.y);
    }
    p.packed = o->packed;
    p.then = then;
    multiply(&p, t->part, t->parts, t->scratch);
}

/* dweight (inputs, outputs) = xᵀ · dy. Shares split the rows. */
static void dense_weight_gradient(const task *t) {
    const isize inputs = t->options->inputs, outputs = t->options->outputs;
    const range rows = split(t->rows, t->share, t->shares);
    const isize k = rows.end - rows.begin;
    const real *x = (const real *)t->arrays.x + rows.begin * inputs;
    const real *dy = (const real *)t->arrays.dy + rows.begin * outputs;
    product p = plain_product(inputs, k, outputs, (matrix){x, 1, inputs}, (matrix){dy, outputs, 1}, t->arrays.dweight);
    p.then.accumulate = t->accumulate;
    multiply(&p, t->part, t->parts, t->scratch);
}

/* y (outputs, inputs) = weightᵀ. */
static void transpose_weights(const task *t) {
    const isize inputs = t->options->inputs, outputs = t->options->outputs;
    const range own = part_of(t, inputs, 4 * LANES);
    store_transposed((const real *)t->arrays.weight + own.begin * outputs, own.end - own.begin, outputs,
                     outputs, (real *)t->arrays.y + own.begin, inputs, false);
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
