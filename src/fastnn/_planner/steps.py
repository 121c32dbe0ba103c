"""The planner's vocabulary: buffers, the steps that use them, and stages of steps."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Work is counted in multiply-adds. Moving one value through the cache takes about as long as this:
MOVE_WORK = 6
EXP_WORK = 40  # and taking its exponential


class Per(Enum):
    """What a buffer has one entry for."""

    CALL = auto()
    BATCH = auto()
    ROW = auto()
    SHARE = auto()


@dataclass(eq=False, repr=False)
class Buffer:
    """`size` bytes for each entry, in the arena or at `offset` in the caller's `array`."""

    size: int
    per: Per
    array: str | None = None
    offset: int = 0


CLOCK = Buffer(32, Per.BATCH, "clock")


def clock_for(
    batches: int, *, seed: int, draws: int, step: int = 0, learning_rate: Any = 0.0
) -> NDArray[np.float64]:
    """The `batch_clock` of kernel.h for some batches, given the counters of the first."""
    clock = np.empty((batches, 4))
    clock[:] = step, 0, seed % (1 << 53), draws
    clock[:, 1] = learning_rate
    if batches > 1:
        clock[:, ::3] += np.arange(batches)[:, None]
    return clock


class Role(Enum):
    FOLD = auto()  # makes weights from others, for a cache
    PREPARE = auto()  # depends on the weights alone
    ROWS = auto()  # treats each row by itself
    SUM = auto()  # sums over the rows into `dweight`
    BARRIER = auto()  # needs every earlier step done for the whole batch
    LAST = auto()  # needs every step of another role done


@dataclass(eq=False, repr=False)
class Step:
    """One kernel call. `work` is for each row if the role is ROWS or SUM, and otherwise in all."""

    kernel: str
    role: Role
    work: float
    operands: dict[str, Buffer]
    options: dict[str, Any] = field(default_factory=dict)
    positions: int = 1  # how many times one row meets each weight
    whole_batch: bool = False  # too dear to repeat for every block of rows
    shares: int = 1  # of a step over rows that splits its own sums, and so needs its own stage
    may_update: bool = False  # a gradient that is large enough to be used while in the cache
    in_one_piece: bool = False  # a sum that does update its weights, and so must never have slabs
    merger: str = "sum_slabs"  # the kernel that combines a sum's slabs
    seldom_read: str = ""  # an operand that takes no room in the cache


@dataclass(eq=False, repr=False)
class Stage:
    """Steps that run between two waits; see `Stage` in executor.pxd."""

    steps: list[Step]
    work: float
    shares: int = 1
    block: int = 0
