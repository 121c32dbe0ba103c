"""Timing on a noisy machine: contenders take turns, each in a process of its own."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

type Job = Callable[[], object]

# The peers' best settings: glibc keeps freed memory, and OpenBLAS picks its own kernels.
PEER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "4000000000"}
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
PATIENCE = 120  # seconds


class Contender:
    """A process that builds a job with ``make(*arguments)`` and times it on request.

    A turn lasts `seconds`, and so does the pause before it: OpenBLAS's idle threads spin for a
    tenth of a second, and would slow the next contender.
    """

    def __init__(self, environment: dict[str, str] | None = None, seconds: float = 0.15) -> None:
        self._environment, self._seconds, self.failures = environment or {}, seconds, 0
        self._start()

    def prepare(self, make: Callable[..., Job], *arguments: Any) -> None:
        self._ask((make, arguments))

    def turn(self) -> float:
        time.sleep(self._seconds)
        return self._ask(None)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        arguments = other_end, self._seconds
        with _environment(self._environment):
            self._process = context.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()
        other_end.close()

    def _ask(self, request: object) -> Any:
        """A process that crashes or hangs is replaced, and its job is lost."""
        with suppress(EOFError, OSError):
            self._pipe.send(request)
            if self._pipe.poll(PATIENCE):
                return self._pipe.recv()
        self._process.kill()
        self.failures += 1
        self._start()
        raise ChildProcessError(f"A contender crashed, or gave no answer in {PATIENCE} s.")


def race(contenders: dict[Any, Contender], turns: int) -> dict[Any, float]:
    """Seconds per call for each: the median over the turns."""
    rounds = [{name: c.turn() for name, c in contenders.items()} for _ in range(turns)]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


def _serve(pipe: Connection, seconds: float) -> None:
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
        deadline = time.perf_counter() + seconds
        while len(times) < (1 if sum(times) > 0.3 else 3) or time.perf_counter() < deadline:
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
