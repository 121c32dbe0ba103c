"""The plans that a network runs. The most recently used are kept."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._data.examples import Form
from .._kernels.plan import Plan
from .._optimizers import Optimizer
from .._planner import losses, rows, updates
from .._planner.program import Program, Shape, capacity_for
from .architecture import Architecture
from .trace import Trace

KEPT_PLANS = 64
CALL_WORK = 4e9  # about 50 ms, after which Python gets to see Ctrl-C


class Cache(NamedTuple):
    """The plan that packs the weights for prediction, and the bytes it fills."""

    plan: Plan
    size: int


@functools.lru_cache(KEPT_PLANS)
def cache(architecture: Architecture, count: int | None) -> Cache:
    program, _ = _forward(architecture, architecture.dtype, count)
    return Cache(program.compile_cache(), program.cache_bytes)


@functools.lru_cache(KEPT_PLANS)
def forward(
    architecture: Architecture, source: np.dtype[Any], count: int | None, capacity: int
) -> tuple[Plan, Shape]:
    """From "x" through the first `count` layers to "y", and the shape of y's rows."""
    program, shape = _forward(architecture, source, count)
    return program.compile(capacity), shape


@functools.lru_cache(KEPT_PLANS)
def evaluation(architecture: Architecture, form: Form, capacity: int) -> Plan:
    """Each row's loss and hit."""
    return _with_loss(architecture, form, gradients=False).compile(capacity)


@functools.lru_cache(KEPT_PLANS)
def total_gradient(architecture: Architecture, form: Form, capacity: int) -> Plan:
    """Adds the gradient of the summed loss to "total", however many batches that takes."""
    program = _with_loss(architecture, form, gradients=True)
    updates.add_to_total(program, architecture.weights.size)
    return program.compile(capacity)


@functools.lru_cache(KEPT_PLANS)
def training(architecture: Architecture, form: Form, optimizer: Optimizer, batch_size: int) -> Plan:
    """One update for each batch."""
    program = _with_loss(architecture, form, gradients=True, average=True)
    updates.update(program, *optimizer._rule(), batch_size)
    return program.compile(batch_size, flush_subnormals=True)


def capacity(architecture: Architecture, rows: int) -> int:
    """A batch size for work whose result does not depend on it: ample, with bounded memory."""
    return min(capacity_for(rows), _most_capacity(architecture))


def rows_per_call(plan: Plan, most: int = 1 << 62) -> int:
    """A whole number of batches."""
    return plan.batch_size * max(1, min(int(CALL_WORK / (plan.work + 1e4)), most // plan.batch_size))


@functools.lru_cache(KEPT_PLANS)
def _most_capacity(architecture: Architecture) -> int:
    shapes = [architecture.input_shape, *(site.shape for site in architecture.placed)]
    row_bytes = int(max(map(np.prod, shapes))) * architecture.dtype.itemsize
    in_l3, affordable = (2 << 20) // row_bytes, (16 << 20) // row_bytes
    return capacity_for(min(4096, max(in_l3, min(64, affordable))))


def _forward(architecture: Architecture, source: np.dtype[Any], count: int | None) -> tuple[Program, Shape]:
    program = Program(architecture.dtype, cached=True)
    x = rows.gather(program, "x", source, architecture.input_shape)
    y = Trace(program).run(architecture.layers, x, count)
    rows.deliver(program, y, x)
    return program, y.shape


def _with_loss(architecture: Architecture, form: Form, *, gradients: bool, average: bool = False) -> Program:
    program = Program(architecture.dtype, cached=not gradients)
    x = rows.gather(program, "x", form.x_source, architecture.input_shape, shuffled=True)
    y = Trace(program, gradients).run(architecture.layers, x)
    losses.cross_entropy(program, y, average=average, count_hits=True)
    program.backward()
    return program
