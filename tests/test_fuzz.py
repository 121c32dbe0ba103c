"""A slice of fuzzing.py. FASTNN_FUZZ=100 runs a hundred times as many cases."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize(("name", "count"), [("model", 300), ("onnx", 300), ("idx", 1000)])
def test_a_damaged_file_works_or_is_refused_quickly(name, count):
    count *= int(os.environ.get("FASTNN_FUZZ", 1))
    result = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", name, "0", str(count)],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["faults"] == 0, result.stderr
    assert 0.05 * count < found["opened"] < 0.95 * count
