"""Everything about a network that training changes."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from .._arrays import Array, aligned_copy, aligned_zeros
from .._optimizers import Optimizer
from .architecture import Architecture
from .trace import Slots


class Stream(IntEnum):
    """A network's independent random streams."""

    WEIGHTS = 0
    SHUFFLE = 1


def generator(seed: int, stream: Stream, counter: int = 0) -> "np.random.Generator":
    """Streams are named by counters, so the counters are all there is to save."""
    return np.random.default_rng([seed, stream, counter])


@dataclass(eq=False)
class State:
    """A network never changes the state it holds, but replaces it. So predictions need no lock,
    and a fit that fails leaves no trace."""

    seed: int
    weights: Array
    statistics: Array
    measured: frozenset[str] = frozenset()  # the Standardize layers that have seen data
    classes: Array | None = None
    columns: tuple[str, ...] | None = None
    optimizer: Optimizer | None = None
    moments: dict[str, Array] = field(default_factory=dict)
    moment_steps: int = 0
    epochs: int = 0
    cache: Array | None = field(default=None, init=False)  # the weights, packed for prediction

    @staticmethod
    def initial(architecture: Architecture, seed: int) -> "State":
        rng = generator(seed, Stream.WEIGHTS)
        weights = aligned_zeros(architecture.weights.size, architecture.dtype)
        statistics = np.zeros(architecture.statistics.size)
        for vector, slots in ((weights, architecture.weights), (statistics, architecture.statistics)):
            for slot in slots.values():
                vector[slot.span] = slot.start.draw(rng, slot.span.stop - slot.span.start)
        return State(seed, weights, statistics)

    def copy(self) -> "State":
        return replace(
            self,
            weights=aligned_copy(self.weights),
            statistics=self.statistics.copy(),
            moments={name: aligned_copy(moment) for name, moment in self.moments.items()},
        )

    def arrays(self) -> dict[str, Array]:
        """Under the names by which plans know them."""
        return {"weights": self.weights, "statistics": self.statistics}


def named(vector: Array, slots: Slots) -> dict[str, Array]:
    """Copies of the arrays in a flat vector."""
    return {name: vector[slot.span].reshape(slot.shape).copy() for name, slot in slots.items()}
