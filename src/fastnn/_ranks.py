"""The processes that fit one model together, each on its own rows. By default there is one."""

from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from ._arrays import Array
from ._extras import needing
from ._kernels import isa

T = TypeVar("T")


class Ranks:
    """Used as a context, around all that the ranks do together.

    Every exchange starts by asking whether any rank has failed, and a rank that leaves the context
    answers once more. So an error anywhere reaches the others at their next exchange, and nobody
    waits for ever.
    """

    def __init__(self, comm: Any = None) -> None:
        self.number, self.count, self._comm, self._has_failed = 0, 1, comm, False
        if comm is None:
            return
        with needing("mpi4py", "comm="):
            from mpi4py import MPI
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(
                f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, but got {comm!r}."
            )
        self.number, self.count, self._in_place = comm.rank, comm.size, MPI.IN_PLACE

    def __enter__(self) -> "Ranks":
        if self.count > 1:  # ranks that rounded differently would come to different decisions
            self.agree({"instruction set (choose it with FASTNN_ISA)": isa.ACTIVE})
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.count > 1 and not self._has_failed:
            self._check(error)

    def gather(self, value: T) -> list[T]:
        """Every rank's, in order."""
        if self.count == 1:
            return [value]
        self._check(None)
        return list(self._comm.allgather(value))

    def first(self, value: T) -> T:
        """Rank 0's."""
        if self.count == 1:
            return value
        self._check(None)
        found: T = self._comm.bcast(value)
        return found

    def total(self, value: Any) -> Any:
        """The sum of numbers or small arrays."""
        first, *others = self.gather(value)
        return sum(others, first)

    def add(self, array: Array) -> None:
        """Replace a contiguous array with its sum."""
        if self.count > 1:
            self._check(None)
            self._comm.Allreduce(self._in_place, array)

    def agree(self, named: dict[str, object]) -> None:
        first, *others = self.gather(named)
        for number, other in enumerate(others, 1):
            for name in first:
                if other[name] != first[name]:
                    raise ValueError(
                        f"The ranks differ in their {name}: rank 0 has {first[name]}, "
                        f"and rank {number} has {other[name]}; make them the same."
                    )

    def _check(self, error: BaseException | None) -> None:
        failures = np.array([error is not None], np.int32)
        self._comm.Allreduce(self._in_place, failures)
        if not failures[0]:
            return
        self._has_failed = True
        # A type that every rank can import.
        kinds = (
            k for k in type(error).__mro__ if k.__module__.split(".")[0] in ("builtins", "fastnn")
        )
        reports = self._comm.allgather(error and (next(kinds), f"On rank {self.number}: {error}"))
        if error is None:
            kind, message = next(filter(None, reports))
            raise kind(message)


ALONE = Ranks()
