/* Losses of x (rows, inputs), against the targets in `other` or the class numbers in `index`.
 *
 * Each writes every row's `loss`, as a double, and the gradient dx of their sum or, with `average`,
 * of their mean over the batch. The optional `weight` scales each row, and the optional `hit` gets
 * the share of its answers that are right. */
#include "softmax.h"

INLINE real row_weight(const task *t, isize row) {
    return t->arrays.weight ? ((const real *)t->arrays.weight)[row] : 1;
}

INLINE real gradient_scale(const task *t) { return t->options->average ? 1.0 / t->batch_rows : 1; }

/* A row of weight 0 counts for nothing, even if its loss is infinite. */
INLINE void record(const task *t, isize row, double loss, real hit) {
    const real weight = row_weight(t, row);
    ((double *)t->arrays.loss)[row] = weight ? weight * loss : 0;
    if (t->arrays.hit) ((real *)t->arrays.hit)[row] = hit;
}

INLINE isize first_maximum(const real *row, isize length) {
    isize first = 0;
    if (length >= SHORT_ROW) {
        const real top = bundle_max((bundle){true, length, 1, LANES, row, NULL, NULL})[0];
        while (first + 1 < length && row[first] != top) first++;
        return first;
    }
    real top = row[0];
    for (isize j = 1; j < length; j++) {
        first += (j - first) & -(isize)(row[j] > top); /* a branch here would be a coin toss */
        top = row[j] > top ? row[j] : top;
    }
    return first;
}

/* Turns one row of log-probabilities into its gradient, for any targets, and returns its loss. */
static double soft_row(const task *t, isize row, isize label, real *dx) {
    const isize classes = t->options->inputs;
    const real smoothing = t->options->smoothing, scale = gradient_scale(t) * row_weight(t, row);
    const real *targets = t->arrays.other ? (const real *)t->arrays.other + row * classes : NULL;
    running_sum loss = {0}, mass = {0};
    if (targets) EACH_VECTOR(j, n, 0, classes, add_term(&mass, load_some(targets + j, n)));
    const vec total =
        targets ? lane_sum(mass.total + mass.recent) * (1 - smoothing) + smoothing : splat(1);
    EACH_VECTOR(j, n, 0, classes, {
        vec target = targets ? load_some(targets + j, n)
                             : keep(lane_numbers() == (whole)(label - j), splat(1));
        target = target * (1 - smoothing) + smoothing / classes;
        const vec log_p = load_some(dx + j, n);
        add_term(&loss, drop(target == 0, target * log_p));
        store_some(dx + j, (exp_nonpositive(log_p) * total - target) * scale, n);
    });
    return 0 - lane_sum(loss.total + loss.recent)[0];
}

/* Softmax cross-entropy, with the targets moved a share `smoothing` towards uniform. */
static void cross_entropy(const task *t) {
    const isize classes = t->options->inputs;
    const bool plain = !t->arrays.other && !t->arrays.weight && !t->options->smoothing;
    const real *x = t->arrays.x, *targets = t->arrays.other, scale = gradient_scale(t);
    const int64_t *labels = t->arrays.index;
    real *dx = t->arrays.dx;
    const range own = part_of(t, t->rows, 1);
    const isize span = classes < SHORT_ROW ? 8 * LANES : 1; /* rows that stay in L1 */
    for (isize first = own.begin; first < own.end; first += span) {
        const range rows = {first, min(first + span, own.end)};
        along_rows(log_softmax_bundle, rows, classes, x, NULL, dx);
        for (isize row = rows.begin; row < rows.end; row++) {
            const isize at = row * classes,
                        label = labels ? labels[row] : first_maximum(targets + at, classes);
            const bool hit = t->arrays.hit && first_maximum(x + at, classes) == label;
            record(t, row, plain ? 0 - dx[at + label] : soft_row(t, row, label, dx + at), hit);
        }
        if (!plain) continue;
        EACH_VECTOR(i, n, rows.begin * classes, rows.end * classes,
                    store_some(dx + i, exp_nonpositive(load_some(dx + i, n)) * scale, n));
        for (isize row = rows.begin; row < rows.end; row++)
            dx[row * classes + labels[row]] -= scale;
    }
}

INLINE real sum_of(const real *values, isize count) {
    if (count == 1) return values[0];
    vec sum = {0};
    EACH_VECTOR(i, n, 0, count, sum += load_some(values + i, n));
    return lane_sum(sum)[0];
}

/* One output's loss and its slope. */
typedef vec output_loss(vec x, vec target, const step_options *o, vec *slope);

