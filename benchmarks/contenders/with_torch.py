"""PyTorch: channels-last, fused optimisers, subnormals flushed, and no data loader."""

import numpy as np
import torch

import fastnn as nn

from ..timing import Job
from ..workloads import Workload


class FlattenChannelsLast(torch.nn.Module):
    """Flattens in memory order, which costs nothing."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x


def as_tensor(x: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(x)
    return tensor.permute(0, 3, 1, 2) if x.ndim == 4 else tensor


def module(workload: Workload) -> torch.nn.Module:
    parameters, modules = workload.network().parameters, []
    for number, layer in enumerate(workload.layers):
        weight = parameters.get(f"{number}.weight")
        match layer:
            case nn.Conv2d():
                padding = layer.kernel_size // 2 if layer.padding == "same" else 0
                modules.append(
                    torch.nn.Conv2d(
                        *weight.shape[2:], layer.kernel_size, padding=padding, bias=layer.bias
                    )
                )
                channels = layer.channels
            case nn.BatchNorm():
                modules.append(torch.nn.BatchNorm2d(channels))
            case nn.Sigmoid():
                modules.append(torch.nn.Sigmoid())
            case nn.Dense():
                modules += [FlattenChannelsLast(), torch.nn.Linear(*weight.shape)]
            case nn.ReLU():
                modules.append(torch.nn.ReLU(inplace=True))
            case nn.MaxPool2d():
                modules.append(torch.nn.MaxPool2d(layer.kernel_size))
            case _:
                raise NotImplementedError(layer)
    return torch.nn.Sequential(*modules).to(memory_format=torch.channels_last)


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
