from typing import Any

from numpy.typing import NDArray

type _Array = NDArray[Any]

class Regression:
    def __init__(self, x: Any, weights: _Array | None, center: _Array, scale: _Array) -> None: ...
    def model(
        self,
        labels: _Array,
        rotation: _Array | None,
        prior_mean: _Array,
        precision: _Array,
    ) -> None: ...
    def moments(self) -> _Array: ...
    def evaluate(
        self, at: _Array, hessian: bool = False, every: int = 1, rough: bool = False
    ) -> tuple[float, _Array, _Array | None]: ...
