"""The plans that a network runs. The most recently used are kept."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._data.examples import Form
from .._kernels.plan import Plan
from .._optimizers import Rule
from .._planner import branches, losses, rows, updates
from .._planner.program import Program, Shape, Tensor, capacity_for
from .._planner.steps import Buffer, Per
from .architecture import Architecture
from .trace import Placed, Stop, Trace

KEPT_PLANS = 64
CALL_WORK = 4e9  # about 50 ms, after which Python gets to see Ctrl-C


class Cache(NamedTuple):
    """The plan that packs the weights for prediction, and the bytes it fills."""

    plan: Plan
    size: int


class Regime(NamedTuple):
    """What training does besides following the gradient."""

    smoothing: float = 0.0
    moves: tuple[tuple[bool, bool], tuple[int, int]] | None = None  # flips and shifts
    average: bool = True  # the gradient is that of the batch's mean loss, not of its sum


@functools.lru_cache(KEPT_PLANS)
def cache(architecture: Architecture, stop: Stop | None) -> Cache:
    program, _ = _forward(architecture, architecture.dtype, stop, 1)
    return Cache(program.compile_cache(), program.cache_bytes)


@functools.lru_cache(KEPT_PLANS)
def forward(
    architecture: Architecture, source: np.dtype[Any], stop: Stop | None, capacity: int
) -> tuple[Plan, Shape]:
    """From "x" to "y", and the shape of y's rows."""
    program, shape = _forward(architecture, source, stop, capacity)
    return program.compile(), shape


@functools.lru_cache(KEPT_PLANS)
def evaluation(architecture: Architecture, form: Form, capacity: int, cached: bool) -> Plan:
    """Each row's "loss", and its outputs in "y"."""
    trace = Trace(Program(architecture.dtype, capacity, cached=cached))
    x = rows.gather(trace.program, "x", form.x_source, architecture.input_shape, shuffled=True)
    poison, y = rows.watch_rows(trace.program, x), trace.run(architecture.layers, x)
    _loss(architecture, trace.program, y, form)
    rows.deliver(trace.program, y.buffer, y.shape, poison, *_target_scaling(architecture))
    return trace.program.compile()


@functools.lru_cache(KEPT_PLANS)
def gradient(
    architecture: Architecture, form: Form, training: bool, whole: bool, capacity: int
) -> Plan:
    """The "gradient" of a `whole` batch's mean loss, or else the "total" of many batches' sums."""
    trace = Trace(Program(architecture.dtype, capacity), gradients=True, training=training)
    _there_and_back(architecture, trace, form, Regime(average=whole))
    if not whole:
        updates.add_to_total(trace.program, architecture.weights.size)
    return trace.program.compile()


@functools.lru_cache(KEPT_PLANS)
def training(
    architecture: Architecture, form: Form, rule: Rule | None, regime: Regime, batch_size: int
) -> Plan:
    """One update for each batch; without a rule, only the "gradient"."""
    trace = Trace(
        Program(architecture.dtype, batch_size), gradients=True, training=True, learning=True
    )
    _there_and_back(architecture, trace, form, regime)
    if rule:
        updates.update(trace.program, dict(rule.options), rule.moments, architecture.weights.size)
    return trace.program.compile(flush_subnormals=True)


@functools.lru_cache(KEPT_PLANS)
def update(architecture: Architecture, rule: Rule) -> Plan:
    """One update, from a "gradient" that is given."""
    program, slots = Program(architecture.dtype), architecture.weights
    given = [(slot.span, slot.l2) for slot in slots.values() if not slot.frozen]
    updates.update(program, dict(rule.options), rule.moments, slots.size, given)
    return program.compile(flush_subnormals=True)


@functools.lru_cache(KEPT_PLANS)
def full_batch(architecture: Architecture, form: Form, regime: Regime, capacity: int) -> Plan:
    """The "gradient" of one batch's mean loss, or else the "total" of many batches' sums."""
    trace = Trace(Program(architecture.dtype, capacity), gradients=True, learning=True)
    _there_and_back(architecture, trace, form, regime)
    if not regime.average:
        updates.add_to_total(trace.program, architecture.weights.size)
    return trace.program.compile(flush_subnormals=True)


@functools.lru_cache(KEPT_PLANS)
def jacobian(architecture: Architecture, source: np.dtype[Any]) -> Plan:
    """Takes each row's "dy" back to the weights that are not frozen, in its row of "jacobian"."""
    program = Program(architecture.dtype, 1)
    x = rows.gather(program, "x", source, architecture.input_shape, shuffled=True)
    y = Trace(program, gradients=True).run(architecture.layers, x)
    y.gradient = program.rows(y.size, "dy")
    program.backward()
    updates.add_to_jacobian(
        program, [slot.span for slot in architecture.weights.values() if not slot.frozen]
    )
    return program.compile()


