"""The functions of `fastnn.reference`, composed as the tests' oracle composes them."""

import numpy as np

from tests.oracle import Oracle

from ..timing import Job
from ..workloads import Workload


def train(workload: Workload) -> Job:
    oracle = Oracle(workload.network(), np.float32)
    x, y = (np.split(array, workload.steps) for array in workload.training_data())

    def epoch() -> None:
        for inputs, targets in zip(x, y, strict=True):
            oracle.step(inputs, targets, workload.optimizer)

    return epoch


def predict(workload: Workload, x: np.ndarray) -> Job:
    oracle = Oracle(workload.network(), np.float32)
    return lambda: oracle.forward(x)
