"""The prior's scale, chosen by the evidence."""

from collections.abc import Callable

import numpy as np

STEPS_PER_DECADE = 2


def best_scale(log_evidence: Callable[[float], float], least: float, most: float) -> float:
    """The highest point of a coarse grid, in case there are several peaks, refined."""
    from scipy.optimize import minimize_scalar

    def badness(log_scale: float) -> float:
        return -log_evidence(float(np.exp(log_scale)))

    count = 2 + int(STEPS_PER_DECADE * np.log10(most / least))
    grid = np.linspace(np.log(least), np.log(most), min(count, 60))
    best = int(np.argmin([badness(point) for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(np.exp(minimize_scalar(badness, bounds=bounds, options={"xatol": 1e-4}).x))
