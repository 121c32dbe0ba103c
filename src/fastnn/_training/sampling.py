"""How much each row counts: held out for validation, or weighted by its class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import Array
from .._data.examples import Examples
from .._data.labels import listed
from .._data.schema import Schema
from .._model.metrics import true_classes
from .._model.streams import Stream, generator
from .._options import real_number

type ClassWeight = Mapping[Any, float] | str | None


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
    return examples[~held], examples[held]


def with_class_weights(examples: Examples, schema: Schema, class_weight: ClassWeight) -> Examples:
    if class_weight is None:
        return examples
    if not schema.class_count:
        raise ValueError("class_weight needs one class for each row; use sample_weight instead.")
    classes = true_classes(examples)
    weights: Array = np.ones(schema.class_count)
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if label not in (labels := schema.labels.tolist()):
                raise ValueError(
                    f"class_weight has {label!r}, which is not among the classes "
                    f"{listed(schema.labels)}; correct it, or leave it out."
                )
            weights[labels.index(label)] = real_number(weight, f"class_weight[{label!r}]")
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights /= examples.ranks.total(np.bincount(classes, minlength=len(weights))).clip(1)
    else:
        raise ValueError(
            f'class_weight must be "balanced" or {{label: weight}}, but got {class_weight!r}.'
        )
    factors = np.zeros(len(examples.x))
    factors[examples.numbers] = weights[classes]
    return examples.weighted(factors)
