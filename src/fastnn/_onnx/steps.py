"""The graph of layers that an import builds, and its nesting into Residual and Concat blocks."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import _limits as limits
from .._arrays import Array
from .._model.architecture import Architecture
from .._model.trace import LayerError
from .._planner.program import Shape
from ..layers import Concat, Dropout, Layer, Residual


@dataclass(eq=False, repr=False)
class Step:
    """A layer and its arrays, a meeting of branches, or with no parents the input."""

    shape: Shape
    parents: tuple[Step, ...] = ()
    layer: Layer | type[Residual | Concat] | None = None
    weights: dict[str, Array] = field(default_factory=dict)
    statistics: dict[str, Array] = field(default_factory=dict)
    origin: object = None  # the node that it stands for, which its variants share
    variants: dict[object, Step] = field(default_factory=dict, init=False)  # each made once

    def __post_init__(self) -> None:
        # The last step that every path from the input to this one goes through.
        self.dominator: Step = _fork(self.parents) if self.parents else self
        self.depth: int = self.dominator.depth + 1 if self.parents else 0

    def then(
        self,
        layer: Layer,
        origin: object = None,
        weights: dict[str, Array] | None = None,
        statistics: dict[str, Array] | None = None,
    ) -> Step:
        try:
            shape = Architecture([layer], self.shape, "mse", "float32", 1).output_shape
        except LayerError as error:
            raise ValueError(str(error).partition(": ")[2]) from None
        return Step(shape, (self,), layer, weights or {}, statistics or {}, origin)


def concatenated(parts: Sequence[Step]) -> Step:
    """Along the last axis, grouped so that branches nest wherever they can."""
    if len(parts) == 1:
        return parts[0]
    known = parts[0].variants
    # A dense block joins all that it has joined before, and more.
    for count in range(len(parts), 1, -1):
        if (earlier := known.get(tuple(parts[:count]))) is not None:
            joined = concatenated([earlier, *parts[count:]])
            break
    else:
        depths = [_fork(pair).depth for pair in itertools.pairwise(parts)]
        if max(depths) > min(depths):  # neighbours that part ways last meet first
            at = depths.index(max(depths))
            joined = concatenated([*parts[:at], concatenated(parts[at : at + 2]), *parts[at + 2 :]])
        else:
            shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
            joined = Step(shape, tuple(parts), Concat)
    known[tuple(parts)] = joined
    return joined


def nested(start: Step, end: Step) -> tuple[list[Layer], list[Step]]:
    """The layers between two steps, and the step of each, in the order of a network's trace."""
    order: list[Step] = []
    origins: set[object] = set()

    def branch(steps: list[Step], level: int) -> list[Layer]:
        limits.DEPTH.check(level)
        return [layer_of(step, level) for step in steps]

    def layer_of(step: Step, level: int) -> Layer:
        order.append(step)
        limits.LAYERS.check(len(order))
        if isinstance(step.layer, Layer):
            # Branches may each have a copy of a step, unless training would tell them apart.
            if step.origin in origins and (step.weights or isinstance(step.layer, Dropout)):
                raise ValueError(
                    f"{step.origin} feeds branches that cross; "
                    "make them nest, as in Residual and Concat blocks"
                )
            origins.add(step.origin)
            return step.layer
        paths = [_path(step.dominator, parent) for parent in step.parents]
        if step.layer is Concat:
            return Concat([branch(path, level + 1) for path in paths])
        main, shortcut = sorted(paths, key=len, reverse=True)
        return Residual(branch(main, level + 1), branch(shortcut, level + 1))

    return branch(_path(start, end), 0), order


def _path(start: Step, end: Step) -> list[Step]:
    steps = []
    while end is not start:
        steps.append(end)
        end = end.dominator
    return steps[::-1]


def _fork(steps: Sequence[Step]) -> Step:
    """Where the ways to these steps part."""

    def common(first: Step, second: Step) -> Step:
        while first is not second:
            if first.depth < second.depth:
                first, second = second, first
            first = first.dominator
        return first

    return functools.reduce(common, steps)
