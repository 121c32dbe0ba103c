/* The negative log posterior of logistic.h, with its gradient and Hessian, in one pass over x. */
#include "feature_rows.h"
#include "gram.h"

/* A block of rows. What has a value for each logit and row is (logits, block). */
typedef struct {
    const task *task;
    const regression_pass *pass;
    range rows;
    isize count;
    raw_rows raw;                       /* in place of z, if it stays_raw */
    real *z, *spare;                    /* (block, stride) */
    real *logits, *chances, *residuals; /* the logits end up as 1 - chances */
    real *weights, *labels, *curvature; /* (block) */
} row_block;

/* Runs the statement for each of a sparse row's features, at `j` and with the value `z`. */
#define EACH_STORED(pass, row, j, z, ...)                                     \
    do {                                                                      \
        const regression *r_ = (pass)->problem;                               \
        const int64_t *j##_range = r_->row_starts + (row) * (pass)->every;    \
        for (isize j##_at = j##_range[0]; j##_at < j##_range[1]; j##_at++) {  \
            const isize j = r_->positions[j##_at];                            \
            const real z = ((const real *)r_->values)[j##_at] * r_->scale[j]; \
            __VA_ARGS__;                                                      \
        }                                                                     \
        if (r_->features > r_->columns) {                                     \
            const isize j = r_->columns;                                      \
            const real z = r_->scale[j];                                      \
            __VA_ARGS__;                                                      \
        }                                                                     \
    } while (0)

/* This also reads the rows, into `raw` or z. */
static void find_logits(row_block *b, const real *coefficients) {
    const regression *r = b->pass->problem;
    const isize block = b->pass->block;
    if (r->stay_sparse) {
        for (isize k = 0; k < r->logits; k++, coefficients += r->features) {
            for (isize i = 0; i < b->count; i++) {
                real sum = 0;
                EACH_STORED(b->pass, b->rows.begin + i, j, z, sum += z * coefficients[j]);
                b->logits[k * block + i] = sum;
            }
        }
        return;
    }
    if (stays_raw(r)) {
        b->raw = read_rows(b->pass, b->rows, b->z);
        dot_features(b->raw, coefficients, b->logits);
        return;
    }
    load_features(b->pass, b->rows, b->z, b->spare, b->task->scratch);
    real *by_row = r->logits == 1 ? b->logits : b->chances;
    const product p =
        plain_product(b->count, r->features, r->logits, (matrix){b->z, b->pass->stride, 1},
                      (matrix){coefficients, 1, r->features}, by_row);
    multiply(&p, 0, 1, b->task->scratch);
    if (r->logits > 1)
        store_transposed(by_row, b->count, r->logits, r->logits, b->logits, block, false);
}

/* Fills in the chances and the weighted residuals, and returns the loss. The likeliest class's own
 * term, 1, stays out of the sum, so that nothing is lost where a chance is nearly 1. Short loops
 * let the CPU work on several vectors at once. */
INLINE real score_rows(const row_block *b, const isize logits) {
    const isize block = b->pass->block, end = logits * block, count = b->count;
    real *const chances = b->chances, *const values = b->logits, *const sums = b->curvature;
    const real *const weights = b->weights, *const labels = b->labels;
    vec loss = {0};
    EACH_VECTOR(i, n, 0, count, {
        vec top = {0}, own = {0}, k = {0}, others = {0};
        for (isize at = i; at < end; at += block) {
            const vec logit = load_some(values + at, n);
            top = larger(top, logit), own += keep(load_some(labels + i, n) == (k += 1), logit);
        }
        ivec taken = top == 0;
        for (isize at = i; at < end; at += block) {
            /* The likeliest class's turn goes to class 0. */
            const vec logit = load_some(values + at, n);
            const ivec likeliest = (logit == top) & ~taken;
            const vec term = exp_nonpositive(drop(likeliest, logit) - top);
            others += term, taken |= likeliest;
            store(chances + at, choose(likeliest, splat(1), term));
        }
        store(sums + i, others);
        loss = mul_add(load_some(weights + i, n), top - own, loss);
    });
    if (b->pass->problem->row_weights) {
        EACH_VECTOR(
            i, n, 0, count,
            loss = mul_add(load_some(weights + i, n), log1p_nonnegative(load(sums + i)), loss));
    } else {
        /* One logarithm, of a product; (1 + a)(1 + b) - 1 keeps the digits of small terms. A lane's
         * 64 factors at most, each under the limit of 1,000 classes, cannot overflow. */
        vec excess = {0};
        EACH_VECTOR(i, n, 0, count, {
            const vec others = load_some(sums + i, n);
            excess = mul_add(excess, 1 + others, others);
        });
        loss = mul_add(splat(weights[0]), log1p_nonnegative(excess), loss);
    }
    EACH_VECTOR(i, n, 0, count, {
        const vec others = load(sums + i), share = 1 / (1 + others);
        vec k = {0};
        for (isize at = i; at < end; at += block) {
            const vec term = load(chances + at), chance = term * share,
                      rest = (others + (1 - term)) * share;
            store(chances + at, chance), store(values + at, rest);
            store(b->residuals + at,
                  load_some(weights + i, n) *
                      choose(load_some(labels + i, n) == (k += 1), -rest, chance));
        }
    });
    return lane_sum(loss)[0];
}

static void add_gradient(const row_block *b, real *gradient) {
    const regression *r = b->pass->problem;
    const isize block = b->pass->block;
    if (r->stay_sparse) {
        for (isize k = 0; k < r->logits; k++, gradient += r->features) {
            for (isize i = 0; i < b->count; i++) {
                const real residual = b->residuals[k * block + i];
                EACH_STORED(b->pass, b->rows.begin + i, j, z, gradient[j] += z * residual);
            }
        }
        return;
    }
    if (stays_raw(r)) {
        add_features(b->raw, b->residuals, gradient);
        return;
    }
    product p = plain_product(r->logits, b->count, r->features, (matrix){b->residuals, block, 1},
                              (matrix){b->z, b->pass->stride, 1}, gradient);
    p.then.accumulate = p.in_cache = true;
    multiply(&p, 0, 1, b->task->scratch);
}

/* With the curvature's root in z, it is both factors. A rough square is floats, as z is. */
static void add_raw_square(const row_block *b, real *square) {
    const isize features = b->pass->problem->features, stride = b->pass->stride;
    EACH_VECTOR(i, n, 0, b->count,
                store(b->curvature + i, square_root(load_some(b->curvature + i, n))));
    if (!b->pass->rough_gram) {
        store_features(b->raw, b->curvature, b->z, stride, false);
        add_upper_product(b->task, b->z, b->z, b->count, features, stride, square, features);
        return;
    }
    store_features(b->raw, b->curvature, b->z, stride, true);
    const step_options shape = {.inputs = features, .x_row = 2 * stride, .outputs = 2 * features};
    task gram = *b->task;
    gram.options = &shape, gram.rows = b->count;
    gram.arrays.x = gram.arrays.other = b->z, gram.arrays.y = square;
    b->pass->rough_gram(&gram);
}

/* Turns this part's rows of a rough square into doubles. */
static void widen_square(const task *t, real *square, isize side) {
    const range own = triangle_part(t, side);
    for (isize i = own.begin; i < own.end; i++) {
        real *row = square + i * side;
        const rough_real *copy = memcpy(t->scratch, row, side * sizeof(float));
        for (isize j = i; j < side; j++) row[j] = copy[j];
        memset(row, 0, i * sizeof(real));
    }
}

/* square += zᵀ·curvature·z, on and above its diagonal. */
static void add_square(const row_block *b, real *square, isize step) {
    const isize features = b->pass->problem->features, stride = b->pass->stride;
    if (b->pass->problem->stay_sparse) {
        const range own = triangle_part(b->task, features);
        for (isize i = 0; i < b->count; i++) {
            EACH_STORED(
                b->pass, b->rows.begin + i, j, z, if (own.begin <= j && j < own.end) {
                    const real factor = b->curvature[i] * z;
                    EACH_STORED(b->pass, b->rows.begin + i, l, other,
                                square[j * step + l] += factor * other);
                });
        }
        return;
    }
    if (stays_raw(b->pass->problem)) {
        add_raw_square(b, square);
        return;
    }
    for (isize i = 0; i < b->count; i++) {
        const vec factor = splat(b->curvature[i]);
        EACH_VECTOR(j, n, i * stride, i * stride + features,
                    store(b->spare + j, load_some(b->z + j, n) * factor));
    }
    add_upper_product(b->task, b->z, b->spare, b->count, features, stride, square, step);
}

static void add_hessian(const row_block *b, real *hessian) {
    const isize logits = b->pass->problem->logits, features = b->pass->problem->features;
    const isize block = b->pass->block, side = logits * features;
    for (isize k = 0; k < logits; k++) {
        for (isize l = k; l < logits; l++) {
            EACH_VECTOR(i, n, 0, b->count, {
                const vec second =
                    k == l ? load(b->logits + k * block + i) : -load(b->chances + l * block + i);
                store(b->curvature + i,
                      load_some(b->weights + i, n) * load(b->chances + k * block + i) * second);
            });
            add_square(b, hessian + (k * side + l) * features, side);
        }
    }
}

/* dweight = the loss, its gradient and the optional Hessian, at the coefficients `weight`. Of each
 * pair of logits' square in the Hessian, it gets the upper triangle. x is a regression_pass, and y
 * its work space. Shares split the rows, and parts the Hessian. */
static void logistic_likelihood(const task *t) {
    const regression_pass *pass = t->arrays.x;
    const regression *r = pass->problem;
    const isize block = pass->block, side = r->logits * r->features;
    real *loss = t->arrays.dweight, *gradient = loss + 1, *hessian = gradient + side;
    if (t->part && !pass->hessian) return;
    if (!t->part) memset(loss, 0, (1 + side) * sizeof(real));
    for (isize k = 0; pass->hessian && k < r->logits; k++) {
        const range own = triangle_part(t, r->features);
        memset(hessian + (k * r->features + own.begin) * side, 0,
               (own.end - own.begin) * side * sizeof(real));
    }

    real *sums = stays_raw(r) ? memset(t->arrays.y, 0, pass->stride * sizeof(real)) : gradient;
    row_block b = {.task = t, .pass = pass, .logits = (real *)t->arrays.y + pass->stride};
    b.chances = b.logits + r->logits * block, b.residuals = b.chances + r->logits * block;
    b.weights = b.residuals + r->logits * block, b.labels = b.weights + block;
    b.curvature = b.labels + block, b.z = b.curvature + block, b.spare = b.z + block * pass->stride;
    const range own = split(t->rows, t->share, t->shares);
    for (isize first = own.begin; first < own.end; first += block) {
        b.count = min(block, own.end - first), b.rows = (range){first, first + b.count};
        load_row_weights(pass, b.rows, b.weights);
        for (isize i = 0; i < b.count; i++) b.labels[i] = r->labels[(first + i) * pass->every];
        find_logits(&b, t->arrays.weight);
        const real block_loss = r->logits == 1 ? score_rows(&b, 1) : score_rows(&b, r->logits);
        if (!t->part) *loss += block_loss, add_gradient(&b, sums);
        if (pass->hessian) add_hessian(&b, hessian);
    }
    if (pass->rough_gram) widen_square(t, hessian, side);
    if (!t->part && sums != gradient) memcpy(gradient, sums, side * sizeof(real));
}

/* Adds the prior's terms to the likelihood's, in dweight, and fills in the Hessian's upper
 * triangle. */
static void logistic_prior(const task *t) {
    const regression_pass *pass = t->arrays.x;
    const regression *r = pass->problem;
    const isize features = r->features, side = r->logits * features;
    const real *at = t->arrays.weight, *precision = r->precision;
    real *loss = t->arrays.dweight, *gradient = loss + 1, *hessian = gradient + side, energy = 0;
    for (isize k = 0; k < side; k += features) {
        for (isize l = 0; l < side; l += features) {
            for (isize i = 0; i < features; i++) {
                real *line = hessian + (k + i) * side + l, pull = 0;
                for (isize j = 0; pass->hessian && k < l && j < i; j++)
                    line[j] = hessian[(k + j) * side + l + i];
                for (isize j = r->band > 1 ? 0 : i, n = 0; n < r->band; j++, n++, precision++) {
                    pull += *precision * (at[l + j] - r->prior_mean[l + j]);
                    if (pass->hessian && j >= i) line[j] += *precision;
                }
                gradient[k + i] += pull, energy += pull * (at[k + i] - r->prior_mean[k + i]);
            }
        }
    }
    *loss += energy / 2;
}
