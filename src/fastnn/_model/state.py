"""Everything about a network that training changes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._arrays import Array, aligned_copy, aligned_zeros
from .._data.schema import Schema
from .._optimizers import Optimizer
from .._options import whole_number
from .architecture import Architecture
from .streams import Stream, generator
from .trace import Slot

COUNTERS = (
    "seed",
    "steps",
    "epochs",
    "moment_steps",
    "schedule_steps",
    "schedule_epochs",
    "damping_level",
)


class Coder(NamedTuple):
    """What makes a network an autoencoder. Layer 1 is a Standardize, and the outputs are flat."""

    encoder_layers: int
    scale: str | float  # "range", "std" or the divisor


@dataclass(eq=False, repr=False)
class State:
    """A network never changes the state it holds, but replaces it. So predictions need no lock,
    and a fit that fails leaves no trace."""

    schema: Schema
    weights: Array
    statistics: Array
    measured: frozenset[str] = frozenset()  # the layers, and "target", whose statistics are settled
    optimizer: Optimizer | None = None
    moments: dict[str, Array] = field(default_factory=dict)
    _: KW_ONLY
    coder: Coder | None = None
    seed: int
    steps: int = 0
    epochs: int = 0
    moment_steps: int = 0  # since the kind of optimiser last changed
    schedule_steps: int = 0  # since its settings last changed
    schedule_epochs: int = 0
    damping_level: int = 0  # Newton's, once it has begun
    cache: Array | None = field(default=None, init=False)  # the weights, packed for prediction

    @staticmethod
    def initial(architecture: Architecture, seed: int) -> State:
        seed = whole_number(seed, "seed", 0)
        rng = generator(seed, Stream.WEIGHTS)
        weights = aligned_zeros(architecture.weights.size, architecture.dtype)
        statistics = np.zeros(architecture.statistics.size)
        for vector, slots in (
            (weights, architecture.weights),
            (statistics, architecture.statistics),
        ):
            for slot in slots.values():
                vector[slot.span] = slot.start.draw(rng, slot.span.stop - slot.span.start)
        return State(architecture.schema(), weights, statistics, seed=seed)

    def copy(self) -> State:
        return replace(
            self,
            weights=aligned_copy(self.weights),
            statistics=self.statistics.copy(),
            moments={name: aligned_copy(moment) for name, moment in self.moments.items()},
        )

    def arrays(self) -> dict[str, Array]:
        """Under the names by which plans know them."""
        return {"weights": self.weights, "statistics": self.statistics}


def named(vector: Array, slots: Mapping[str, Slot]) -> dict[str, Array]:
    """Copies of the arrays in a flat vector."""
    return {name: vector[slot.span].reshape(slot.shape).copy() for name, slot in slots.items()}
