/* Batch normalisation of x (rows, positions, inputs), as y = (x - centre)·factor + shift.
 *
 * `moment` holds doubles: a mean and a variance for each channel, then the count or the mass behind
 * them. `scale` holds the vectors of `coefficients`, and dweight the gradients of the weight and
 * then of the bias. */
#include "channels.h"
#include "vector_math.h"

enum coefficients { CENTRE, FACTOR, SHIFT, INVERSE_DEVIATION, CENTRE_ERROR };

/* Makes a batch's moments those of it and `count` more values. */
static void merge_channel(double *moments, isize channels, isize c, double count, double mean,
                          double variance) {
    const double share = count / (moments[2 * channels] + count), gap = mean - moments[c];
    moments[c] += share * gap;
    moments[channels + c] +=
        share * (variance - moments[channels + c]) + share * gap * ((1 - share) * gap);
}

typedef struct {
    const real *x, *dy, *centre, *factor, *shift;
    bool rectify;
    real room[3][CHANNEL_SPAN];
} normalised_line;

INLINE void deviations(const void *context, isize at, isize j, isize count, vec terms[2]) {
    const normalised_line *l = context;
    terms[0] = load_some(l->x + at, count) - load_some(l->centre + j, count);
    terms[1] = terms[0] * terms[0];
}

static __attribute__((cold)) void moments_in_doubles(const real *x, range pixels, isize step,
                                                     double *mean, double *variance) {
    double sum = 0, squares = 0;
    for (isize i = pixels.begin; i < pixels.end; i++) sum += x[i * step];
    *mean = sum / (pixels.end - pixels.begin);
    for (isize i = pixels.begin; i < pixels.end; i++)
        squares += (x[i * step] - *mean) * (x[i * step] - *mean);
    *variance = squares / (pixels.end - pixels.begin);
}

/* dweight = x's moments. Shares split the pixels; parts must not split. */
static void batch_moments(const task *t) {
    enum { RUN = 4096 };
    const isize channels = t->options->inputs;
    const range pixels = split(t->rows * t->options->positions, t->share, t->shares);
    double *moments = t->arrays.dweight;
    if (t->part) return;
    if (!t->accumulate) memset(moments, 0, (2 * channels + 1) * sizeof(double));
    normalised_line *l = t->scratch;
    channel_totals *totals = (channel_totals *)(l + 1);
    l->x = t->arrays.x;
    for (isize first = pixels.begin; first < pixels.end; first += RUN) {
        const range run = {first, min(first + RUN, pixels.end)};
        const double count = run.end - first;
        /* Deviations from one of the values keep their digits, whatever the offset. */
        const real *origin = l->x + (first + run.end) / 2 * channels;
        EACH_SPAN (f, run, channels, ((range){0, channels})) {
            l->centre = along_line(&f, origin, l->room[0]);
            sum_channels(2, deviations, l, &f, *totals);
            for (isize j = 0; j < f.channels; j++) {
                double mean = (*totals)[0][j] / count,
                       variance = (*totals)[1][j] / count - mean * mean;
                if (mean * mean <= 16 * variance && variance < INFINITY) {
                    mean += origin[f.first + j];
                } else { /* the origin was an outlier, or the squares overflowed */
                    moments_in_doubles(l->x + f.first + j, run, channels, &mean, &variance);
                }
                merge_channel(moments, channels, f.first + j, count, mean, variance);
            }
        }
        moments[2 * channels] += count;
    }
}

/* y = the moments of `slabs` slabs of x together. They are `inputs` floats apart, and as large as
 * `outputs` floats. */
static void merge_moments(const task *t) {
    const isize channels = t->options->outputs * REAL_BYTES / 16;
    double *moments = t->arrays.y;
    if (t->part) return;
    memset(moments, 0, (2 * channels + 1) * sizeof(double));
    for (isize slab = 0; slab < t->options->slabs; slab++) {
        const double *part =
            (const double *)((const real *)t->arrays.x + slab * t->options->inputs);
        if (!part[2 * channels]) continue;
        for (isize c = 0; c < channels; c++)
            merge_channel(moments, channels, c, part[2 * channels], part[c], part[channels + c]);
        moments[2 * channels] += part[2 * channels];
    }
}

