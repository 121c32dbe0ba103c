/* The one translation unit of the kernels. The build compiles it for each instruction set and
 * float type, and names the resulting table TABLE. */
#include "activation.c"
#include "average_pool.c"
#include "batch_norm.c"
#include "concatenate.c"
#include "convolution.c"
#include "dense.c"
#include "depthwise.c"
#include "few_rows.c"
#include "gram.h"
#include "loss.c"
#include "max_pool.c"
#include "noise.c"
#include "patches.c"
#include "pooled_convolution.c"
#include "rows.c"
#include "sums.c"
#if PICKS_QUICKLY
#include "pooled_gradient.c"
#endif
#if REAL_BYTES == 4
#include "winograd.c"
#else
#include "logistic.c"
#endif

#define KERNEL(name) {#name, name}

static const named_kernel kernels[] = {
    KERNEL(add),
    KERNEL(add_gram),
    KERNEL(add_to_gradient),
    KERNEL(add_to_total),
    KERNEL(augment),
    KERNEL(batch_moments),
    KERNEL(batch_norm),
    KERNEL(batch_norm_coefficients),
    KERNEL(batch_norm_corrections),
    KERNEL(batch_norm_input_gradient),
    KERNEL(batch_norm_weight_gradient),
    KERNEL(bias_gradient),
    KERNEL(binary_cross_entropy),
    KERNEL(concatenate),
    KERNEL(convolve),
    KERNEL(convolve_and_pool),
    KERNEL(convolve_input_gradient),
    KERNEL(convolve_weight_gradient),
    KERNEL(cross_entropy),
    KERNEL(deliver),
    KERNEL(dense_backward),
    KERNEL(dense_weight_gradient),
    KERNEL(depthwise),
    KERNEL(depthwise_input_gradient),
    KERNEL(depthwise_weight_gradient),
    KERNEL(dropout),
    KERNEL(fold_batch_norm),
    KERNEL(gather),
    KERNEL(gaussian_noise),
    KERNEL(gelu),
    KERNEL(gelu_gradient),
    KERNEL(hardmax),
    KERNEL(huber),
    KERNEL(leaky_relu),
    KERNEL(leaky_relu_gradient),
    KERNEL(log_softmax),
    KERNEL(log_softmax_gradient),
    KERNEL(mae),
    KERNEL(matmul),
    KERNEL(max_pool),
    KERNEL(max_pool_gradient),
    KERNEL(merge_moments),
    KERNEL(mse),
    KERNEL(pack_weights),
    KERNEL(pad),
    KERNEL(relu),
    KERNEL(relu_gradient),
    KERNEL(select_channels),
    KERNEL(sigmoid),
    KERNEL(sigmoid_gradient),
    KERNEL(softmax),
    KERNEL(softmax_gradient),
    KERNEL(sparsity_penalty),
    KERNEL(spread_windows),
    KERNEL(sum_patches),
    KERNEL(sum_products),
    KERNEL(sum_slabs),
    KERNEL(sum_squares),
    KERNEL(sum_windows),
    KERNEL(tanh_unit),
    KERNEL(tanh_unit_gradient),
    KERNEL(transpose_weights),
    KERNEL(update),
    KERNEL(watch_rows),
#if PICKS_QUICKLY
    KERNEL(pooled_weight_gradient),
#endif
#if REAL_BYTES == 4
    KERNEL(winograd),
    KERNEL(winograd_and_pool),
    KERNEL(winograd_input_gradient),
    KERNEL(winograd_weight_gradient),
    KERNEL(winograd_weights),
#else
    KERNEL(cholesky_band),
    KERNEL(column_moments),
    KERNEL(logistic_likelihood),
    KERNEL(logistic_prior),
#endif
    {NULL, NULL},
};

const kernel_table TABLE = {LANES, PICKS_QUICKLY, kernels};
