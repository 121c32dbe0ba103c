"""The base of layers and optimisers: immutable, comparable sets of checked options."""

from annotationlib import Format, get_annotations
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Description:
    """Every subclass is a dataclass. Only its `__init__` is generated, to keep the import quick."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        if get_annotations(cls, format=Format.FORWARDREF):
            dataclass(cls, eq=False, repr=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            convert = bool if isinstance(option.default, bool) else plain
            self._settle(**{option.name: convert(getattr(self, option.name))})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name not in self.__dataclass_fields__:
            self.__delattr__(name)
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(
            f"{type(self).__name__} is immutable, so its {name} cannot be changed; make a new one."
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        """The call that makes it, without the options that have their defaults."""
        arguments = []
        for option in sorted(fields(self), key=lambda option: bool(option.kw_only)):
            value = getattr(self, option.name)
            if option.default is MISSING:
                arguments.append(repr(value))
            elif value != option.default:
                arguments.append(f"{option.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _settle(self, **checked: Any) -> None:
        """Replace options with their checked forms, in `__post_init__`."""
        vars(self).update(checked)


def plain(value: Any) -> Any:
    """A checked option as hashable Python values, whether it came as a list or from NumPy."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value
