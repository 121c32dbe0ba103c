/* Functions of each value alone, over rows of `inputs` values. Results may overwrite inputs. */
#include "vector_math.h"

INLINE range own_values(const task *t) { return part_of(t, t->rows * t->options->inputs, 4 * LANES); }

INLINE void map_forward(const task *t, vec function(vec)) {
    const real *x = t->arrays.x;
    real *y = t->arrays.y;
    const range own = own_values(t);
    EACH_VECTOR(i, n, own.begin, own.end, store_some(y + i, function(load_some(x + i, n)), n));
}

INLINE void map_backward(const task *t, vec gradient(vec dy, vec x)) {
    const real *x = t->arrays.x, *dy = t->arrays.dy;
    real *dx = t->arrays.dx;
    const range own = own_values(t);
    EACH_VECTOR(i, n, own.begin, own.end,
                store_some(dx + i, gradient(load_some(dy + i, n), load_some(x + i, n)), n));
}

static void relu(const task *t) { map_forward(t, rectified); }
static void relu_gradient(const task *t) { map_backward(t, gated); }
