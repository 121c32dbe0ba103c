"""An array of rows, read in place or converted a chunk at a time, never copied whole if large."""

import functools
import math
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from .._arrays import Array, as_numbers, contiguous, is_pandas_list, norm, place
from .._kernels.sources import GATHERED
from .._planner.program import Shape
from .._ranks import ALONE, Ranks

CHUNK_VALUES = 1 << 20
SMALL_VALUES = 1 << 22  # up to this many are converted once, not in every epoch


class Rows:
    def __init__(self, array: Array, name: str, labels: Collection[object] = ()) -> None:
        """The `name`, and a table's column `labels`, are for messages."""
        self.name, self._labels = name, labels
        self.size = math.prod(array.shape[1:])
        self.source = _source_for(array.dtype)
        flags = array.flags
        self.in_place = array.dtype == self.source and flags.c_contiguous and flags.aligned
        if not self.in_place and array.size <= SMALL_VALUES:
            array, self.in_place = contiguous(array, self.source), True
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, which: slice | Array) -> Array:
        """Some rows, as the kernels can read them."""
        return contiguous(self.array[which], self.source)

    def feed(self, key: str, which: Array) -> dict[str, Array]:
        """A plan's arrays for the rows with these numbers."""
        if self.in_place:
            return {key: self.array, f"{key}_index": which}
        return {key: self.take(which), f"{key}_index": np.arange(len(which))}

    def chunks(self, values: int = CHUNK_VALUES) -> Iterator[slice]:
        return slices(len(self), max(1, values // self.size))

    def check_finite(self, dtype: np.dtype[Any]) -> None:
        """Refuse NaN, infinity, and numbers too large for `dtype`."""
        if self.array.dtype.kind != "f":
            return
        largest = float(np.finfo(dtype).max)
        for chunk in self.chunks(CHUNK_VALUES * (16 if self.in_place else 1)):
            values = self.take(chunk)
            if norm(values) <= largest:  # which clears nearly all data
                continue
            bad = ~(np.abs(values) <= np.float64(largest))
            if not bad.any():
                continue
            row, column = divmod(int(bad.argmax()), self.size)
            where, value = place(chunk.start + row, column, self._labels), values[bad][0]
            mend = "drop or fill such rows"
            if np.isfinite(value):
                mend = f'that is too large for {dtype}, so rescale it or use dtype="float64"'
            raise ValueError(f"{self.name} has {value} in {where}; {mend}.")


def slices(total: int, length: int) -> Iterator[slice]:
    return (slice(start, min(start + length, total)) for start in range(0, total, length))


def input_rows(
    x: object,
    shape: Shape,
    columns: tuple[str, ...] | None,
    name: str,
    last_resort: str = "select the same features, or build the network with another input_shape",
) -> Rows:
    """x as rows of `shape`, whose last axis may be left out if it is 1.

    `columns` are the fit's labels: empty if it had none, and None before any fit.
    """
    may_be_table = type(x) is not np.ndarray
    if may_be_table and columns is not None:
        check_columns(x, columns, name)
    array = as_numbers(x, name)
    if may_be_table and hasattr(x, "to_frame") and len(array) > 1 and array.shape == shape:
        raise ValueError(f"{name} is a Series, which looks like one row; pass {name}.to_frame().T.")
    if array.ndim and shape in (array.shape[1:], (*array.shape[1:], 1)):
        return Rows(array, name, getattr(x, "columns", ()) if may_be_table else ())
    if array.shape == (0,):
        return Rows(array.reshape(0, *shape), name)
    raise ValueError(
        f"The network needs rows of shape {shape}, so {name} must be {_batched(shape)}, "
        f"but it is {array.shape}{_mend(array.shape, shape, name) or '; ' + last_resort}."
    )


def column_names(table: object) -> tuple[str, ...] | None:
    """A table's column labels, such as names or wavelengths. 0, 1, 2... are only positions."""
    labels = list(getattr(table, "columns", ()))
    numbered = hasattr(table, "iloc") and labels != list(range(len(labels)))
    named = numbered or any(isinstance(label, str) for label in labels)
    return tuple(map(str, labels)) if named else None


def check_columns(table: Any, columns: tuple[str, ...], name: str) -> None:
    """Refuse other labels than the fit's, or another order of them or of mere positions."""
    if not hasattr(table, "columns"):
        if columns and is_pandas_list(table):
            _check_row_labels(table[0], columns, name)
        return
    labels = {str(label): label for label in table.columns} if hasattr(table, "iloc") else {}
    given = column_names(table) or tuple(labels)
    expected = columns or tuple(map(str, range(len(given))))
    if given == expected or not (set(given) == set(expected) or (columns and column_names(table))):
        return
    mend = "rename or add them"
    if set(given) >= set(expected):
        mend = f"pass {name}[{_brief([labels.get(column, column) for column in expected])}]"
    if not columns:
        mend += f", or {name}.to_numpy() if this order is meant"
    # Long lists are shown from where they part.
    start = len(list(takewhile(bool, map(operator.eq, given, expected, strict=False))))
    start *= len(given) > 12
    raise ValueError(
        f"{name} has the columns {_brief(given, start)}, "
        f"but the fit had {_brief(expected, start)}; {mend}."
    )


def _check_row_labels(row: Any, columns: tuple[str, ...], name: str) -> None:
    """Refuse a Series that has the fit's columns in another order."""
    given = tuple(map(str, row.axes[-1].tolist()))
    if given != columns and set(given) == set(columns):
        raise ValueError(
            f"{name}[0] has the labels {_brief(given)}, but the fit had the columns "
            f"{_brief(columns)}; reindex the rows in that order."
        )


def _brief(labels: Sequence[object], start: int = 0) -> str:
    shown = map(repr, labels[start : start + 12])
    return f"[{', '.join([*['...'] * (start > 0), *shown, *['...'] * (len(labels) > start + 12)])}]"


def mean_and_scale(
    chunks: Iterable[Array], channels: int, ranks: Ranks = ALONE, *, of_targets: bool = False
) -> tuple[Array, Array]:
    """Each channel's mean and 1 / its standard deviation, or 1 if it is constant.

    A small constant target is scaled by its own size, so that errors do not swamp it.
    """
    count, mean, squares, origin = 0, np.zeros(channels), np.zeros(channels), None
    for chunk in chunks:
        # Measuring from the first value keeps the digits, and a constant exactly constant.
        if origin is None:
            origin = chunk.reshape(-1, channels)[0].astype(np.float64)
        values = np.subtract(chunk.reshape(-1, channels).T, origin[:, None], order="C")
        added, added_mean = values.shape[1], values.mean(axis=1)
        values -= added_mean[:, None]
        gap, share = added_mean - mean, added / (count + added)
        squares += np.einsum("ij,ij->i", values, values) + gap * gap * count * share
        mean += gap * share
        count += added
    parts = ranks.gather(None if origin is None else (count, mean + origin, squares))
    if not any(parts):
        raise ValueError("Every row has a weight of 0; give at least one a weight above that.")
    counts, means, all_squares = map(np.array, zip(*filter(None, parts), strict=True))
    shares = counts[:, None] / counts.sum()
    mean = means[0] + (shares * (means - means[0])).sum(axis=0)
    deviation = np.sqrt((all_squares / counts.sum() + shares * (means - mean) ** 2).sum(axis=0))
    size = np.abs(mean)
    unit = np.where(of_targets & (size > 1e-30) & (size < 1), size, 1)
    return mean, 1 / np.where(deviation > 1e-15 * size, deviation, unit)


@functools.cache
def _source_for(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest type that the kernels read and that loses nothing."""
    return next((source for source in GATHERED if np.can_cast(dtype, source)), GATHERED[-1])


def _batched(shape: Shape) -> str:
    return f"({', '.join(['n', *map(str, shape)])})"


def _mend(given: Shape, shape: Shape, name: str) -> str:
    if shape in (given, (*given, 1)):
        return f", which looks like a single row; pass {name}[None]"
    if len(shape) > 1 and given[1:] == (shape[-1], *shape[:-1]):
        return f", which looks channels-first; pass np.moveaxis({name}, 1, -1)"
    if given and math.prod(given[1:]) == math.prod(shape):
        return f"; if its values are in that order, pass {name}.reshape({(-1, *shape)})"
    if given[::-1][1:] == shape:
        return f", which looks transposed; pass {name}.T"
    return ""
