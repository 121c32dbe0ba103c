"""Timing on a noisy machine: contenders take turns, each in a process of its own."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

Job = Callable[[], object]

TURN_SECONDS = 0.15
# OpenBLAS's and OpenMP's idle threads spin for up to this long, and would slow the next contender.
SETTLE_SECONDS = 0.15

# The peers' best settings: glibc keeps freed memory, and OpenBLAS picks its own kernels.
PEER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "4000000000"}
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Contender:
    """A process that builds a job with ``make(*arguments)`` and times it on request."""

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        with _environment(environment or {}):
            self._process = context.Process(target=_serve, args=(other_end,), daemon=True)
            self._process.start()
        other_end.close()

    def prepare(self, make: Callable[..., Job], *arguments: Any) -> None:
        self._pipe.send((make, arguments))
        self._pipe.recv()

    def turn(self) -> float:
        time.sleep(SETTLE_SECONDS)
        self._pipe.send(None)
        return self._pipe.recv()


def race(contenders: dict[str, Contender], turns: int) -> dict[str, float]:
    """Seconds per call for each: the median over the turns."""
    rounds = [{name: c.turn() for name, c in contenders.items()} for _ in range(turns)]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


def _serve(pipe: Connection) -> None:
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        if request:
            job = request[0](*request[1])
            job()  # compiles, where a peer does
            calls = max(1, int(1e-3 / _seconds_per_call(job, 1)))
            pipe.send(None)
            continue
        times: list[float] = []
        deadline = time.perf_counter() + TURN_SECONDS
        while len(times) < 3 or time.perf_counter() < deadline:
            times.append(_seconds_per_call(job, calls))
        pipe.send(statistics.median(times))


def _seconds_per_call(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - start) / calls


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    saved = dict(os.environ)
    os.environ.update(settings)
    for name in UNSET:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)
