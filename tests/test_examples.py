import re

import numpy as np

from .checks import run_python
from .test_datasets import idx_bytes


def accuracy(output):
    return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])


def test_digits():
    assert accuracy(run_python("examples/digits.py")) >= 95.5


def test_the_examples_that_read_idx_files(tmp_path, rng):
    """Each class is a bright line of its own."""
    y = rng.integers(10, size=600).astype(np.uint8)
    x = rng.integers(100, size=(600, 28, 28), dtype=np.uint8)
    x[np.arange(600), 2 * y + 2] = 255
    x[-30:] = x[-31]  # so that there are mistakes to draw
    for part, rows in (("train", slice(500)), ("t10k", slice(500, None))):
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx_bytes(x[rows]))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx_bytes(y[rows]))
    assert accuracy(run_python("examples/digits.py", "--idx", tmp_path)) >= 70
    assert accuracy(run_python("examples/fashion.py", tmp_path, "--out", tmp_path)) >= 70
    assert len(list(tmp_path.glob("fashion*"))) == 5


def test_signals(tmp_path):
    assert accuracy(run_python("examples/signals.py", "--out", tmp_path)) >= 90


def test_initialization(tmp_path):
    output = run_python("examples/initialization.py", "--out", tmp_path)
    found = re.findall(r"(\w+): activations × (\S+), gradients × (\S+)", output)
    wide, narrowing = (
        {init: (float(a), float(g)) for init, a, g in part} for part in (found[:3], found[3:])
    )
    assert wide["fan_in"] == wide["fan_out"]
    assert max(*wide["glorot"], *narrowing["glorot"]) < 1e-6
    assert 0.25 < narrowing["fan_in"][0] < 4 < narrowing["fan_out"][0]
    assert narrowing["fan_in"][1] < 0.25 < narrowing["fan_out"][1] < 4
