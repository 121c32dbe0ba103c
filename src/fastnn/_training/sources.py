"""Where an epoch's examples come from: arrays, or an iterable of batches."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Protocol

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._data.labels import class_numbers, label_array
from .._data.schema import Schema
from .._model.metrics import true_classes
from .._model.state import Stream, generator
from .._options import real_number

ClassWeight = Mapping[Any, float] | str | None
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
        self._examples, self._batch_size, self._seed = (
            examples,
            min(batch_size, len(examples)),
            seed,
        )
        joined = no_lone_row and len(examples) % self._batch_size == 1
        self._tail = (self._batch_size + 1) * joined
        self.rows: int | None = len(examples)
        self.steps: int | None = -(-len(examples) // self._batch_size) - joined

    def survey(self) -> Iterable[Examples]:
        return [self._examples]

    def epoch(self, number: int) -> Iterable[tuple[Examples, int]]:
        examples = self._examples
        if self._seed is not None:
            examples = examples[
                generator(self._seed, Stream.SHUFFLE, number).permutation(len(examples))
            ]
        cut = len(examples) - self._tail
        return [
            run
            for run in ((examples[:cut], self._batch_size), (examples[cut:], self._tail))
            if len(run[0])
        ]


class Batches:
    """Tuples of (x, y) or (x, y, sample_weight). An iterator can be read only once, so its first
    batches stand for it in surveys."""

    def __init__(self, batches: Any, schema: Schema, class_weight: ClassWeight) -> None:
        if not isinstance(batches, Iterable) or hasattr(batches, "shape"):
            raise TypeError("y is missing; call fit(x, y), or pass an iterable of (x, y) batches.")
        if class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs arrays; with batches, pass {label: weight}.'
            )
        self.once = isinstance(batches, Iterator)
        self.rows: int | None = None
        self.steps: int | None = len(batches) if isinstance(batches, Sized) else None
        self._preview, self._class_weight = batches, class_weight
        if self.once:
            self._preview = _first_batches(batches)
            batches = itertools.chain(self._preview, batches)
        self._batches = batches
        is_fixed = schema.flat_targets is not None
        self.schema = schema if is_fixed else schema.fixed_by(_checked(self._preview))

    def survey(self) -> Iterator[Examples]:
        return self._read(self._preview)

    def epoch(self, number: int) -> Iterable[tuple[Examples, int]]:
        return ((examples, len(examples)) for examples in self._read(self._batches))

    def _read(self, batches: Iterable[Any]) -> Iterator[Examples]:
        for number, batch in enumerate(_checked(batches)):
            examples = self.schema.examples(*batch, prefix=f"batch {number}'s ")
            yield with_class_weights(examples, self.schema, self._class_weight)


def _checked(batches: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    number = -1
    for number, batch in enumerate(batches):
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3) or not np.ndim(batch[0]):
            raise TypeError(
                "Without y, fit needs batches that are (x, y) or (x, y, sample_weight), "
                f"but batch {number} "
                "is neither; pass y, or yield such tuples."
            )
        yield tuple(batch)
    if number < 0:
        raise ValueError("There are no batches; pass an iterable that gives some in every epoch.")


def _first_batches(batches: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Copies, because a generator may fill the same arrays again."""
    first, rows, values = [], 0, 0
    for batch in _checked(batches):
        first.append(copy.deepcopy(batch))
        rows, values = rows + len(batch[0]), values + int(np.prod(np.shape(batch[0])))
        if rows >= PREVIEW_ROWS or values >= PREVIEW_VALUES:
            break
    return first


def split(
    examples: Examples, schema: Schema, fraction: float, seed: int
) -> tuple[Examples, Examples]:
    """Training and validation parts, drawn within each class, and the same in every fit."""
    fraction = real_number(fraction, "validation_fraction", 0, 1, strictly=True)
    order = generator(seed, Stream.SPLIT).permutation(len(examples))
    held = np.zeros(len(examples), bool)
    if schema.class_count:
        classes = true_classes(examples)
        order = order[np.argsort(classes[order], kind="stable")]
    held[order] = np.diff(np.floor(np.arange(len(order) + 1) * fraction + 0.5)) > 0
    if schema.class_count:  # no class may vanish from training
        _, firsts = np.unique(classes, return_index=True)
        held[firsts[~np.isin(classes[firsts], classes[~held])]] = False
    if held.all() or not held.any():
        raise ValueError(
            f"validation_fraction={fraction} of {len(examples)} rows leaves one part empty; "
            "change it, or use more rows."
        )
    parts = examples[~held], examples[held]
    if examples.weights is None:
        return parts
    return parts[0].weighted(1, schema.dtype), parts[1].weighted(1, schema.dtype)


def with_class_weights(examples: Examples, schema: Schema, class_weight: ClassWeight) -> Examples:
    if class_weight is None:
        return examples
    if not schema.class_count:
        raise ValueError("class_weight needs one class for each row; use sample_weight instead.")
    classes = true_classes(examples)
    weights: Array = np.ones(schema.class_count)
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            place = class_numbers(
                label_array([label], "class_weight"), schema.labels, "class_weight"
            )
            weights[place] = real_number(weight, f"class_weight[{label!r}]")
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights /= np.bincount(classes, minlength=len(weights)).clip(1)
    else:
        raise ValueError(
            f'class_weight must be "balanced" or {{label: weight}}, but got {class_weight!r}.'
        )
    factors = np.zeros(len(examples.x))
    factors[examples.numbers] = weights[classes]
    return examples.weighted(factors, schema.dtype)
