"""Turns what users pass into NumPy arrays of numbers, or says why it cannot."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._kernels import direct
from ._kernels.memory import aligned_bytes

type Array = NDArray[Any]


def as_array(value: Any, name: str) -> Array:
    """A view where possible. Masked entries are refused, as NumPy would reveal what they hide."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.any(value.mask):
        raise ValueError(
            f"{name} has a masked value in row {first_row(value.mask)}; "
            f"drop such rows, or pass {name}.filled(value)."
        )
    if is_pandas_list(value):
        _check_same_order(value, name)
    if hasattr(value, "detach"):  # a tensor that may be recording gradients
        value = value.detach()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give every row the same shape.") from error


def as_numbers(value: object, name: str) -> Array:
    """An array of real numbers or booleans, in whichever type and layout it came."""
    array = as_array(value, name)
    if array.dtype.kind == "c":
        where = f", first in row {first_row(array.imag != 0)}" if array.imag.any() else ""
        raise TypeError(
            f"{name} holds complex numbers{where}; pass {name}.real, np.abs({name}), "
            "or both parts as separate features."
        )
    if array.dtype.kind == "O":  # such as a table whose columns differ in type
        return _from_objects(array, name, getattr(value, "columns", ()))
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold numbers, but its type is {array.dtype}; convert it first."
        )
    return array


def is_pandas_list(value: object) -> bool:
    """Whether it is a list of Series or of DataFrames, each with labels along its last axis."""
    return isinstance(value, (list, tuple)) and bool(value) and hasattr(value[0], "iloc")


def contiguous(array: Array, dtype: Any) -> Array:
    """As the kernels read it; the array itself, if it is so already."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype, order="C")


def first_row(bad: Array) -> int:
    """The first row in which anything is true."""
    return int(np.unravel_index(np.argmax(bad), bad.shape)[0]) if bad.ndim else 0


def place(row: int, column: int, labels: Collection[object]) -> str:
    """Where a value is, for a message. Without `labels`, the column is left out."""
    return f"row {row}, column {list(labels)[column]!r}" if len(labels) else f"row {row}"


def aligned_zeros(size: int, dtype: Any) -> Array:
    vector: Array = aligned_bytes(size * np.dtype(dtype).itemsize).view(dtype)
    vector.fill(0)
    return vector


def aligned_copy(vector: Array) -> Array:
    copy: Array = aligned_bytes(vector.nbytes).view(vector.dtype)
    if direct.conform((vector, copy), False):
        direct.copy(vector, copy)
    else:
        copy[:] = vector
    return copy


def norm(values: Array) -> float:
    """Of contiguous floats, in one threaded pass. It is no less than any of them, or else NaN."""
    return math.sqrt(direct.matmul(values.reshape(1, -1), values.reshape(-1, 1))[0, 0])


def _check_same_order(rows: Sequence[Any], name: str) -> None:
    """NumPy would stack them by position. Other labels are fine, as in windows of a time series."""
    first = rows[0].axes[-1]
    for number, row in enumerate(rows):
        own = row.axes[-1] if hasattr(row, "iloc") else first
        if own.equals(first) or not 0 < len(own) == len(first):
            continue
        if own[0] in first and first[0] in own and set(own) == set(first):
            raise ValueError(
                f"{name}[{number}] has the labels of {name}[0] in another order; "
                "reindex them alike, or pass each one's to_numpy() if that is meant."
            )


def _from_objects(array: Array, name: str, columns: Any) -> Array:
    kinds = set(map(type, array.flat))
    unfit = {
        k for k in kinds if issubclass(k, str | bytes | np.ndarray) or not hasattr(k, "__float__")
    }
    if not unfit:
        return array.astype(np.float64)
    position = next(i for i, item in enumerate(array.flat) if type(item) in unfit)
    if not array.ndim:
        raise TypeError(
            f"{name} must be an array, but it is a {type(array.item()).__name__}; "
            "pass its rows as one."
        )
    where = place(*divmod(position, array.size // len(array)), columns) + "," * bool(len(columns))
    raise TypeError(
        f"{name} must hold numbers, but {where} has {array.flat[position]!r}; "
        "encode text as numbers, and fill or drop missing values."
    )
