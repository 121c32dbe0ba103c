/* Losses of x (rows, inputs). Each writes every row's `loss`, as a double, and the gradient dx of
 * their sum or, with `average`, of their mean over the batch. */
#include "softmax.h"

/* Whether `label` is the first maximum of the row. */
INLINE bool is_predicted(const real *row, isize classes, isize label) {
    int beaten = 0;
    for (isize j = 0; j < label; j++) beaten |= row[j] >= row[label];
    for (isize j = label + 1; j < classes; j++) beaten |= row[j] > row[label];
    return !beaten;
}

/* Softmax cross-entropy against the classes in `index`. The optional `hit` marks right answers. */
static void cross_entropy(const task *t) {
    const isize classes = t->options->inputs;
    const real scale = t->options->average ? 1.0 / t->batch_rows : 1;
    const real *x = t->arrays.x;
    const int64_t *labels = t->arrays.index;
    real *dx = t->arrays.dx;
    double *loss = t->arrays.loss;
    bool *hit = t->arrays.hit;
    const range own = part_of(t, t->rows, 1);
    const isize span = classes < SHORT_ROW ? 8 * LANES : 1; /* rows that stay in L1 */
    for (isize first = own.begin; first < own.end; first += span) {
        const range rows = {first, min(first + span, own.end)};
        along_rows(log_softmax_bundle, rows, classes, x, NULL, dx);
        for (isize row = rows.begin; row < rows.end; row++) {
            loss[row] = 0 - dx[row * classes + labels[row]];
            if (hit) hit[row] = is_predicted(x + row * classes, classes, labels[row]);
        }
        EACH_VECTOR(i, n, rows.begin * classes, rows.end * classes,
                    store_some(dx + i, exp_nonpositive(load_some(dx + i, n)) * scale, n));
        for (isize row = rows.begin; row < rows.end; row++) dx[row * classes + labels[row]] -= scale;
    }
}
