"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(package: str, purpose: str) -> Iterator[None]:
    """Around an import, to say how to get the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{purpose} needs {package}; pip install {package}") from error
