"""Models as PyTorch's two exporters write them. These run if PyTorch is installed."""

import warnings

import numpy as np
import pytest

import fastnn

from ..checks import assert_close
from .graphs import channels_last

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Through(nn.Module):
    """``function(x, *parts)``"""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def classifier():
    return nn.Sequential(
        Through(lambda x: (x - torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1)) / 0.5),
        nn.Conv2d(3, 6, 4, padding="same"),
        nn.GELU(),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        Through(lambda x, f: F.relu(x + f(x)), nn.Conv2d(6, 6, 3, padding=1, groups=3, bias=False)),
        Through(
            lambda x, f, g: torch.cat([f(x), x, g(x)], 1),
            nn.Conv2d(6, 2, 1),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        ),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        Through(lambda x: x.view(x.size(0), -1)),
        nn.BatchNorm1d(168),
        nn.Dropout(),
        nn.Linear(168, 9, bias=False),
        nn.LeakyReLU(0.2),
        nn.Identity(),
        nn.Linear(9, 4),
        nn.Softmax(1),
    )


def signals():
    return nn.Sequential(
        nn.Conv1d(2, 5, 3, stride=2, dilation=2),
        nn.BatchNorm1d(5),
        nn.Tanh(),
        nn.MaxPool1d(2),
        nn.ConvTranspose1d(5, 4, 3, 2),
        nn.Upsample(scale_factor=2),
        nn.AvgPool1d(2),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )


def decoder():
    return nn.Sequential(
        nn.Linear(5, 48),
        nn.ReLU(),
        nn.Unflatten(1, (4, 3, 4)),
        nn.BatchNorm2d(4),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1),
        nn.Upsample(scale_factor=2),
        Through(lambda x: F.interpolate(x, size=(24, 16))),
        nn.Conv2d(6, 2, 3),
        nn.Sigmoid(),
    )


def pooled():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.AdaptiveAvgPool2d(2),
        Through(
            lambda x, f: torch.cat([x.mean((2, 3)), x.amax((2, 3)), f(x.reshape(-1, 16))], 1),
            nn.Linear(16, 2),
        ),
    )


MODELS = {classifier: (3, 12, 11), signals: (2, 30), decoder: (5,), pooled: (1, 8, 8)}


def both_outputs(model, x, path, dynamo, free=True, **options):
    """fastnn's and PyTorch's."""
    if free and dynamo:
        options["dynamic_shapes"] = ({0: torch.export.Dim("batch")},)
    elif free:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    if dynamo:
        pytest.importorskip("onnxscript")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), (x[:2],), path, dynamo=dynamo, verbose=False, **options)
        expected = model(x).detach().numpy()
    return fastnn.from_onnx(path)(channels_last(x.numpy())), channels_last(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": False},
        {"dynamo": False, "free": False, "opset_version": 13},
        {"dynamo": True},
        {"dynamo": True, "free": False, "opset_version": 18},
    ],
    ids=str,
)
@pytest.mark.parametrize("build", MODELS)
def test_a_model_gives_pytorch_s_outputs(build, options, path):
    torch.manual_seed(0)
    model, x = build(), torch.randn(5, *MODELS[build])
    with warnings.catch_warnings(action="ignore"):
        model(x)  # moves batch norm's running moments
    assert_close(*both_outputs(model, x, path, **options))


@pytest.mark.heavy
@pytest.mark.parametrize("dynamo", [False, True])
def test_resnet_18_gives_pytorch_s_logits(dynamo, path):
    pytest.importorskip("huggingface_hub")
    from benchmarks.resnet import images
    from benchmarks.resnet18 import pretrained

    ours, theirs = both_outputs(pretrained(), torch.from_numpy(images(3)), path, dynamo)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
