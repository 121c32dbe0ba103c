from typing import Any

from numpy.typing import NDArray

def add_gram(total: NDArray[Any], rows: NDArray[Any]) -> None: ...

class Cholesky:
    least_pivot: float

    def __init__(self, matrix: NDArray[Any]) -> None: ...
    def factor(self, least_pivot: float = 0) -> NDArray[Any] | None: ...
