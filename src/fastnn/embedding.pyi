from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Handle", "prepare"]

class Handle:
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def output_shape(self) -> tuple[int, ...]: ...
    def copy(self) -> Handle: ...

def prepare(
    function: Callable[..., Any],
    x: ArrayLike,
    *arguments: Any,
    threads: int | None = None,
    **options: Any,
) -> Handle: ...
