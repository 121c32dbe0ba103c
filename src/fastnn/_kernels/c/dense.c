/* Dense layers and plain matrix products. */
#include "multiply.h"

/* The product of strided matrices, into a dense C. */
static product plain_product(isize m, isize k, isize n, const real *a, isize a_row, isize a_column,
                             matrix b, real *c) {
    return (product){.m = m,
                     .n = n,
                     .k = k,
                     .a = a,
                     .a_rows = evenly(a_row),
                     .a_depth = evenly(a_column),
                     .b = b,
                     .c = c,
                     .c_rows = evenly(n)};
}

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

    /* One row or one column of results is its own transpose, which may suit the operands better. */
    const bool flip = (m == 1 && o->weight_column != 1) || (n == 1 && o->x_row == 1 && m > 1);
    product p;
    if (flip && !o->packed && !then.bias) {
        p = plain_product(n, k, m, b, o->weight_column, o->weight_row,
                          (matrix){a, o->x_column, o->x_row}, t->arrays.y);
    } else {
        p = plain_product(m, k, n, a, o->x_row, o->x_column,
                          (matrix){b, o->weight_row, o->weight_column}, t->arrays.y);
    }
    p.packed = o->packed;
    p.stream = !p.packed && p.b.column_step == 1 && p.m <= 12 && p.n > 4 * PANEL;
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
    real *dweight = t->arrays.dweight;
    product p = outputs == 1
                    ? plain_product(1, k, inputs, dy, 1, 1, (matrix){x, inputs, 1}, dweight)
                    : plain_product(inputs, k, outputs, x, 1, inputs, (matrix){dy, outputs, 1}, dweight);
    p.then.accumulate = t->accumulate;
    multiply(&p, t->part, t->parts, t->scratch);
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
