"""How training scales with threads and rows, and its memory: ``python -m benchmarks.scaling``.

Memory is the peak of a fresh process over its imports and its data. It is read from Linux's /proc.
"""

import importlib
import multiprocessing
import re
from dataclasses import replace
from pathlib import Path

import fastnn as nn

from .contenders import with_fastnn
from .timing import Contender, Job, race
from .workloads import WORKLOADS, Workload


def job_on(threads: int, workload: Workload) -> Job:
    nn.set_num_threads(threads)
    return with_fastnn.train(workload)


def status(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_megabytes(library: str, workload: Workload) -> float:
    module = importlib.import_module(f".contenders.with_{library}", __package__)
    module.train(replace(WORKLOADS["tiny_mlp"], steps=1))()  # whatever is imported on first use
    data = sum({id(array): array.nbytes for array in workload.training_data()}.values())
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = status("RssAnon")
    module.train(workload)()
    return 1e-6 * (status("VmHWM") - status("RssFile") - before - data)


def in_fresh_process(library: str, workload: Workload) -> float:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(peak_megabytes, (library, workload))


def main() -> None:
    print("| Workload | 2 threads, × 1 | 10× rows, × time | MB | MB at 10× rows | PyTorch, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    contenders = {key: Contender() for key in ("one", "two", "long")}
    for name, workload in WORKLOADS.items():
        long = replace(workload, steps=10 * workload.steps)
        jobs = (1, workload), (2, workload), (2, long)
        for contender, arguments in zip(contenders.values(), jobs, strict=True):
            contender.prepare(job_on, *arguments)
        one, two, longer = race(contenders, 3).values()
        runs = ("fastnn", workload), ("fastnn", long), ("torch", workload)
        memory = " | ".join(f"{in_fresh_process(*run):.1f}" for run in runs)
        print(f"| `{name}` | {one / two:.2f} | {longer / two:.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
