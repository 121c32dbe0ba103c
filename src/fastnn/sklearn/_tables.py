"""From scikit-learn's tables, dense or sparse, to a network's rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from .._arrays import Array
from .._data.examples import Examples
from .._data.rows import Rows
from .._model.architecture import checked_shape
from .._planner.program import Shape

MOST_ROUNDED_VALUES = 1 << 25


class SparseRows(Rows):
    """A CSR matrix, made dense a chunk at a time."""

    def __init__(self, matrix: Any, name: str) -> None:
        super().__init__(matrix[:0].toarray(), name)
        self.array, self.in_place = matrix, False

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def take(self, which: slice | Array) -> Array:
        matrix: Any = self.array
        return np.asarray(matrix[which].toarray(), self.source, order="C")


def as_rows(table: Any) -> Rows:
    return SparseRows(table, "X") if issparse(table) else Rows(table, "X")


def rounded_once(examples: Examples, dtype: np.dtype[Any]) -> Examples:
    """With a wider x rounded to `dtype`, as each epoch would round it again."""
    x = examples.x
    if x.in_place and x.source.itemsize > dtype.itemsize and x.array.size <= MOST_ROUNDED_VALUES:
        return replace(examples, x=Rows(x.array.astype(dtype), x.name))
    return examples


def row_shape(input_shape: int | Sequence[int] | None, features: int) -> Shape:
    shape = checked_shape(features if input_shape is None else input_shape)
    if math.prod(shape) != features:
        raise ValueError(
            f"input_shape {shape} holds {math.prod(shape)} values, but X has {features} features; "
            "pass the shape of one row before it was flattened."
        )
    return shape


def flat_like(outputs: Array, table: Any) -> Array:
    """The outputs as a table: of float32 if the one they came from is, and otherwise float64."""
    dtype = np.float32 if table.dtype == np.float32 else np.float64
    return outputs.reshape(len(outputs), -1).astype(dtype, copy=False)


def drawn_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
