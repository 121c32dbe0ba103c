"""Pictures of training, predictions and weights. Each function returns a matplotlib figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_numbers
from ._autoencoder import Autoencoder
from ._data.labels import class_numbers, label_array
from ._extras import needing
from ._network import Network
from ._options import whole_number

with needing("matplotlib", "fastnn.plot"):
    from matplotlib import pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

__all__ = [
    "confusion_matrix",
    "decision_regions",
    "filters",
    "image_grid",
    "learning_curves",
    "reconstructions",
]

MOST_IMAGES = 400
MOST_CLASSES = 200
MOST_COLOURS = 20


class Classifier(Protocol):
    def predict(self, x: Any) -> Any: ...


def learning_curves(history: Mapping[str, Sequence[float]]) -> Figure:
    """A panel for each metric of `fit`'s history, with its validation curve and the best epoch."""
    names = [name for name in history if not name.startswith("val_")]
    if not names:
        raise ValueError("The history is empty; pass what fit returned.")
    figure, panels = plt.subplots(
        1, len(names), figsize=(4.6 * len(names), 3.4), squeeze=False, layout="constrained"
    )
    for name, ax in zip(names, panels[0], strict=True):
        curves = {
            label: history[key]
            for label, key in (("training", name), ("validation", f"val_{name}"))
            if key in history
        }
        for label, values in curves.items():
            marker = "." if len(values) <= 40 else None
            ax.plot(range(1, len(values) + 1), values, marker=marker, label=label)
        if best := getattr(history, "best_epoch", None):
            ax.axvline(best, color="grey", linestyle=":", label="best epoch")
        everything = np.concatenate(list(curves.values()))
        if name == "loss" and everything.max() > 20 * everything.min() > 0:
            ax.set_yscale("log")
        ax.set_xlabel("epoch")
        ax.set_ylabel(name, parse_math=False)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.grid(alpha=0.3)
        ax.legend(frameon=False)
    return figure


