"""Turns a table into the matrix that a regression reads, in the same way every time."""

import numbers
import re
import warnings
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, as_numbers, first_row
from .._data.rows import CHUNK_VALUES, check_columns, column_names, slices
from .._kernels.sources import SOURCES
from .._ranks import ALONE, Ranks

MOST_LEVELS = 1000
FEW_LEVELS = 20  # more, in a text column, may be numbers or identifiers

type Matrix = Any  # an array of one of `SOURCES`, or SciPy's canonical sparse rows of doubles


class Columns(NamedTuple):
    width: int
    given: tuple[str, ...] | None = None  # the table's own names
    levels: dict[int, list[Any]] | None = None  # of those of its columns that become indicators

    @property
    def names(self) -> list[str]:
        if self.given is None:
            return [f"x{number}" for number in range(self.width)]
        levels = self.levels or {}
        return [
            name if level is None else f"{name}[{level}]"
            for number, name in enumerate(self.given)
            for level in (levels[number][1:] if number in levels else [None])
        ]

    def matrix(self, x: Any) -> Matrix:
        """Of more rows like those that these columns came from."""
        if _is_series(x) and self.given and len(self.given) == 1:
            x = x.to_frame(self.given[0] if x.name is None else x.name)
        given = _names(x, bool(self.levels))
        # An array as wide as the table could hold either its levels or their indicators.
        is_coded = any(levels != [0, 1] for levels in (self.levels or {}).values())
        if is_coded and not given and np.shape(x)[1:] == (len(self.given or ()),):
            raise TypeError(
                "The fit turned categories into indicators, so x must be a DataFrame with the "
                f"columns {list(self.given or ())}, but it is a {type(x).__name__}."
            )
        check_columns(x, self.given or (), "x")
        matrix = _with_indicators(x, self.levels) if self.levels and given else _as_matrix(x)
        if matrix.shape == (0, 1):
            return np.empty((0, self.width))
        if matrix.shape[1] != self.width:
            mend = "for a single row, pass [x]" if np.ndim(x) == 1 else "select the same features"
            raise ValueError(f"x must be (n, {self.width}), but it is {np.shape(x)}; {mend}.")
        return matrix

    def check_finite(self, matrix: Matrix) -> None:
        if isinstance(matrix, np.ndarray):
            chunks = slices(len(matrix), max(1, CHUNK_VALUES // max(self.width, 1)))
            chunk = next((chunk for chunk in chunks if not np.isfinite(matrix[chunk]).all()), None)
            if chunk is None:
                return
            row, column = np.argwhere(~np.isfinite(matrix[chunk]))[0] + (chunk.start, 0)
        elif np.isfinite(matrix.data).all():
            return
        else:
            at = np.argmin(np.isfinite(matrix.data))
            row, column = np.searchsorted(matrix.indptr, at, "right") - 1, matrix.indices[at]
        where = repr(self.names[column]) if self.given else column
        raise ValueError(
            f"x has {matrix[row, column]} in row {row}, column {where}; drop or fill such rows."
        )


def read_table(x: Any, ranks: Ranks = ALONE) -> tuple[Columns, Matrix]:
    x = x.to_frame() if _is_series(x) else x
    if ranks.count > 1:
        kinds = [(name, kind.kind) for name, kind in x.dtypes.items()] if _is_frame(x) else None
        ranks.agree(
            {"columns": (np.shape(x)[1:], kinds), "use of sparse matrices": hasattr(x, "tocsr")}
        )
    levels = _find_levels(x, ranks) if _is_frame(x) else None
    matrix = _with_indicators(x, levels) if levels else _as_matrix(x)
    ranks.agree({"levels": levels})
    return Columns(matrix.shape[1], _names(x, bool(levels)), levels or None), matrix


def dense_rows(matrix: Matrix, rows: slice) -> Array:
    return np.asarray(
        matrix[rows] if isinstance(matrix, np.ndarray) else matrix[rows].toarray(), float
    )


def _is_frame(x: Any) -> bool:
    return hasattr(x, "iloc") and x.ndim == 2


def _is_series(x: Any) -> bool:
    return hasattr(x, "iloc") and x.ndim == 1


def _names(x: Any, has_levels: bool) -> tuple[str, ...] | None:
    """Indicators need names, even if their columns have only positions."""
    return tuple(map(str, x.columns)) if _is_frame(x) and has_levels else column_names(x)


def _as_matrix(x: Any) -> Matrix:
    """A view where the kernels can read one. A vector is one feature."""
    if hasattr(x, "tocsr") and x.ndim == 2:
        return _sparse_rows(x)
    if _is_frame(x) and not all(
        isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in x.dtypes
    ):
        return _with_indicators(x, {})
    array = as_numbers(x, "x")
    if array.ndim not in (1, 2):
        raise ValueError(
            f"x must be (rows, features), but it is {array.shape}; pass x.reshape(len(x), -1)."
        )
    array = array.view(np.uint8) if array.dtype.kind == "b" else array
    if array.dtype not in SOURCES or not array.flags.aligned:
        array = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    return array if array.ndim == 2 else array[:, None]


def _sparse_rows(x: Any) -> Matrix:
    as_numbers(np.empty(0, x.dtype), "x")
    if x.shape[1] >= 1 << 31:
        raise ValueError(
            f"x has {x.shape[1]:,} columns; keep it below 2**31 by dropping empty ones."
        )
    rows = x.tocsr()
    # A new object around the same arrays. The kernels trust its indices.
    rows = type(rows)((rows.data.astype(float, copy=False), rows.indices, rows.indptr), rows.shape)
    rows.check_format()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _find_levels(frame: Any, ranks: Ranks) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    rows = ranks.total(len(frame))
    for number, kind in enumerate(frame.dtypes):
        if kind.kind not in "bOU":
            continue
        column = frame.iloc[:, number]
        seen = list(dict.fromkeys(chain(*ranks.gather(column.dropna().unique().tolist()))))
        if not seen:  # every value is missing, which is refused later
            continue
        if hasattr(kind, "categories"):
            present = set(seen)
            found[number] = [level for level in kind.categories.tolist() if level in present]
        elif all(isinstance(value, bool | np.bool_) for value in seen):
            found[number] = [False, True]
        elif all(isinstance(value, str) for value in seen):
            found[number] = sorted(seen)
        elif not all(isinstance(value, numbers.Number) for value in seen):
            kinds = " and ".join(sorted({type(value).__name__ for value in seen}))
            raise TypeError(
                f"Column {column.name!r} holds {kinds}; make it all numbers or all text."
            )
        if len(found.get(number, ())) > MOST_LEVELS:
            raise ValueError(
                f"Column {column.name!r} has {len(seen):,} different values, and at most "
                f"{MOST_LEVELS:,} can become indicators; convert it to numbers, drop it, "
                "or pass a sparse matrix."
            )
        if doubt := _doubt(found.get(number, []), rows, hasattr(kind, "categories")):
            warnings.warn(f"Column {column.name!r} {doubt}.", stacklevel=4)
    return found


def _doubt(levels: list[Any], rows: int, is_declared: bool) -> str | None:
    """Why a column's indicators may not be what was meant."""
    if len(levels) == 1:
        return f"is constant, always {levels[0]!r}, so it gets no coefficient; drop it"
    if is_declared or len(levels) <= FEW_LEVELS:
        return None
    outcome = f'and becomes {len(levels) - 1} indicators; unless it is a "category", '
    words = [level for level in levels if not re.fullmatch(r"[-+\d.,\seE]*\d\s*", level)]
    if 2 * len(words) < len(levels):
        such = f", with {words[0]!r} among them," if words else ","
        return f"holds numbers as text{such} {outcome}convert it with pd.to_numeric"
    return f"differs in every row, {outcome}drop it" if len(levels) == rows else None


def _with_indicators(frame: Any, levels: dict[int, list[Any]]) -> Array:
    widths = [len(levels[i]) - 1 if i in levels else 1 for i in range(frame.shape[1])]
    matrix, start = np.empty((len(frame), sum(widths)), order="F"), 0
    for number, width in enumerate(widths):
        column = frame.iloc[:, number]
        if (missing := column.isna().to_numpy()).any():
            raise ValueError(
                f"x has a missing value in row {first_row(missing)}, column {column.name!r}; "
                "drop or fill such rows."
            )
        values = _level_numbers(column, levels[number]) if number in levels else None
        matrix[:, start : start + width] = (
            as_numbers(column, f"Column {column.name!r}")[:, None]
            if values is None
            else values[:, None] == np.arange(1, width + 1)
        )
        start += width
    return matrix


def _level_numbers(column: Any, levels: list[Any]) -> Array:
    codes, seen = column.factorize()
    known = {level: number for number, level in enumerate(levels)}
    found: Array = np.array([known.get(value, -1) for value in seen], int)[codes]
    if (found < 0).any():
        row = first_row(found < 0)
        raise ValueError(
            f"x has {column.iloc[row]!r} in row {row}, column {column.name!r}, "
            f"which the fit never saw; it knows {levels}."
        )
    return found
