/* Logistic and softmax regression, as logistic.pyx describes it to the kernels. All in doubles.
 *
 * Class 0 has the logit 0, and each other class a row of `features` coefficients. The features of
 * a row of x are (x - center)·scale, times the optional rotation. An intercept is a last feature,
 * which is its scale. `center` and `scale` are padded with zeros to a multiple of 8. */
#pragma once

#include "kernel.h"

typedef struct {
    isize columns, features, logits;
    const void *values;
    source_type source;
    isize row_step, column_step; /* in elements */
    const int64_t *row_starts;   /* with `positions`, these make x compressed sparse rows */
    const int32_t *positions;
    bool stay_sparse; /* then there is no centre and no rotation */
    const int32_t *labels;
    const double *row_weights; /* optional */
    const double *center, *scale, *rotation;
    /* The prior's precision is (logits, logits, features, band). A band of 1 is the diagonal. */
    const double *prior_mean, *precision;
    isize band;
} regression;

/* Whether the rows have so few uses that their features are worked out again for each. */
static inline bool stays_raw(const regression *r) {
    return r->logits == 1 && !r->rotation && !r->stay_sparse;
}

/* One pass over x. */
typedef struct {
    const regression *problem;
    isize every; /* one row stands for so many */
    bool hessian;
    isize block, stride; /* rows taken at a time, and the doubles between them in the work space */
    kernel rough_gram;   /* add_gram for floats, if they will do for the Hessian and x stays_raw */
} regression_pass;

/* Doubles of work space that a thread needs. */
static inline isize regression_space(const regression_pass *pass) {
    const regression *r = pass->problem;
    const isize copies = r->stay_sparse ? 0 : stays_raw(r) ? 1 : 2;
    return 3 * pass->stride + pass->block * (copies * pass->stride + 3 * r->logits + 3);
}
