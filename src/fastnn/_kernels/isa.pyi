AVAILABLE: tuple[str, ...]
ACTIVE: str

def lanes(itemsize: int) -> int: ...
