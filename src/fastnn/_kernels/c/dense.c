/* Dense layers and plain matrix products. */
#include "multiply.h"
#include "sparse.h"
#include "update.h"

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
    if (o->skip_zeros && sparse_density(left, m, k, n) < SPARSE_ENOUGH) {
        multiply_sparse(&p, false, t->part, t->parts, t->scratch, store_cell, &p);
    } else {
        multiply(&p, t->part, t->parts, t->scratch);
    }
}

typedef struct {
    update_rule rule;
    isize outputs;
} dense_update;

static void update_cell(const void *context, cell gradient) {
    const dense_update *u = context;
    for (isize i = 0; i < gradient.rows; i++) {
        const isize first = (gradient.top + i) * u->outputs + gradient.left;
        update_span(&u->rule, gradient.sums + i * gradient.step, first, gradient.columns,
                    4 * u->outputs);
    }
}

/* Piece `part` of a plain product, handed to `sink` a cell at a time. */
static void multiply_by_cells(const product *p, const task *t, cell_sink sink,
                              const void *context) {
    enum { CELL_ROWS = 2 * ROW_BLOCK, CELL_COLUMNS = 1024 / REAL_BYTES };
    struct {
        multiply_scratch multiply;
        real sums[CELL_ROWS * CELL_COLUMNS];
    } *scratch = t->scratch;
    _Static_assert(sizeof(*scratch) <= SCRATCH_BYTES, "a cell must fit the scratch");
    const piece own = piece_of(p, t->part, t->parts);
    const isize height = even_block(own.rows.end - own.rows.begin, CELL_ROWS);
    const isize width =
        even_block(own.panels.end - own.panels.begin, CELL_COLUMNS / PANEL - 1) * PANEL;
    const matrix a = {p->a, p->a_rows.inner_step, p->a_depth.inner_step};
    for (isize top = own.rows.begin; top < own.rows.end; top += height) {
        for (isize left = own.columns.begin, columns; left < own.columns.end; left += columns) {
            const isize rows = min(height, own.rows.end - top);
            columns = own.columns.end - left <= width + LANES ? own.columns.end - left : width;
            const product q = plain_product(rows, p->k, columns, from_corner(a, top, 0),
                                            from_corner(p->b, 0, left), scratch->sums);
            multiply_panels(&q, false, (range){0, rows}, (range){0, count_panels(columns)},
                            &scratch->multiply);
            sink(context, (cell){scratch->sums, columns, top, left, rows, columns});
        }
    }
}

/* dweight (inputs, outputs) = xᵀ · dy. Shares split the rows. Given a `clock`, the gradient is not
 * stored: it updates the weights while it is still in the cache. */
static void dense_weight_gradient(const task *t) {
    const isize inputs = t->options->inputs, outputs = t->options->outputs;
    const range rows = split(t->rows, t->share, t->shares);
    const isize k = rows.end - rows.begin;
    const real *x = (const real *)t->arrays.x + rows.begin * inputs;
    const real *dy = (const real *)t->arrays.dy + rows.begin * outputs;
    const matrix left = {x, 1, inputs}, right = {dy, outputs, 1};
    product p = plain_product(inputs, k, outputs, left, right, t->arrays.dweight);
    p.then.accumulate = t->accumulate;
    const bool skip_zeros = t->options->skip_zeros;
    const real x_density = skip_zeros ? sparse_density(left, inputs, k, outputs) : 1;
    /* Using dy's zeros costs a transposition, which is worth a few terms. */
    const real dy_density =
        skip_zeros ? sparse_density(transposed(right), outputs, k, inputs) + 4.0 / max(k, 1) : 1;
    const bool sparse = x_density < SPARSE_ENOUGH || dy_density < SPARSE_ENOUGH,
               flipped = dy_density < x_density;
    if (t->arrays.clock) {
        p.whole_rows = true;
        const dense_update u = {rule_for(t), outputs};
        if (sparse) multiply_sparse(&p, flipped, t->part, t->parts, t->scratch, update_cell, &u);
        else multiply_by_cells(&p, t, update_cell, &u);
    } else if (sparse) {
        multiply_sparse(&p, flipped, t->part, t->parts, t->scratch, store_cell, &p);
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
