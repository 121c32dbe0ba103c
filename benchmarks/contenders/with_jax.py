"""JAX, with its state donated: the whole epoch under `jit` and `lax.scan`.

Inside a scan its CPU convolutions are many times slower, so those networks get a `jit` per step.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

import fastnn as nn

from ..timing import Job
from ..workloads import Workload


def forward(workload: Workload, parameters: dict, x: jax.Array) -> jax.Array:
    for number, layer in enumerate(workload.layers):
        weight, bias = (parameters.get(f"{number}.{name}") for name in ("weight", "bias"))
        match layer:
            case nn.Conv2d():
                padding = "SAME" if layer.padding == "same" else "VALID"
                layout = ("NHWC", "HWIO", "NHWC")
                x = lax.conv_general_dilated(x, weight, (1, 1), padding, dimension_numbers=layout)
                x = x + bias if layer.bias else x
            case nn.BatchNorm():
                x = (x - x.mean((0, 1, 2))) * lax.rsqrt(
                    x.var((0, 1, 2)) + layer.epsilon
                ) * weight + bias
            case nn.Sigmoid():
                x = jax.nn.sigmoid(x)
            case nn.Dense():
                x = x.reshape(len(x), -1) @ weight + bias
            case nn.ReLU():
                x = jax.nn.relu(x)
            case nn.MaxPool2d():
                window = (1, layer.kernel_size, layer.kernel_size, 1)
                x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
            case _:
                raise NotImplementedError(layer)
    return x


def train(workload: Workload) -> Job:
    settings, each = workload.optimizer, jax.tree.map

    def loss(parameters, x, y):
        outputs = forward(workload, parameters, x)
        if workload.loss == "mse":
            return jnp.square(outputs - y).mean()
        return -jnp.take_along_axis(jax.nn.log_softmax(outputs), y[:, None], 1).mean()

    def step(state, batch):
        parameters, mean, square, count = state
        value, gradient = jax.value_and_grad(loss)(parameters, *batch)
        if isinstance(settings, nn.SGD):
            direction = mean = each(lambda m, g: settings.momentum * m + g, mean, gradient)
        else:
            beta1, beta2 = settings.beta1, settings.beta2
            mean = each(lambda m, g: beta1 * m + (1 - beta1) * g, mean, gradient)
            square = each(lambda s, g: beta2 * s + (1 - beta2) * g * g, square, gradient)
            scale = jnp.sqrt(1 - beta2**count) / (1 - beta1**count)
            direction = each(
                lambda m, s: scale * m / (jnp.sqrt(s) + settings.epsilon), mean, square
            )
        parameters = each(lambda p, d: p - settings.learning_rate * d, parameters, direction)
        return (parameters, mean, square, count + 1), value

    start = each(jnp.asarray, workload.network().parameters)
    state = (start, each(jnp.zeros_like, start), each(jnp.zeros_like, start), jnp.float32(1))
    batches = tuple(
        jnp.asarray(array.reshape(workload.steps, workload.batch_size, *array.shape[1:]))
        for array in workload.training_data()
    )

    if len(workload.input_shape) > 1:
        run, calls = jax.jit(step, donate_argnums=0), list(zip(*batches, strict=True))
    else:
        run, calls = jax.jit(functools.partial(lax.scan, step), donate_argnums=0), [batches]

    def job() -> None:
        nonlocal state
        for call in calls:
            state, _ = run(state, call)
        jax.block_until_ready(state)

    return job
