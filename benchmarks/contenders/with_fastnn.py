"""fastnn through `fit` and `net(x)`, with default settings."""

import functools

import numpy as np

from ..timing import Job
from ..workloads import Workload


def train(workload: Workload) -> Job:
    net, (x, y) = workload.network(), workload.training_data()
    return lambda: net.fit(
        x, y, epochs=1, batch_size=workload.batch_size, optimizer=workload.optimizer, progress=False
    )


def predict(workload: Workload, x: np.ndarray) -> Job:
    return functools.partial(workload.network(), x)