/* y = the coefficients for `moment`, weight and bias. The optional running moments in `mean` move
 * towards them: an exponential average, divided by its mass so that it forgets its start at once.
 */
static void batch_norm_coefficients(const task *t) {
    const step_options *o = t->options;
    const isize channels = o->inputs;
    const double *moments = t->arrays.moment, count = moments[2 * channels];
    const real *weight = t->arrays.weight, *bias = t->arrays.bias;
    real *y = t->arrays.y;
    double *running = t->arrays.mean;
    if (t->part) return;
    for (isize c = 0; c < channels; c++) {
        const double inverse = 1 / sqrt(moments[channels + c] + o->epsilon);
        const double error = moments[c] - (real)moments[c];
        y[CENTRE * channels + c] = moments[c];
        y[FACTOR * channels + c] = weight[c] * inverse;
        y[SHIFT * channels + c] = bias[c] - error * weight[c] * inverse;
        y[INVERSE_DEVIATION * channels + c] = inverse;
        y[CENTRE_ERROR * channels + c] = error;
    }
    if (!running || count < 2) return;
    running[2 * channels] += o->momentum * (1 - running[2 * channels]);
    const double share = o->momentum / running[2 * channels];
    for (isize c = 0; c < channels; c++) {
        running[c] += share * (moments[c] - running[c]);
        running[channels + c] +=
            share * (moments[channels + c] * count / (count - 1) - running[channels + c]);
    }
}

/* y = a product's weights x (positions, inputs), and then its bias, made from the optional `other`,
 * such that it gives what normalising by `moment` would. */
static void fold_batch_norm(const task *t) {
    const isize channels = t->options->inputs, lines = t->options->positions;
    const double *moments = t->arrays.moment;
    const real *x = t->arrays.x, *old_bias = t->arrays.other;
    const real *weight = t->arrays.weight, *bias = t->arrays.bias;
    real *y = t->arrays.y;
    double *factors = t->scratch;
    const range own = part_of(t, channels, LANES);
    for (isize left = own.begin; left < own.end; left += CHANNEL_SPAN) {
        const isize right = min(left + CHANNEL_SPAN, own.end);
        for (isize c = left; c < right; c++) {
            const double offset = (old_bias ? old_bias[c] : 0) - moments[c];
            factors[c - left] = weight[c] / sqrt(moments[channels + c] + t->options->epsilon);
            y[lines * channels + c] = offset * factors[c - left] + bias[c];
        }
        for (isize at = 0; at < lines * channels; at += channels) {
            for (isize c = left; c < right; c++) y[at + c] = x[at + c] * factors[c - left];
        }
    }
}

INLINE normalised_line *line_for(const task *t, const folded *f) {
    const real *coefficients = t->arrays.scale;
    const isize channels = t->options->inputs;
    normalised_line *l = t->scratch;
    l->x = t->arrays.x, l->dy = t->arrays.dy, l->rectify = t->options->rectify;
    l->centre = along_line(f, coefficients + CENTRE * channels, l->room[0]);
    l->factor = along_line(f, coefficients + FACTOR * channels, l->room[1]);
    l->shift = along_line(f, coefficients + SHIFT * channels, l->room[2]);
    return l;
}

INLINE vec normalised(const normalised_line *l, isize at, isize j, isize count, vec *centred) {
    *centred = load_some(l->x + at, count) - load_some(l->centre + j, count);
    return mul_add(*centred, load_some(l->factor + j, count), load_some(l->shift + j, count));
}

