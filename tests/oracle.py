"""A network composed from `fastnn.reference`, one layer after another, with nothing fused."""

import numpy as np

import fastnn as nn
from fastnn import reference


class Oracle:
    def __init__(self, net, dtype=np.float64):
        self.layers, self.dtype = net.layers, dtype
        self.parameters = {name: value.astype(dtype) for name, value in net.parameters.items()}
        self.statistics = {name: value.astype(dtype) for name, value in net.statistics.items()}
        self.moments, self.steps = {}, 0

    def forward(self, x, count=None):
        """The outputs, and the function from their gradient to the parameters'."""
        x, pullbacks, gradients = np.asarray(x, self.dtype), [], {}
        for number, layer in enumerate(self.layers[:count]):
            x, pullback = self.apply(layer, str(number), x, gradients)
            pullbacks.append(pullback)

        def backward(grad):
            for pullback in reversed(pullbacks):
                grad = pullback(grad)
            return {name: gradients[name] for name in self.parameters}

        return x, backward

    def apply(self, layer, name, x, gradients):
        weight, bias = (self.parameters.get(f"{name}.{key}") for key in ("weight", "bias"))

        def keep(dx, dweight, dbias):
            gradients[f"{name}.weight"], gradients[f"{name}.bias"] = dweight, dbias
            return dx.reshape(x.shape)

        def options(*keys):
            return {key: getattr(layer, key) for key in keys}

        flat = x.reshape(len(x), -1)
        match layer:
            case nn.Dense():
                y = reference.dense(flat, weight, bias)
                return y, lambda g: keep(*reference.dense_backward(g, flat, weight))
            case nn.Conv2d():
                how = options("stride", "padding", "dilation", "groups")
                y = reference.conv2d(x, weight, bias, **how)
                return y, lambda g: keep(*reference.conv2d_backward(g, x, weight, **how))
            case nn.MaxPool2d():
                how = options("kernel_size", "stride", "padding", "ceil_mode")
                return reference.max_pool2d(x, **how), lambda g: reference.max_pool2d_backward(g, x, **how)
            case nn.ReLU():
                return reference.relu(x), lambda g: reference.relu_backward(g, x)
            case nn.Flatten():
                return flat, lambda g: g.reshape(x.shape)
            case nn.Standardize():
                mean, scale = (self.statistics[f"{name}.{key}"] for key in ("mean", "scale"))
                return (x - mean) * scale, lambda g: g * scale
        raise NotImplementedError(layer)

    def loss_and_gradients(self, x, y):
        outputs, backward = self.forward(x)
        loss, grad = reference.cross_entropy(outputs, y)
        return loss, backward(grad)

    def step(self, x, y, optimizer):
        loss, gradients = self.loss_and_gradients(x, y)
        self.steps += 1
        for name, g in gradients.items():
            mean, square = self.moments.get(name, (0, 0))
            if isinstance(optimizer, nn.SGD):
                mean = optimizer.momentum * mean + g
                direction = g + optimizer.momentum * mean if optimizer.nesterov else mean
            else:
                beta1, beta2 = optimizer.beta1, optimizer.beta2
                mean, square = beta1 * mean + (1 - beta1) * g, beta2 * square + (1 - beta2) * g * g
                root = np.sqrt(square / (1 - beta2**self.steps))
                direction = mean / (1 - beta1**self.steps) / (root + optimizer.epsilon)
            self.moments[name] = mean, square
            self.parameters[name] -= optimizer.learning_rate * direction
        return loss
