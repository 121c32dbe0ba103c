"""Named results."""

from typing import Any


class Report(dict[str, Any]):
    """A dictionary whose entries can also be read as attributes: ``report.loss``."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {name!r} here, only {', '.join(self)}.")
        return self[name]
