from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Plan:
    batch_size: int
    work: float
    def __init__(
        self,
        stages: Sequence[object],
        layout: object,
        batch_size: int,
        itemsize: int,
        flush_subnormals: bool,
    ) -> None: ...
    def run(self, rows: int, arrays: dict[str, NDArray[Any]], threads: int = 0) -> None: ...
