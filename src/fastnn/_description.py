"""The base of layers and optimisers: immutable, comparable sets of checked options."""

from dataclasses import MISSING, dataclass, fields
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    def __post_init__(self) -> None:
        for field in fields(self):
            convert = bool if isinstance(field.default, bool) else plain
            self._settle(**{field.name: convert(getattr(self, field.name))})

    # Written once here, since generating them for every subclass would slow the import.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        """The call that makes it, without the options that have their defaults."""
        arguments = []
        for field in sorted(fields(self), key=lambda field: bool(field.kw_only)):
            value = getattr(self, field.name)
            if field.default is MISSING:
                arguments.append(repr(value))
            elif value != field.default:
                arguments.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _settle(self, **checked: Any) -> None:
        """Replace options with their checked forms, in `__post_init__`."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def plain(value: Any) -> Any:
    """A checked option as hashable Python values, whether it came as a list or from NumPy."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value