/* dy before the ReLU, if there is one. Working out its sign again is cheaper than keeping y. */
INLINE vec incoming(const normalised_line *l, isize at, isize j, isize count, vec *centred) {
    const vec y = normalised(l, at, j, count, centred), dy = load_some(l->dy + at, count);
    return l->rectify ? gated(dy, y) : dy;
}

/* y, then the optional ReLU. */
static void batch_norm(const task *t) {
    const range pixels = part_of(t, t->rows * t->options->positions, 1),
                all = {0, t->options->inputs};
    real *y = t->arrays.y;
    EACH_SPAN (f, pixels, all.end, all) {
        const normalised_line *l = line_for(t, &f);
        EACH_FOLDED(f, at, j, count, {
            vec centred, value = normalised(l, at, j, count, &centred);
            store_some(y + at, l->rectify ? rectified(value) : value, count);
        });
    }
}

INLINE void gradient_terms(const void *context, isize at, isize j, isize count, vec terms[2]) {
    terms[1] = incoming(context, at, j, count, &terms[0]);
    terms[0] *= terms[1];
}

/* Shares split the pixels, and parts the channels. */
static void batch_norm_weight_gradient(const task *t) {
    const isize channels = t->options->inputs;
    const range pixels = split(t->rows * t->options->positions, t->share, t->shares);
    const range own = part_of(t, channels, CHANNEL_UNIT);
    const real *coefficients = t->arrays.scale;
    EACH_SPAN (f, pixels, channels, own) {
        normalised_line *l = line_for(t, &f);
        channel_totals *totals = (channel_totals *)(l + 1);
        sum_channels(2, gradient_terms, l, &f, *totals);
        for (isize j = 0; j < f.channels; j++) {
            (*totals)[0][j] -=
                coefficients[CENTRE_ERROR * channels + f.first + j] * (*totals)[1][j];
            (*totals)[0][j] *= coefficients[INVERSE_DEVIATION * channels + f.first + j];
        }
        store_totals(&f, (*totals)[0], t->arrays.dweight, t->accumulate);
        store_totals(&f, (*totals)[1], (real *)t->arrays.dweight + channels, t->accumulate);
    }
}

/* y = a slope and an offset for each channel: what dx gets through the batch's own moments. x is
 * the whole batch's dweight. */
static void batch_norm_corrections(const task *t) {
    const isize channels = t->options->inputs;
    const double count = (double)t->batch_rows * t->options->positions;
    const real *coefficients = t->arrays.scale, *dweight = t->arrays.x;
    real *y = t->arrays.y;
    const range own = part_of(t, channels, CHANNEL_UNIT);
    for (isize c = own.begin; c < own.end; c++) {
        const double pull = -coefficients[FACTOR * channels + c] / count;
        const double slope = pull * dweight[c] * coefficients[INVERSE_DEVIATION * channels + c];
        y[c] = slope;
        y[channels + c] =
            pull * dweight[channels + c] - slope * coefficients[CENTRE_ERROR * channels + c];
    }
}

/* dx, with the corrections in `other` if the moments were the batch's own. */
static void batch_norm_input_gradient(const task *t) {
    const range pixels = part_of(t, t->rows * t->options->positions, 1),
                all = {0, t->options->inputs};
    const real *corrections = t->arrays.other;
    real *dx = t->arrays.dx;
    EACH_SPAN (f, pixels, all.end, all) {
        normalised_line *l = line_for(t, &f);
        real *room = (real *)(l + 1);
        const real *slope = corrections ? along_line(&f, corrections, room) : NULL;
        const real *offset =
            corrections ? along_line(&f, corrections + all.end, room + CHANNEL_SPAN) : NULL;
        EACH_FOLDED(f, at, j, count, {
            vec centred,
                sum = incoming(l, at, j, count, &centred) * load_some(l->factor + j, count);
            if (slope)
                sum += mul_add(centred, load_some(slope + j, count), load_some(offset + j, count));
            store_some(dx + at, sum, count);
        });
    }
}
