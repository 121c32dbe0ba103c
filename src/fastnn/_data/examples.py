"""Inputs together with what the network should answer."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._ranks import ALONE, Ranks
from .rows import CHUNK_VALUES, Rows, slices


class Form(NamedTuple):
    """What a plan must know of the examples that it will read."""

    x_source: np.dtype[Any]
    target_source: np.dtype[Any] | None  # None for class numbers
    weighted: bool


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """Some rows of the arrays, by number, so that taking a part or shuffling copies no data."""

    numbers: Array
    x: Rows
    labels: Array | None = None  # class numbers, if each row has exactly one
    targets: Rows | None = None  # what the loss reads, unless it reads the labels
    weights: Array | None = None
    ranks: Ranks = ALONE  # which hold the rest of the data

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: slice | Array) -> Examples:
        return self.numbered(self.numbers[which])

    def numbered(self, numbers: Array) -> Examples:
        return Examples(numbers, self.x, self.labels, self.targets, self.weights, self.ranks)

    @property
    def form(self) -> Form:
        return Form(
            self.x.source,
            None if self.targets is None else self.targets.source,
            self.weights is not None,
        )

    @property
    def most_rows(self) -> int:
        """How many to feed at once, to keep the copies small."""
        copied = sum(
            rows.size for rows in (self.x, self.targets) if rows is not None and not rows.in_place
        )
        return max(1, min(1 << 16, CHUNK_VALUES // max(copied, 1)))

    def parts(self, rows: int) -> Iterable[Examples]:
        if 0 < len(self.numbers) <= rows:
            return [self]
        return (self[part] for part in slices(len(self), max(1, rows)))

    def weighted(self, factors: Array) -> Examples:
        return replace(self, weights=factors if self.weights is None else factors * self.weights)

    def with_unit_mean_weight(self) -> Examples:
        if self.weights is None:
            return self
        mean = self.ranks.total(self.weights[self.numbers].sum()) / self.ranks.total(len(self))
        if not mean > 0:
            raise ValueError("Every row has a weight of 0; give at least one a weight above that.")
        return replace(self, weights=self.weights / mean)

    def that_count(self) -> Examples:
        return self if self.weights is None else self[self.weights[self.numbers] > 0]

    def feed(self, dtype: np.dtype[Any]) -> dict[str, Array]:
        """A plan's arrays for these rows, with room for each one's loss and hit."""
        numbers = np.ascontiguousarray(self.numbers)
        arrays = self.x.feed("x", numbers) | {
            "loss": np.empty(len(self)),
            "hit": np.empty(len(self), dtype),
        }
        if self.targets is not None:
            arrays |= self.targets.feed("targets", numbers)
        elif self.labels is not None:
            arrays["labels"] = self.labels.take(numbers)
        if self.weights is not None:
            arrays["row_weights"] = self.weights[numbers].astype(dtype)
        return arrays
