"""What a network expects of users' arrays, and their conversion to checked examples."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, as_numbers, first_row
from .._planner.program import Shape
from .._ranks import ALONE, Ranks
from .examples import Examples
from .labels import checked_classes, class_numbers, infer_classes, label_array
from .rows import Rows, column_names, input_rows

REGRESSION_LOSSES = ("mse", "mae", "huber")
LOSSES = ("cross_entropy", "binary_cross_entropy", *REGRESSION_LOSSES)


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    input_shape: Shape
    output_shape: Shape
    loss: str
    dtype: np.dtype[Any]
    # The first fit fixes the rest.
    columns: tuple[str, ...] | None = None
    target_columns: tuple[str, ...] | None = None
    classes: Array | None = None
    flat_targets: bool | None = None  # they came without a last axis of 1

    @property
    def is_regression(self) -> bool:
        return self.loss in REGRESSION_LOSSES

    @property
    def class_count(self) -> int:
        """How many classes a row has one of; 0 for regression and for many labels at once."""
        outputs = math.prod(self.output_shape)
        if self.loss == "cross_entropy":
            return outputs
        return 2 if self.loss == "binary_cross_entropy" and outputs == 1 else 0

    @property
    def labels(self) -> Array:
        """The classes, or their numbers until a fit has fixed them."""
        return np.arange(self.class_count) if self.classes is None else self.classes

    @property
    def expected_columns(self) -> tuple[str, ...] | None:
        """Empty if the weights were fitted to mere positions, and None before any fit."""
        return self.columns if self.flat_targets is None else self.columns or ()

    def with_classes(self, classes: object) -> Schema:
        if not self.class_count:
            raise ValueError(
                "classes= needs one label for each row, "
                f'which this "{self.loss}" network has not; leave it out.'
            )
        given = checked_classes(classes, self.class_count)
        if self.classes is not None and given.tolist() != self.classes.tolist():
            raise ValueError(
                f"The first fit fixed the classes as {self.classes.tolist()}; "
                f"use with_head for a network with {given.tolist()}."
            )
        return replace(self, classes=given)

    def fixed_by(self, batches: Iterable[tuple[Any, ...]], ranks: Ranks = ALONE) -> Schema:
        """With whatever is still open taken from these (x, y) pairs."""
        schema = self
        seen: list[Array] = []
        for x, y, *_ in batches:
            if schema.flat_targets is None:
                flat = not schema.class_count and as_numbers(y, "y").ndim == len(self.output_shape)
                names = None if schema.class_count else column_names(y)
                schema = replace(
                    schema,
                    columns=schema.columns or column_names(x),
                    target_columns=names,
                    flat_targets=flat,
                )
            if schema.classes is not None or not schema.class_count:
                break
            labels = label_array(y, "y")
            if self._are_probabilities(labels):
                named = self.loss == "cross_entropy" and column_names(y)
                schema = schema.with_classes(list(y.columns) if named else schema.labels)
                break
            self._check_label_shape(labels, None, "y")
            seen.append(labels.ravel() if not seen else np.unique(labels))
        if ranks.count > 1:
            seen = [
                part for parts in ranks.gather([np.unique(own) for own in seen]) for part in parts
            ]
        if schema.classes is None and any(map(len, seen)):
            schema = replace(
                schema, classes=infer_classes(np.concatenate(seen), schema.class_count)
            )
        return schema

    def inputs(self, x: object, name: str = "x") -> Rows:
        return input_rows(x, self.input_shape, self.expected_columns, name)

    def examples(
        self, x: object, y: object, weights: object = None, *, prefix: str = ""
    ) -> Examples:
        rows, name = self.inputs(x, f"{prefix}x"), f"{prefix}y"
        if not len(rows):
            raise ValueError(f"{prefix}x has no rows; pass at least one.")
        rows.check_finite(self.dtype)
        labels, targets = None, None
        given = label_array(y, name) if self.class_count else None
        if given is None or self._are_probabilities(given):
            targets = self._targets(y, len(rows), name)
        else:
            self._check_label_shape(given, len(rows), name)
            labels = class_numbers(given.ravel(), self.labels, name)
            if self.loss == "binary_cross_entropy":
                targets = Rows(labels.astype(np.uint8)[:, None], name)
        factors = (
            None if weights is None else row_weights(weights, len(rows), f"{prefix}sample_weight")
        )
        return Examples(np.arange(len(rows)), rows, labels, targets, factors)

    def _are_probabilities(self, y: Array) -> bool:
        if self.loss == "cross_entropy":
            return y.shape[1:] == (self.class_count,)
        if y.dtype.kind != "f" or self.labels.tolist() != [0, 1]:
            return False
        return bool(((y >= 0) & (y <= 1)).all() and (y != np.floor(y)).any())

    def _check_label_shape(self, labels: Array, rows: int | None, name: str) -> None:
        if labels.ndim and labels.shape[1:] in ((), (1,)) and rows in (None, len(labels)):
            return
        count = "n" if rows is None else rows
        forms = f"({count},), a label for each row of x"
        if self.loss == "cross_entropy":
            forms += f", or ({count}, {self.class_count}), a probability for each output"
        raise ValueError(f"{name} must be {forms}, but it is {labels.shape}.")

    def _targets(self, y: object, count: int, name: str) -> Rows:
        shape = self.output_shape[-1:] if self.class_count else self.output_shape
        columns = self.target_columns or ()
        if self.loss == "cross_entropy":
            classes = tuple(map(str, self.labels.tolist()))
            named = self.labels.dtype.kind == "U" or set(column_names(y) or ()) == set(classes)
            columns = classes if named else ()
        targets = input_rows(y, shape, columns, name, "make the last layer give that shape")
        if len(targets) != count:
            raise ValueError(
                f"x has {count} rows but {name} has {len(targets)}; give each row its target."
            )
        targets.check_finite(self.dtype)
        if self.is_regression:
            return targets
        for chunk in targets.chunks():
            values = targets.take(chunk).reshape(-1, targets.size)
            bad, rule = np.asarray(((values < 0) | (values > 1)).any(axis=1)), "from 0 to 1"
            if self.loss == "cross_entropy":
                bad = bad | (np.abs(values.sum(axis=1, dtype=float) - 1) > 0.01)
                rule = "probabilities that sum to 1"
            if bad.any():
                row = values[first_row(bad)]
                shown = row if len(row) <= 12 else f"from {row.min()} to {row.max()}"
                raise ValueError(
                    f'Under "{self.loss}" each row of {name} must be {rule}, but row '
                    f"{chunk.start + first_row(bad)} is {shown}; rescale it, "
                    "or choose another loss."
                )
        return targets


def row_weights(weights: object, rows: int, name: str) -> Array:
    array = as_numbers(weights, name).astype(np.float64)
    if array.shape != (rows,):
        raise ValueError(
            f"{name} must be ({rows},), a weight for each row, but it is {array.shape}."
        )
    bad = ~((array >= 0) & np.isfinite(array))
    if bad.any():
        raise ValueError(
            f"{name} has {array[bad][0]} in row {first_row(bad)}; "
            "weights must be finite and at least 0."
        )
    return array
