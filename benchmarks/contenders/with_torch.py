"""PyTorch: channels-last, fused optimisers, subnormals flushed, and no data loader."""

import math
from collections.abc import Sequence

import numpy as np
import torch

import fastnn as nn

from ..timing import Job
from ..workloads import Workload


class FlattenChannelsLast(torch.nn.Module):
    """Flattens in memory order, which costs nothing."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x.flatten(1)


def as_tensor(x: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(x)
    if x.ndim == 3:
        return tensor.movedim(-1, 1).contiguous()
    return tensor.permute(0, 3, 1, 2) if x.ndim == 4 else tensor


class Residual(torch.nn.Module):
    def __init__(self, main: torch.nn.Module) -> None:
        super().__init__()
        self.main = main

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.main(x) + x


def translated(layers: Sequence[nn.Layer], shape: tuple[int, ...]) -> torch.nn.Sequential:
    """For rows of this shape, channels last. Kernels are odd where the padding is "same"."""
    modules = []
    for layer in layers:
        channels, kind = shape[-1], getattr(torch.nn, type(layer).__name__, None)
        match layer:
            case nn.Conv1d() | nn.Conv2d() | nn.ConvTranspose2d():
                padding = layer.kernel_size // 2 if layer.padding == "same" else layer.padding
                sizes = channels, layer.channels, layer.kernel_size, layer.stride, padding
                modules.append(kind(*sizes, groups=layer.groups, bias=layer.bias))
            case nn.BatchNorm():
                modules.append(
                    (torch.nn.BatchNorm2d if len(shape) == 3 else torch.nn.BatchNorm1d)(channels)
                )
            case nn.Dense():
                modules += [FlattenChannelsLast(), torch.nn.Linear(math.prod(shape), layer.units)]
            case nn.ReLU():
                modules.append(kind(inplace=True))
            case nn.Sigmoid() | nn.Tanh() | nn.GELU():
                modules.append(kind())
            case nn.MaxPool1d() | nn.MaxPool2d() | nn.AvgPool1d() | nn.AvgPool2d():
                modules.append(kind(layer.kernel_size, layer.stride))
            case nn.GlobalAvgPool():
                pool = torch.nn.AdaptiveAvgPool2d if len(shape) == 3 else torch.nn.AdaptiveAvgPool1d
                modules += [pool(1), torch.nn.Flatten()]
            case nn.Residual():
                modules.append(Residual(translated(layer.layers, shape)))
            case _:
                raise NotImplementedError(layer)
        shape = nn.Network([layer], shape, "mse").output_shape
    return torch.nn.Sequential(*modules)


def module(workload: Workload) -> torch.nn.Module:
    return translated(workload.layers, workload.input_shape).to(memory_format=torch.channels_last)


def train(workload: Workload) -> Job:
    torch.set_flush_denormal(True)
    model, settings = module(workload), workload.optimizer
    if isinstance(settings, nn.SGD):
        optimizer = torch.optim.SGD(
            model.parameters(), settings.learning_rate, settings.momentum, fused=True
        )
    else:
        optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
    x, y = (as_tensor(array).split(workload.batch_size) for array in workload.training_data())
    loss = (
        torch.nn.functional.mse_loss
        if workload.loss == "mse"
        else torch.nn.functional.cross_entropy
    )

    def epoch() -> None:
        for inputs, targets in zip(x, y, strict=True):
            optimizer.zero_grad()
            loss(model(inputs), targets).backward()
            optimizer.step()

    return epoch
