"""Optional: runs where PyTorch is installed."""

import numpy as np
import pytest

import fastnn as nn

torch = pytest.importorskip("torch")
functional = torch.nn.functional

LAYERS = [
    nn.Conv2d(6, 3, padding=1),
    nn.ReLU(),
    nn.Residual(
        [
            nn.Conv2d(6, 3, padding=1, bias=False),
            nn.BatchNorm(),
            nn.GELU(),
            nn.Conv2d(6, 3, padding=1, groups=6),
        ]
    ),
    nn.LeakyReLU(0.1),
    nn.ConvTranspose2d(4, 3, stride=2, padding=1, output_padding=1),
    nn.Tanh(),
    nn.MaxPool2d(3, stride=2, ceil_mode=True),
    nn.AvgPool2d(3, stride=2, padding=1),
    nn.Dense(5),
]


def forward(p, running, x):
    def filters(name):
        return p[f"{name}.weight"].permute(3, 2, 0, 1), p.get(f"{name}.bias")

    x = functional.conv2d(x.permute(0, 3, 1, 2), *filters("0"), padding=1).relu()
    branch = functional.batch_norm(
        functional.conv2d(x, *filters("2.0"), padding=1),
        *running,
        p["2.1.weight"],
        p["2.1.bias"],
        True,
    )
    x = functional.leaky_relu(
        x + functional.conv2d(functional.gelu(branch), *filters("2.3"), padding=1, groups=6), 0.1
    )
    x = functional.conv_transpose2d(x, *filters("4"), stride=2, padding=1, output_padding=1).tanh()
    x = functional.avg_pool2d(
        functional.max_pool2d(x, 3, 2, ceil_mode=True), 3, 2, 1, count_include_pad=False
    )
    return x.permute(0, 2, 3, 1).flatten(1) @ p["8.weight"] + p["8.bias"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.01}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {}),
        ("Adam", {"weight_decay": 0.01}),
        ("AdamW", {}),
    ],
)
@pytest.mark.parametrize("clip_norm", [None, 0.5])
def test_twenty_steps_match(kind, options, clip_norm, rng):
    x, y = rng.standard_normal((20, 16, 7, 7, 2)), rng.integers(5, size=(20, 16))
    net = nn.Network(LAYERS, (7, 7, 2), dtype="float64")
    parameters = {
        name: torch.tensor(value, requires_grad=True) for name, value in net.parameters.items()
    }
    optimizer = getattr(torch.optim, kind)(parameters.values(), 0.01, **options)
    running = torch.zeros((2, 6), dtype=torch.float64)
    for inputs, labels in zip(torch.tensor(x), torch.tensor(y), strict=True):
        optimizer.zero_grad()
        functional.cross_entropy(
            forward(parameters, running, inputs), labels, label_smoothing=0.1
        ).backward()
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters.values(), clip_norm)
        optimizer.step()

    ours = getattr(nn, kind)(0.01, clip_norm=clip_norm, **options)
    net.fit(list(zip(x, y, strict=True)), epochs=1, optimizer=ours, label_smoothing=0.1)
    for name, value in net.parameters.items():
        np.testing.assert_allclose(value, parameters[name].detach(), rtol=0, atol=1e-8)
    # PyTorch's averages keep a share of their start, here 0; ours are divided by their mass.
    statistics = net.statistics
    moments = np.stack([statistics["2.1.mean"], statistics["2.1.variance"]])
    np.testing.assert_allclose(moments * statistics["2.1.mass"], running, rtol=0, atol=1e-8)