def confusion_matrix(
    true: ArrayLike,
    predicted: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Counts of each true label against each predicted one, shaded by their share of the row.

    `classes` gives the labels' order; by default they are those that occur, sorted.
    """
    true, predicted = label_array(true, "true"), label_array(predicted, "predicted")
    if true.ndim != 1 or true.shape != predicted.shape or not len(true):
        raise ValueError(
            "true and predicted must both be (n,) labels, "
            f"but are {true.shape} and {predicted.shape}."
        )
    classes = np.union1d(true, predicted) if classes is None else label_array(classes, "classes")
    count = len(classes)
    if count > MOST_CLASSES:
        raise ValueError(
            f"There are {count} different labels, and at most {MOST_CLASSES} can be shown; "
            "pass fewer classes' rows."
        )
    rows = class_numbers(true, classes, "true")
    columns = class_numbers(predicted, classes, "predicted")
    counts = np.bincount(rows * count + columns, minlength=count * count).reshape(count, count)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    side = min(14, 2.6 + 0.42 * count)
    figure, ax = _axes(ax, (side + 0.8, side))
    shading = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(shading, ax=ax, label="share of the true class", shrink=0.8)
    if count <= 25:  # beyond that, a number does not fit its cell
        for row, column in np.argwhere(counts).tolist():
            text, colour = counts[row, column], "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, str(text), ha="center", va="center", color=colour, fontsize=8)
    names = [str(label) for label in classes.tolist()]
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        if max(map(len, names)) > 3
        else {}
    )
    ax.set_xticks(range(count), names, parse_math=False, **slant)
    ax.set_yticks(range(count), names, parse_math=False)
    ax.set(xlabel="predicted", ylabel="true")
    return figure


def image_grid(
    images: ArrayLike,
    titles: Sequence[object] | None = None,
    *,
    columns: int | None = None,
    cmap: str = "gray",
) -> Figure:
    """(n, h, w), (n, h, w, 1) or (n, h, w, 3) images side by side, on one scale of brightness."""
    pixels = _images(images, MOST_IMAGES)
    if titles is not None and len(titles) != len(pixels):
        raise ValueError(f"There are {len(pixels)} images but {len(titles)} titles; give each one.")
    return _grid(_on_scale_of(pixels, pixels), titles, columns, cmap)


def reconstructions(autoencoder: Autoencoder, images: ArrayLike, *, columns: int = 10) -> Figure:
    """Up to 200 images, each above its reconstruction, on the originals' scale of brightness.

    Flat rows, such as spectra, are drawn as curves, each with its reconstruction over it.
    """
    if len(autoencoder.input_shape) == 1:
        rebuilt = autoencoder.reconstruct(images)
        if not 0 < len(rebuilt) <= MOST_IMAGES // 2:
            raise ValueError(f"Pass from 1 to {MOST_IMAGES // 2} rows, not {len(rebuilt)}.")
        pairs = np.dstack([as_numbers(images, "images"), rebuilt])
        figure = _curves(pairs, columns)
        figure.legend(figure.axes[0].lines[1:], ["original", "reconstruction"], fontsize=7)
        return figure
    originals = _images(images, MOST_IMAGES // 2)
    copies = autoencoder.reconstruct(images).reshape(originals.shape)
    columns = min(whole_number(columns, "columns"), len(originals))
    both = np.full((2, -(-len(originals) // columns) * columns, *originals.shape[1:]), np.nan)
    both[:, : len(originals)] = _on_scale_of(originals, np.stack([originals, copies])).clip(0, 1)
    in_turn = both.reshape(2, -1, columns, *originals.shape[1:]).swapaxes(0, 1)
    figure = _grid(in_turn.reshape(-1, *originals.shape[1:]), None, columns, "gray")
    for ax in figure.axes:
        ax.set_visible(not np.isnan(np.asarray(ax.images[0].get_array())).all())
    return figure


def filters(
    net: Network | Autoencoder, layer: int | str | None = None, *, columns: int | None = None
) -> Figure:
    """A layer's weights, by default the first layer's that has any, with a picture for each unit.

    Blue is negative and red positive; filters of three channels are shown in colour, and those of
    more have their channels side by side. A dense layer on images is drawn in their shape.
    """
    net = net.network if isinstance(net, Autoencoder) else net
    weights = {
        key.removesuffix(".weight"): value
        for key, value in net.parameters.items()
        if value.ndim > 1
    }
    first = next(iter(weights), None)
    name = first if layer is None else str(layer)
    if not isinstance(layer, str | None) and layer < 0:
        name = str(layer + len(net.layers))
    if name not in weights:
        raise ValueError(f"Layer {layer!r} has no filters; those that have are {list(weights)}.")
    units = np.moveaxis(weights[name], -1, 0)[:MOST_IMAGES]
    if units.ndim == 2:
        is_first = name == first and units.shape[1] == math.prod(net.input_shape)
        shape = net.input_shape if is_first and len(net.input_shape) > 1 else (-1, 1)
        units = units.reshape(len(units), *shape)
        # Three channels or fewer are signals; more are the columns of a grey image.
        units = units[..., None] if units.ndim == 3 and units.shape[2] > 3 else units
    if units.ndim == 3:
        return _curves(units, columns)
    units = 0.5 + units / (2 * np.abs(units).max() or 1)
    if units.shape[3] != 3:  # side by side, with a blank column between
        spaced = np.pad(units, [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        units = spaced.swapaxes(2, 3).reshape(*units.shape[:2], -1)[:, :, :-1]
    return _grid(units, None, columns, "RdBu_r")


def decision_regions(
    model: Classifier, x: ArrayLike, y: ArrayLike, *, ax: Axes | None = None
) -> Figure:
    """What anything with a `predict` method says over the plane of two features, under the data."""
    points, labels = as_numbers(x, "x").astype(float), label_array(y, "y")
    if points.shape[1:] != (2,) or labels.shape != points.shape[:1] or not len(labels):
        raise ValueError(
            f"x must be (n, 2) and y (n,), but they are {points.shape} and {labels.shape}."
        )
    model.predict(x)  # the grid has no column names, so let the model check x's
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, 400).T
    said = np.asarray(model.predict(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)))
    classes = np.union1d(said, labels)
    if len(classes) > MOST_COLOURS:
        raise ValueError(
            f"There are {len(classes)} different labels and predictions, "
            f"and at most {MOST_COLOURS} can be shown; pass a classifier."
        )
    palette = plt.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    colours = palette(np.arange(len(classes)))[:, :3]
    regions = class_numbers(said, classes, "the prediction").reshape(len(up), len(across))
    figure, ax = _axes(ax, (5.6, 4.4))
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(0.75 + 0.25 * colours[regions], extent=extent, origin="lower", aspect="auto")
    dots = []
    for label, colour in zip(classes, colours, strict=True):
        xs, ys = points[labels == label].T
        dots.append(ax.scatter(xs, ys, s=16, color=colour, edgecolors="white", linewidths=0.4))
    # Named afterwards, as a legend hides names that start with an underscore.
    legend = ax.legend(dots, ["class"] * len(dots), framealpha=0.9)
    for text, label in zip(legend.get_texts(), classes.tolist(), strict=True):
        text.set(text=str(label), parse_math=False)
    names = getattr(x, "columns", ("x[:, 0]", "x[:, 1]"))
    ax.set_xlabel(str(names[0]), parse_math=False)
    ax.set_ylabel(str(names[1]), parse_math=False)
    return figure


def _images(images: ArrayLike, most: int) -> Array:
    pixels = as_numbers(images, "images")
    pixels = pixels[..., 0] if pixels.ndim == 4 and pixels.shape[3] == 1 else pixels
    if pixels.ndim < 3 or pixels.shape[3:] not in ((), (3,)) or not 0 < len(pixels) <= most:
        raise ValueError(
            f"images must be up to {most} of (h, w), (h, w, 1) or (h, w, 3), "
            f"but are {pixels.shape}; pass a slice."
        )
    return pixels


def _on_scale_of(pixels: Array, values: Array) -> Array:
    """With the pixels' least at 0, and their greatest at 1."""
    finite = pixels[np.isfinite(pixels)].astype(float)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    return np.asarray((values - low) / (high - low or 1))


def _axes(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    figure = ax.get_figure(root=True)
    assert figure
    return figure, ax


def _panels(
    count: int, columns: int | None, aspect: float, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """`count` panels, each `aspect` times as wide as it is high."""
    usual = math.ceil(math.sqrt(2 * count / aspect))
    columns = min(count, usual if columns is None else whole_number(columns, "columns"))
    rows = math.ceil(count / columns)
    width = min(1.2 * math.sqrt(aspect), 14 / columns)
    size = (max(2.5, columns * width), rows * (width / aspect + 0.15))
    figure, grid = plt.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **sharing
    )
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, list(grid.flat[:count])


def _grid(images: Array, titles: Sequence[object] | None, columns: int | None, cmap: str) -> Figure:
    """Of values from 0 to 1."""
    figure, panels = _panels(len(images), columns, images.shape[2] / images.shape[1])
    for ax, image in zip(panels, images, strict=True):
        ax.imshow(image, cmap=cmap, vmin=0, vmax=1, interpolation="nearest")
        ax.set_axis_off()
    for ax, title in zip(panels, () if titles is None else titles, strict=False):
        ax.set_title(str(title), fontsize=8, pad=2, parse_math=False)
    return figure


def _curves(units: Array, columns: int | None) -> Figure:
    figure, panels = _panels(len(units), columns, 2, sharex=True, sharey=True)
    for ax, unit in zip(panels, units, strict=True):
        ax.axhline(0, color="lightgrey", linewidth=0.8)
        ax.plot(unit, linewidth=1)
        ax.tick_params(labelsize=7)
    return figure
