"""The progress bar."""

import sys
from typing import Any


class Progress:
    """Counts rows. By default it shows only on a terminal or in a notebook."""

    def __init__(self, wanted: bool | None, epochs: int, rows: int | None) -> None:
        self._epochs = epochs
        self._bar: Any = None
        if wanted is None:
            wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if wanted:
            from tqdm import tqdm

            self._bar = tqdm(
                total=rows and epochs * rows, unit=" rows", unit_scale=True, dynamic_ncols=True
            )

    def start_epoch(self, number: int) -> None:
        if self._bar is not None:
            self._bar.set_description(f"epoch {number}/{self._epochs}", refresh=False)

    def advance(self, rows: int) -> None:
        if self._bar is not None:
            self._bar.update(rows)

    def show(self, metrics: dict[str, float]) -> None:
        if self._bar is not None:
            self._bar.set_postfix(metrics, refresh=False)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
