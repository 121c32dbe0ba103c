"""Each kernel beside its NumPy reference, under pytest-benchmark: ``pytest benchmarks``."""

import pytest

from fastnn import ops, reference

from .calls import CALLS

CASES = [
    pytest.param(call, direction, id=f"{size}-{call.title}-{direction}")
    for size, calls in CALLS.items()
    for call in calls
    for direction in ("forward", "backward")
    if direction == "forward" or hasattr(ops, f"{call.name}_backward")
]


@pytest.mark.parametrize("module", [ops, reference], ids=["fastnn", "reference"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("call", "direction"), CASES)
def test_kernel(benchmark, call, direction, dtype, module):
    benchmark.group = f"{call.title}, {direction}, {dtype}"
    benchmark(getattr(call, direction)(module, dtype))