@functools.lru_cache(KEPT_PLANS)
def input_gradient(architecture: Architecture, source: np.dtype[Any], capacity: int) -> Plan:
    """Takes any gradient of the last layer's outputs, "dy", back to that of "x", in "y"."""
    program = Program(architecture.dtype, capacity)
    x = rows.gather(program, "x", source, architecture.input_shape)
    poison, x.needs_gradient = rows.watch_rows(program, x), True
    y = Trace(program).run(architecture.layers, x)
    y.gradient = program.rows(y.size, "dy")
    program.backward()
    assert x.gradient
    rows.deliver(program, x.gradient, architecture.input_shape, poison)
    return program.compile()


@functools.lru_cache(KEPT_PLANS)
def signals(architecture: Architecture, form: Form, capacity: int) -> tuple[Plan, dict[str, int]]:
    """Copies each layer's outputs in training to "values", and their gradients to "gradients".
    Also returns where each layer's batch starts in those."""
    program, starts, end = Program(architecture.dtype, capacity), {}, 0

    def probe(site: Placed, y: Tensor) -> Tensor:
        nonlocal end
        starts[site.name], end = end, end + capacity * y.size
        place = y.size * program.itemsize, Per.ROW
        values, gradients = (
            Buffer(*place, name, starts[site.name] * program.itemsize)
            for name in ("values", "gradients")
        )
        return branches.probe(program, y, values, gradients)

    _there_and_back(architecture, Trace(program, training=True, probe=probe), form)
    return program.compile(), starts


@functools.lru_cache(KEPT_PLANS)
def capacity(architecture: Architecture, count: int) -> int:
    """A batch size for work whose result does not depend on it: ample, with bounded memory."""
    row_bytes = architecture.widest_row * architecture.dtype.itemsize
    in_l3, affordable = (2 << 20) // row_bytes, (16 << 20) // row_bytes
    # Weights that come from main memory need more rows to repay the wait.
    ample = 256 if architecture.weights.size * architecture.dtype.itemsize > 8 << 20 else 64
    return capacity_for(min(count, 4096, max(in_l3, min(ample, affordable))))


def rows_per_call(plan: Plan, most: int) -> int:
    """A whole number of batches."""
    return plan.batch_size * max(
        1, min(int(CALL_WORK / (plan.work + 1e4)), most // plan.batch_size)
    )


def _forward(
    architecture: Architecture, source: np.dtype[Any], stop: Stop | None, capacity: int
) -> tuple[Program, Shape]:
    program = Program(architecture.dtype, capacity, cached=True)
    x = rows.gather(program, "x", source, architecture.input_shape)
    gathering, poison = program.steps[-1], rows.watch_rows(program, x)
    watching = program.steps[-1]
    y = Trace(program, stop=stop).run(architecture.layers, x)
    rows.watch_through_product(program, watching)
    rows.skip_copy(program, gathering)
    rows.deliver(
        program, y.buffer, y.shape, poison, *(() if stop else _target_scaling(architecture))
    )
    return program, y.shape


def _there_and_back(
    architecture: Architecture, trace: Trace, form: Form, regime: Regime | None = None
) -> None:
    """The summed loss and its backward pass, or what the regime asks for."""
    x = rows.gather(trace.program, "x", form.x_source, architecture.input_shape, shuffled=True)
    if regime and regime.moves:
        x = rows.augment(trace.program, x, *regime.moves)
    _loss(architecture, trace.program, trace.run(architecture.layers, x), form, regime)
    trace.program.backward()


def _loss(
    architecture: Architecture,
    program: Program,
    y: Tensor,
    form: Form,
    regime: Regime | None = None,
) -> None:
    targets = losses.LABELS
    if form.target_source is not None:
        gathered = rows.gather(program, "targets", form.target_source, y.shape, shuffled=True)
        if architecture.is_regression:
            gathered = rows.standardize(program, gathered, *_target_scaling(architecture))
        targets = gathered.buffer
    losses.loss(
        program,
        architecture.loss,
        y,
        targets,
        average=regime is not None and regime.average,
        weighted=form.weighted,
        count_hits=regime is not None and not architecture.is_regression,
        smoothing=regime.smoothing if regime else 0.0,
        delta=architecture.huber_delta,
    )


def _target_scaling(architecture: Architecture) -> tuple[Buffer, ...]:
    names = ("target.mean", "target.scale") if architecture.is_regression else ()
    return tuple(map(architecture.statistics.doubles, names))
