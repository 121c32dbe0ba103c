"""Class labels, and their mapping to a network's outputs."""

import numbers

import numpy as np

from .._arrays import Array, as_array, contiguous, first_row


def label_array(y: object, name: str) -> Array:
    """Numbers or text, with nothing missing."""
    labels = as_array(y, name)
    if labels.dtype.kind in "OT" or (isinstance(y, list | tuple) and labels.dtype.kind == "U"):
        labels = _from_objects(np.asarray(y, dtype=object), name)
    if labels.dtype.kind not in "biufUS":
        raise TypeError(f"{name} must hold numbers or text, but its type is {labels.dtype}.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        bad = ~np.isfinite(labels)
        raise ValueError(f"{name} has {labels[bad][0]} in row {first_row(bad)}; drop such rows.")
    return labels


def checked_classes(classes: object, count: int) -> Array:
    array = label_array(classes, "classes")
    if array.shape != (count,) or len(np.unique(array)) != count:
        raise ValueError(
            f"classes must be {count} different labels, in the order of the network's outputs, "
            f"but got {listed(array.ravel())}."
        )
    return array.copy()


def infer_classes(labels: Array, count: int) -> Array:
    """0..count-1 if all the labels are among those; otherwise the distinct labels, sorted."""
    if labels.dtype.kind in "biuf" and labels.min() >= 0 and labels.max() < count:
        indices = np.arange(count)
        if labels.dtype.kind != "f" or (labels == np.floor(labels)).all():
            as_given = indices.astype(labels.dtype)
            return as_given if (as_given == indices).all() else indices
    distinct = np.unique(labels)
    if len(distinct) != count:
        mend = "correct the labels or change the last layer's size"
        if len(distinct) < count:
            mend = "pass all of them as classes=, or change the last layer's size"
        raise ValueError(
            f"The network has {count} classes, "
            f"but y is neither whole numbers in 0..{count - 1} nor "
            f"{count} distinct labels: it has {len(distinct)}, {listed(distinct)}; {mend}."
        )
    return distinct


def class_numbers(labels: Array, classes: Array, name: str) -> Array:
    """Each label's position in `classes`."""
    if labels.dtype.kind in "iu" and np.array_equal(classes, np.arange(len(classes))):
        found, unknown = labels, (labels < 0) | (labels >= len(classes))
    elif _family(labels) == _family(classes):
        order = np.argsort(classes)
        found = order[np.searchsorted(classes[order], labels).clip(max=len(classes) - 1)]
        unknown = classes[found] != labels
    else:
        found, unknown = labels, np.ones(labels.shape, bool)
    if unknown.any():
        row = first_row(unknown)
        raise ValueError(
            f"{name} has the label {labels[row].item()!r} in row {row}, which is not among the "
            f"classes {listed(classes)}; correct it, or name every class with classes= "
            "at the first fit."
        )
    return contiguous(found, np.int64)


def _family(labels: Array) -> str:
    return labels.dtype.kind if labels.dtype.kind in "US" else "number"


def listed(labels: Array) -> str:
    shown = [repr(label) for label in labels.tolist()]
    return f"[{', '.join(shown if len(shown) <= 12 else [*shown[:6], '...', *shown[-5:]])}]"


def _from_objects(objects: Array, name: str) -> Array:
    items, kinds = objects.ravel().tolist(), set(map(type, objects.flat))
    families = (str, bytes, numbers.Real | np.bool_)
    if any(all(issubclass(kind, family) for kind in kinds) for family in families):
        return np.array(items).reshape(objects.shape)
    family = str if any(issubclass(kind, str) for kind in kinds) else families[-1]
    bad = np.array([not isinstance(item, family) for item in items]).reshape(objects.shape)
    raise ValueError(
        f"{name} has {objects[bad][0]!r} in row {first_row(bad)}; labels must be all text or all "
        "numbers, with none missing."
    )
