/* The one translation unit of the kernels. The build compiles it for each instruction set and
 * float type, and names the resulting table TABLE. */
#include "activation.c"
#include "convolution.c"
#include "dense.c"
#include "depthwise.c"
#include "loss.c"
#include "max_pool.c"
#include "pooled_convolution.c"
#include "rows.c"
#include "sums.c"

#define KERNEL(name) {#name, name}

static const named_kernel kernels[] = {
    KERNEL(add_to_total),
    KERNEL(bias_gradient),
    KERNEL(convolve),
    KERNEL(convolve_and_pool),
    KERNEL(convolve_input_gradient),
    KERNEL(convolve_weight_gradient),
    KERNEL(cross_entropy),
    KERNEL(deliver),
    KERNEL(dense_weight_gradient),
    KERNEL(depthwise),
    KERNEL(depthwise_input_gradient),
    KERNEL(depthwise_weight_gradient),
    KERNEL(gather),
    KERNEL(hardmax),
    KERNEL(log_softmax),
    KERNEL(log_softmax_gradient),
    KERNEL(matmul),
    KERNEL(max_pool),
    KERNEL(max_pool_gradient),
    KERNEL(pack_weights),
    KERNEL(pad),
    KERNEL(pooled_weight_gradient),
    KERNEL(relu),
    KERNEL(relu_gradient),
    KERNEL(softmax),
    KERNEL(sum_slabs),
    KERNEL(transpose_weights),
    KERNEL(update),
    {NULL, NULL},
};

const kernel_table TABLE = {LANES, PICKS_QUICKLY, kernels};
