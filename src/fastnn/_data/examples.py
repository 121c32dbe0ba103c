"""Inputs together with what the network should answer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .rows import CHUNK_VALUES, Rows


class Form(NamedTuple):
    """What a plan must know of the examples that it will read."""

    x_source: np.dtype[Any]


@dataclass(frozen=True)
class Examples:
    x: Rows
    labels: Array  # class numbers

    def __len__(self) -> int:
        return len(self.x)

    @property
    def form(self) -> Form:
        return Form(self.x.source)

    @property
    def most_rows(self) -> int:
        """How many to feed at once, to keep the copies small."""
        return 1 << 16 if self.x.in_place else max(1, CHUNK_VALUES // self.x.size)

    def feed(self, which: Array) -> dict[str, Array]:
        """A plan's arrays for these rows, with room for each one's loss and hit."""
        results = {"loss": np.empty(len(which)), "hit": np.empty(len(which), bool)}
        return self.x.feed("x", which) | {"labels": self.labels[which]} | results
