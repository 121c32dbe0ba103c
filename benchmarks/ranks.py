"""What a training step costs across ranks, with one thread each.

Run as ``mpiexec -n 2 python -m benchmarks.ranks``.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from mpi4py import MPI

import fastnn as nn

from .workloads import WORKLOADS

COMM = MPI.COMM_WORLD


def seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        COMM.Barrier()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def measure(name: str) -> str:
    """Every rank has the workload's batch, and at first trains alone, beside the others."""
    workload = replace(WORKLOADS[name], steps=max(5, WORKLOADS[name].steps // 4))
    net, (x, y) = workload.network(), workload.training_data()
    options = {"epochs": 1, "optimizer": workload.optimizer, "progress": False}
    alone = seconds(lambda: net.fit(x, y, batch_size=workload.batch_size, **options))
    shared = seconds(
        lambda: net.fit(x, y, batch_size=workload.batch_size * COMM.size, comm=COMM, **options)
    )
    gradient = np.zeros(sum(value.size for value in net.parameters.values()), net.dtype)
    exchange = seconds(
        lambda: [COMM.Allreduce(MPI.IN_PLACE, gradient) for _ in range(workload.steps)]
    )
    times = " | ".join(f"{1e3 * time / workload.steps:.3g}" for time in (alone, shared, exchange))
    return f"| `{name}` | {gradient.nbytes / 1e6:.2g} | {times} |"


def main() -> None:
    nn.set_num_threads(1)
    lines = [measure(name) for name in WORKLOADS]
    if COMM.rank == 0:
        print(
            f"| Workload | Gradient, MB | Step alone, ms | Step of {COMM.size} ranks, "
            "ms | Of which Allreduce |"
        )
        print("|---|--:|--:|--:|--:|", *lines, sep="\n")


if __name__ == "__main__":
    main()
