"""Where an epoch's examples come from: arrays, or an iterable of batches."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from .._data.examples import Examples
from .._data.schema import Schema
from .._model.streams import Shuffles
from .sampling import ClassWeight, with_class_weights

PREVIEW_ROWS, PREVIEW_VALUES = 10_000, 1 << 22


class Source(Protocol):
    rows: int | None  # in an epoch, if that is known
    steps: int | None

    def survey(self) -> Iterable[Examples]:
        """The examples from which to measure statistics."""

    def epoch(self, number: int) -> Iterable[tuple[Examples, int]]:
        """Runs of examples, each with its batch size."""


class Arrays:
    def __init__(
        self, examples: Examples, batch_size: int, seed: int | None, no_lone_row: bool
    ) -> None:
        """`seed` shuffles. With `no_lone_row`, a last batch of one row joins the one before."""
        self.examples, self.batch_size = examples, batch_size
        self._shuffles = None if seed is None else Shuffles(seed)
        self._batch_size = min(batch_size, len(examples))
        joined = no_lone_row and len(examples) % self._batch_size == 1
        self._tail = (self._batch_size + 1) * joined
        self.rows: int | None = len(examples)
        self.steps: int | None = -(-len(examples) // self._batch_size) - joined

    def survey(self) -> Iterable[Examples]:
        return [self.examples]

    def shuffled(self, epoch: int) -> Examples:
        if self._shuffles is None:
            return self.examples
        return self.examples.numbered(self._shuffles.of(self.examples.numbers, epoch))

    def epoch(self, number: int) -> Iterable[tuple[Examples, int]]:
        examples = self.shuffled(number)
        if not self._tail:
            return [(examples, self._batch_size)]
        cut = len(examples) - self._tail
        runs = (examples[:cut], self._batch_size), (examples[cut:], self._tail)
        return [run for run in runs if len(run[0])]


class Batches:
    """Tuples of (x, y) or (x, y, sample_weight). What has no length may be readable only once, so
    its first batches are kept, and stand for it in surveys."""

    def __init__(self, batches: Any, schema: Schema, class_weight: ClassWeight) -> None:
        if not isinstance(batches, Iterable) or hasattr(batches, "shape"):
            raise TypeError("y is missing; call fit(x, y), or pass an iterable of (x, y) batches.")
        if class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs arrays; with batches, pass {label: weight}.'
            )
        self.once = isinstance(batches, Iterator)
        self.rows: int | None = None
        self.steps = _length(batches)
        self._batches = self._preview = self._next_epoch = batches
        self._class_weight = class_weight
        if self.once or self.steps is None:
            rest = iter(batches)
            self._preview = _first_batches(rest)
            self._next_epoch = itertools.chain(self._preview, rest)
        is_fixed = schema.flat_targets is not None
        self.schema = schema if is_fixed else schema.fixed_by(_checked(self._preview))
        if isinstance(batches, Sequence):  # these can be checked before any weight changes
            for _ in self.survey():
                pass

    def survey(self) -> Iterator[Examples]:
        return self._read(self._preview)

    def epoch(self, number: int) -> Iterator[tuple[Examples, int]]:
        batches, self._next_epoch, count = self._next_epoch, self._batches, 0
        for examples in self._read(batches):
            count += 1
            yield examples, len(examples)
        if self.steps and count < self.steps:
            raise ValueError(
                f"The iterable has a length of {self.steps} but gave {count} batches, "
                "as if it could be read only once; pass iter(batches)."
            )

    def _read(self, batches: Iterable[Any]) -> Iterator[Examples]:
        for number, batch in enumerate(_checked(batches)):
            try:
                examples = self.schema.examples(*batch)
            except (TypeError, ValueError) as error:
                raise type(error)(f"In batch {number}: {error}") from None
            yield with_class_weights(examples, self.schema, self._class_weight)


def _length(batches: Any) -> int | None:
    try:
        return len(batches)
    except TypeError:  # some wrappers have a __len__ that fails
        return None


def _checked(batches: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    number = -1
    for number, batch in enumerate(batches):
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3) or not np.ndim(batch[0]):
            raise TypeError(
                "Without y, fit needs batches that are (x, y) or (x, y, sample_weight), but batch "
                f"{number} is neither; pass y, or yield such tuples."
            )
        yield tuple(batch)
    if number < 0:
        raise ValueError("There are no batches; pass an iterable that gives some in every epoch.")


def _first_batches(batches: Iterator[Any]) -> list[tuple[Any, ...]]:
    """Copies, because a generator may fill the same arrays again."""
    first, rows, values = [], 0, 0
    for batch in _checked(batches):
        first.append(copy.deepcopy(batch))
        rows, values = rows + len(batch[0]), values + int(np.prod(np.shape(batch[0])))
        if rows >= PREVIEW_ROWS or values >= PREVIEW_VALUES:
            break
    return first
