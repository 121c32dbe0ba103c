"""The processes that fit one model together, each on its own rows. By default there is one."""

import pickle
import signal
import threading
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Self

import numpy as np

from ._arrays import Array
from ._extras import needing
from ._kernels import isa

_LEAVE, _GATHER, _FIRST = -1, -2, -3  # what a rank will do next; a sum is known by its bytes


class Ranks:
    """Used as a context, around all that the ranks do together.

    Every exchange starts by asking whether any rank has failed or means to do something else, and
    a rank that leaves the context answers once more. So an error anywhere reaches the others at
    their next exchange. Nothing may fail between the question and the exchange: values are pickled
    before it, and Ctrl-C waits for the next one.
    """

    def __init__(self, comm: Any = None) -> None:
        self.number, self.count, self._comm = 0, 1, comm
        self._has_failed = self._is_interrupted = False
        if comm is None:
            return
        with needing("mpi4py", "comm="):
            from mpi4py import MPI
            from mpi4py.util import pkl5
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(
                f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, but got {comm!r}."
            )
        if comm == MPI.COMM_NULL:
            raise ValueError(
                "comm has been freed, or this process is not in it; fit only on its own ranks."
            )
        self.number, self.count = comm.rank, comm.size
        self._in_place, self._max = MPI.IN_PLACE, MPI.MAX
        self._objects = pkl5.Intracomm(comm)  # whose messages are not limited to 2 GiB

    def __enter__(self) -> Self:
        if self.count == 1:
            return self
        with ExitStack() as stack:
            if (
                threading.current_thread() is threading.main_thread()
                and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            ):
                usual = signal.signal(signal.SIGINT, self._note_interrupt)
                stack.callback(signal.signal, signal.SIGINT, usual)
            # Ranks that rounded differently would come to different decisions.
            self.agree({"instruction set (choose it with FASTNN_ISA)": isa.ACTIVE})
            self._restore = stack.pop_all()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.count > 1:
            with self._restore:
                if not self._has_failed:
                    self._check(_LEAVE, error)

    def gather[T](self, value: T) -> list[T]:
        """Every rank's, in order."""
        if self.count == 1:
            return [value]
        message = pickle.dumps(value)
        self._check(_GATHER)
        return list(map(pickle.loads, self._objects.allgather(message)))

    def first[T](self, value: T) -> T:
        """Rank 0's."""
        if self.count == 1:
            return value
        message = None if self.number else pickle.dumps(value)
        self._check(_FIRST)
        found: T = pickle.loads(self._objects.bcast(message))
        return found

    def total(self, value: Any) -> Any:
        """The sum of numbers or small arrays."""
        first, *others = self.gather(value)
        return sum(others, first)

    def add(self, array: Array) -> None:
        """Replace a contiguous array with its sum."""
        if self.count > 1:
            self._check(array.nbytes)
            self._comm.Allreduce(self._in_place, array)

    def agree(self, named: dict[str, object]) -> None:
        first, *others = self.gather(named)
        for number, other in enumerate(others, 1):
            for name in first:
                if other.get(name) != first[name]:
                    raise ValueError(
                        f"The ranks differ in their {name}: rank 0 has {first[name]}, "
                        f"and rank {number} has {other.get(name)}; make them the same."
                    )

    def _note_interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _check(self, action: int, error: BaseException | None = None) -> None:
        votes = np.array([error is not None, self._is_interrupted, action, -action], np.int64)
        self._comm.Allreduce(self._in_place, votes, self._max)
        failed, interrupted, most, negated_least = votes.tolist()
        if not (failed or interrupted) and most == -negated_least:
            return
        self._has_failed = True
        if failed:
            reports = self._comm.allgather(None if error is None else self._portable(error))
            if error is None:
                raise next(filter(None, reports))
        elif interrupted:
            raise KeyboardInterrupt
        else:
            raise RuntimeError("The ranks are out of step; make the same calls on all of them.")

    def _portable(self, error: BaseException) -> BaseException:
        """With the rank in its message, and the nearest type that every rank can import."""
        message = f"On rank {self.number}: {error}"
        for kind in type(error).__mro__:
            if kind.__module__.partition(".")[0] in ("builtins", "fastnn"):
                with suppress(TypeError):  # it needs more than a message
                    found: BaseException = kind(message)
                    break
        return found


ALONE = Ranks()
