/* Long sums, taken in blocks so that they do not drift. */
#include "vector.h"

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

/* How many lines of few channels to treat as one, so that they fill whole vectors. */
INLINE isize lines_per_fold(isize channels) {
    return channels >= 8 * LANES ? 1 : LANES / min(LANES, channels & -channels);
}

/* x[at], or 0 where the optional index of a max-pool says that no gradient passes. */
INLINE vec passed(const real *x, const real *index, isize at, isize count) {
    const vec value = load_some(x + at, count);
    return index ? drop((ivec)load_some(index + at, count) < 0, value) : value;
}

/* totals[j] += x[first + i·step + j] over `lines` lines i, for j < width. */
static void add_columns(const real *x, const real *index, isize first, isize lines, isize step,
                        isize width, double *totals) {
    enum { BAND = 32 };
    for (isize top = 0; top < lines; top += BAND) {
        const isize band = min(BAND, lines - top);
        EACH_VECTOR(j, count, 0, width, {
            isize at = first + top * step + j;
            vec even = {0}, odd = {0};
            for (isize i = 1; i < band; i += 2, at += 2 * step) {
                even += passed(x, index, at, count), odd += passed(x, index, at + step, count);
            }
            if (band % 2) even += passed(x, index, at, count);
            *(wide_vec *)(totals + j) += __builtin_convertvector(even + odd, wide_vec);
        });
    }
}

/* dweight (outputs) = dy (rows, positions, outputs) summed over rows and positions, which shares
 * split. Parts split the outputs, if there are many. */
static void bias_gradient(const task *t) {
    enum { SPAN = 2048 };
    const isize channels = t->options->outputs, fold = lines_per_fold(channels);
    const range lines = split(t->rows * t->options->positions, t->share, t->shares);
    const isize folds = (lines.end - lines.begin) / fold, rest = (lines.end - lines.begin) % fold;
    const range own = part_of(t, channels, 8 * LANES);
    real *dbias = t->arrays.dweight;
    double *totals = t->scratch;
    for (isize first = own.begin; first < own.end; first += SPAN) {
        const isize width = min(SPAN, own.end - first), step = fold * channels;
        const real *dy = t->arrays.dy, *index = t->arrays.index;
        const isize start = lines.begin * channels + first;
        memset(totals, 0, (fold * width + LANES) * sizeof(double));
        add_columns(dy, index, start, folds, step, fold * width, totals);
        add_columns(dy, index, start + folds * step, 1, step, rest * width, totals);
        for (isize i = 1; i < fold; i++) {
            for (isize j = 0; j < width; j++) totals[j] += totals[i * width + j];
        }
        for (isize j = 0; j < width; j++) {
            dbias[first + j] = totals[j] + (t->accumulate ? dbias[first + j] : 0);
        }
    }
}

/* y (outputs) = the sum of `slabs` slabs of x, which lie `inputs` apart. */
static void sum_slabs(const task *t) {
    enum { BAND = 16 };
    const isize slabs = t->options->slabs, step = t->options->inputs;
    const range own = part_of(t, t->options->outputs, 4 * LANES);
    const real *x = t->arrays.x;
    real *y = t->arrays.y;
    for (isize top = 0; top < slabs; top += BAND) {
        EACH_VECTOR(i, count, own.begin, own.end, {
            vec sum = {0};
            for (isize slab = top; slab < min(top + BAND, slabs); slab++) {
                sum += load_some(x + slab * step + i, count);
            }
            store_some(y + i, top ? sum + load_some(y + i, count) : sum, count);
        });
    }
}

/* y (outputs), in doubles, += x: a total that runs over many batches. */
static void add_to_total(const task *t) {
    const range own = part_of(t, t->options->outputs, 4 * LANES);
    const real *x = t->arrays.x;
    double *y = t->arrays.y;
    for (isize i = own.begin; i < own.end; i++) y[i] += x[i];
}
