"""How activations and gradients fare on their way through the layers."""

import math

import numpy as np

from .._data.examples import Examples
from .._report import Table
from . import plans
from .model import Model

MOST_ROWS = 256
MOST_VALUES = 1 << 23  # of all layers' outputs for one batch


def signal_report(model: Model, examples: Examples) -> Table:
    sites, dtype = model.architecture.placed, model.architecture.dtype
    row_values = sum(math.prod(site.shape) for site in sites)
    batches = -(-len(examples) // max(4, min(MOST_ROWS, MOST_VALUES // row_values)))
    capacity = -(-len(examples) // batches)
    plan, starts = plans.signals(model.architecture, examples.form, capacity)
    probes = {name: np.empty(capacity * row_values, dtype) for name in ("values", "gradients")}
    sums, squares = np.zeros((2, 2, len(sites)))
    alive = [np.zeros(site.shape[-1], bool) for site in sites]
    for batch in range(batches):
        part = examples[batch::batches]  # mixed, even if the rows are sorted
        plan.run(
            len(part),
            model.state.arrays() | part.feed(dtype) | probes | {"clock": model.next_clock()},
            model.threads,
        )
        for i, site in enumerate(sites):
            span = slice(starts[site.name], starts[site.name] + len(part) * math.prod(site.shape))
            alive[i] |= probes["values"][span].reshape(-1, site.shape[-1]).any(axis=0)
            for kind, probe in enumerate(probes.values()):
                values = probe[span].astype(float)
                sums[kind, i] += values.mean() * len(part)
                squares[kind, i] += np.square(values).mean() * len(part)
    variances = (squares / len(examples) - (sums / len(examples)) ** 2).clip(0)
    return Table(
        layer=[site.name for site in sites],
        kind=[type(site.layer).__name__ for site in sites],
        activation_variance=variances[0].tolist(),
        gradient_variance=variances[1].tolist(),
        dead_share=[float(1 - units.mean()) for units in alive],
    )
