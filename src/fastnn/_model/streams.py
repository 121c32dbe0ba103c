"""The random numbers that follow from a network's seed."""

from enum import IntEnum
from typing import cast

import numpy as np

from .._arrays import Array


class Stream(IntEnum):
    """A network's independent random streams."""

    WEIGHTS = 0
    SHUFFLE = 1
    SPLIT = 2
    RANKS = 3


def generator(seed: int, stream: Stream, counter: int = 0) -> np.random.Generator:
    """Streams are named by counters, so the counters are all there is to save."""
    return np.random.default_rng([seed, stream, counter])


class Shuffles:
    """An order for each epoch. It jumps along one stream: seeding would slow short epochs."""

    JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the golden ratio's share of the period

    def __init__(self, seed: int) -> None:
        self._rng = generator(seed, Stream.SHUFFLE)
        self._bits = cast("np.random.PCG64", self._rng.bit_generator)
        self._start = self._bits.state

    def of(self, values: Array, epoch: int) -> Array:
        self._bits.state = self._start
        self._bits.advance(epoch * self.JUMP)
        return self._rng.permutation(values)