/* A row's loss is the mean of its outputs' losses. */
INLINE void mean_over_outputs(const task *t, output_loss function) {
    enum { SPAN = 2048 };
    const step_options options = *t->options;
    const isize size = options.inputs, rows_at_once = max(1, SPAN / size);
    const real *x = t->arrays.x, *targets = t->arrays.other, scale = gradient_scale(t) / size;
    real *dx = t->arrays.dx, *losses = t->scratch, *hits = losses + SPAN + LANES;
    const range own = part_of(t, t->rows, 1);
    for (isize first = own.begin; first < own.end; first += rows_at_once) {
        /* Short rows go through the vectors many at a time, and long ones a span at a time. */
        const isize rows = min(rows_at_once, own.end - first);
        double loss = 0, hit = 0;
        for (isize done = 0; done < size; done += SPAN) {
            const isize at = first * size + done, length = min(SPAN, size - done);
            EACH_VECTOR(i, n, 0, rows * length, {
                vec slope, output = load_some(x + at + i, n),
                           target = load_some(targets + at + i, n);
                store(losses + i, function(output, target, &options, &slope));
                if (t->arrays.hit)
                    store(hits + i, keep((output > 0) == (target > (real)0.5), splat(1)));
                store_some(dx + at + i, slope * scale, n);
            });
            for (isize row = 0; row < rows; row++) {
                loss += sum_of(losses + row * length, length);
                if (t->arrays.hit) hit += sum_of(hits + row * length, length);
                if (done + length < size) continue;
                record(t, first + row, loss / size, hit / size);
                loss = hit = 0;
            }
        }
        for (isize row = first; t->arrays.weight && row < first + rows; row++) {
            EACH_VECTOR(i, n, row * size, (row + 1) * size,
                        store_some(dx + i, load_some(dx + i, n) * row_weight(t, row), n));
        }
    }
}

INLINE vec squared_error(vec x, vec target, const step_options *o, vec *slope) {
    (void)o;
    *slope = 2 * (x - target);
    return (x - target) * (x - target);
}

INLINE vec absolute_error(vec x, vec target, const step_options *o, vec *slope) {
    (void)o;
    *slope = keep(x > target, splat(1)) - keep(x < target, splat(1));
    return -negative_magnitude(x - target);
}

INLINE vec huber_error(vec x, vec target, const step_options *o, vec *slope) {
    const vec error = x - target, limit = splat(-o->delta);
    *slope = -larger(limit, -larger(limit, error));
    return *slope * (error - *slope / 2);
}

/* -t·ln σ(x) - (1 - t)·ln σ(-x), in a form that neither overflows nor cancels. */
INLINE vec logistic_error(vec x, vec target, const step_options *o, vec *slope) {
    target = target * (real)(1 - o->smoothing) + (real)(o->smoothing / 2);
    const vec small = exp_nonpositive(negative_magnitude(x)), tail = small / (1 + small);
    const vec wrong_side = choose(x < 0, -target, 1 - target);
    *slope = wrong_side + choose(x < 0, tail, -tail);
    return drop(wrong_side == 0, wrong_side * x) + log1p_nonnegative(small);
}

static void mse(const task *t) { mean_over_outputs(t, squared_error); }
static void mae(const task *t) { mean_over_outputs(t, absolute_error); }
static void huber(const task *t) { mean_over_outputs(t, huber_error); }
static void binary_cross_entropy(const task *t) { mean_over_outputs(t, logistic_error); }

/* Adds `slope` times Σ KL(`rate` ‖ mean) to `loss`, where x holds the batch's sums for `inputs`
 * channels. With `mean` and `scale`, gather will add its gradient to that of each value. Very near
 * 0 and 1, and beyond, the penalty goes on as a straight line. */
static void sparsity_penalty(const task *t) {
    const double weight = t->options->slope, target = t->options->rate;
    const double count = (double)t->rows * t->options->positions,
                 edge = 1e-4 * fmin(target, 1 - target);
    double *loss = t->arrays.loss, *shift = t->arrays.mean, *scale = t->arrays.scale;
    for (isize j = 0; j < t->options->inputs; j++) {
        const double mean = ((const real *)t->arrays.x)[j] / count,
                     held = fmin(fmax(mean, edge), 1 - edge);
        const double slope = (1 - target) / (1 - held) - target / held;
        *loss += weight * (target * log(target / held) +
                           (1 - target) * log((1 - target) / (1 - held)) + slope * (mean - held));
        shift[j] = -weight * slope / count, scale[j] = 1;
    }
}
