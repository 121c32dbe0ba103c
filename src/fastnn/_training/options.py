"""The options of `fit` that have options of their own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Literal

from .._description import Description
from .._options import one_of, real_number, whole_number
from .._planner.program import Shape
from .._planner.window import pair

_FLIPS = {"horizontal": (False, True), "vertical": (True, False), "both": (True, True)}


class Augment(Description):
    """Moves each training image, or signal, at random as its batch is gathered.

    Parameters
    ----------
    flip : {"horizontal", "vertical", "both"}, optional
        Mirror half of them. A signal's one axis is the horizontal.
    shift : int or (height, width)
        Move each by up to so many pixels either way. The edge's pixels fill the gap.
    """

    _: KW_ONLY
    flip: Literal["horizontal", "vertical", "both"] | None = None
    shift: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        pair(self.shift, "shift", 0)
        if self.flip is not None:
            one_of(self.flip, "flip", _FLIPS)

    def _moves(
        self, input_shape: Shape, output_shape: Shape
    ) -> tuple[tuple[bool, bool], tuple[int, int]]:
        if len(input_shape) not in (2, 3):
            raise ValueError(
                f"Augment needs images or signals, but the rows are {input_shape}; leave it out."
            )
        if len(output_shape) > 1:
            raise ValueError(
                "Augment moves the inputs alone, which would misalign these targets; leave it out."
            )
        if len(input_shape) == 2 and self.flip in ("vertical", "both"):
            raise ValueError('A signal has no vertical axis; use flip="horizontal".')
        shifts = pair(self.shift, "shift", 0)
        if any(
            shift >= side for shift, side in zip(shifts[::-1], input_shape[-2::-1], strict=False)
        ):
            raise ValueError(
                f"A shift of {self.shift} would move {input_shape} out of sight; use less."
            )
        return _FLIPS[self.flip] if self.flip else (False, False), shifts


class EarlyStopping(Description):
    """Ends a fit that has stopped improving. However it ends, its best epoch is restored.

    Parameters
    ----------
    patience : int
        How many epochs in a row may fail to improve.
    monitor : {"val_loss", "val_accuracy", "loss", "accuracy"}
    min_delta : float
        A smaller improvement does not renew the patience.
    """

    patience: int = 5
    _: KW_ONLY
    monitor: str = "val_loss"
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number(self.patience, "patience")
        one_of(self.monitor, "monitor", ("val_loss", "val_accuracy", "loss", "accuracy"))
        real_number(self.min_delta, "min_delta")
