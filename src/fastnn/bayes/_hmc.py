"""Hamiltonian Monte Carlo, for a density that is roughly a standard normal."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._options import real_number, whole_number
from .._report import Table
from ._diagnostics import ConvergenceWarning, effective_size, r_hat

# From (chains, size) positions to their negative log densities, and the gradients of those.
type Energy = Callable[[Array], tuple[Array, Array]]

TARGET_ACCEPTANCE = 0.8
JITTER = 0.3  # of a tuned step, so that no direction keeps coming full circle
MOST_LEAPFROG_STEPS = 200
MOST_R_HAT = 1.05


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Draws from an exact posterior. Arrays have a last axis of parameters, as `names` lists them.

    Attributes
    ----------
    draws : (draws, parameters) array
    acceptance : float
        The share of moves that were accepted.
    r_hat : (parameters,) array
        Near 1 if the chains agree.
    ess : (parameters,) array
        The effective sample size: as many independent draws would give as good a mean.
    step_size, leapfrog_steps
        As given or tuned.
    """

    names: list[str]
    draws: Array
    acceptance: float
    r_hat: Array
    ess: Array
    step_size: float
    leapfrog_steps: int

    @property
    def mean(self) -> Array:
        return np.asarray(self.draws.mean(axis=0))

    @property
    def std(self) -> Array:
        return np.asarray(self.draws.std(axis=0, ddof=1))

    def interval(self, probability: float = 0.95) -> Array:
        """Each parameter's central credible interval, ``(parameters, 2)``."""
        half = real_number(probability, "probability", 0, 1, strictly=True) / 2
        return np.asarray(np.quantile(self.draws, [0.5 - half, 0.5 + half], axis=0).T)

    def __repr__(self) -> str:
        low, high = self.interval().T
        columns = {
            "mean": self.mean,
            "std": self.std,
            "2.5%": low,
            "97.5%": high,
            "R-hat": self.r_hat,
            "ESS": self.ess.round().astype(int),
        }
        table = Table(
            {"": self.names} | {name: values.tolist() for name, values in columns.items()}
        )
        return (
            f"{len(self.draws):,} draws; step size {self.step_size:.3g}, "
            f"{self.leapfrog_steps} leapfrog steps, "
            f"acceptance {self.acceptance:.0%}\n\n{table}"
        )


class Run(NamedTuple):
    positions: Array  # (moves, chains, size)
    acceptance: float
    step_size: float
    leapfrog_steps: int

    def summarized(self, values: Array, names: list[str], draws: int) -> Samples:
        """Given the positions as the parameters that users know."""
        agreement = r_hat(values)
        if not agreement.max() <= MOST_R_HAT:
            warnings.warn(
                f"The chains disagree (R-hat {agreement.max():.3g}, acceptance "
                f"{self.acceptance:.0%}); take more draws, "
                "and leave step_size and leapfrog_steps out.",
                ConvergenceWarning,
                stacklevel=3,
            )
        flat = values.reshape(-1, values.shape[-1])[:draws]
        return Samples(names, flat, self.acceptance, agreement, effective_size(values), *self[2:])


def sample_chains(
    energy: Energy,
    size: int,
    rng: np.random.Generator,
    draws: int,
    step_size: float | None,
    leapfrog_steps: int | None,
    chains: int,
    warmup: int,
) -> Run:
    chains, warmup = whole_number(chains, "chains"), whole_number(warmup, "warmup", 20)
    moves = -(-whole_number(draws, "draws", 8 * chains) // chains)
    step = size**-0.25 if step_size is None else real_number(step_size, "step_size", strictly=True)
    given_steps = leapfrog_steps is not None and whole_number(leapfrog_steps, "leapfrog_steps")
    walkers = _Walkers(
        energy, rng.standard_normal((chains, size)), rng, JITTER * (step_size is None)
    )
    positions, width, log_steps = np.empty((warmup + moves, chains, size)), 1.0, []

    def steps() -> int:
        return given_steps or min(math.ceil(math.pi / 2 * width / step), MOST_LEAPFROG_STEPS)

    for move in range(warmup):
        chance = walkers.move(step, steps())
        positions[move] = walkers.positions
        if move == warmup // 2:
            width = max(width, float(positions[move // 2 : move].std(axis=(0, 1)).max()))
        if step_size is None:  # Robbins and Monro's search, averaged over its last third
            step *= math.exp((chance - TARGET_ACCEPTANCE) * 2 / math.sqrt(move + 2))
            log_steps.append(math.log(step))
    step = math.exp(np.mean(log_steps[-warmup // 3 :])) if log_steps else step
    walkers.accepted = 0
    for move in range(warmup, warmup + moves):
        walkers.move(step, steps())
        positions[move] = walkers.positions
    return Run(positions[warmup:], walkers.accepted / (moves * chains), step, steps())


class _Walkers:
    """The chains' present state."""

    def __init__(
        self, energy: Energy, positions: Array, rng: np.random.Generator, jitter: float
    ) -> None:
        self._energy, self._rng, self._jitter = energy, rng, jitter
        self.positions, self.accepted = positions, 0
        self._values, self._gradients = energy(positions)

    @np.errstate(all="ignore")  # a path that blows up is rejected
    def move(self, step: float, steps: int) -> float:
        """Propose a move for each, and return their mean chance of acceptance."""
        rng, positions, gradients = self._rng, self.positions, self._gradients
        lengths = step * (1 + self._jitter * rng.uniform(-1, 1, (len(positions), 1)))
        momenta = rng.standard_normal(positions.shape)
        before = self._values + (momenta * momenta).sum(axis=1) / 2
        momenta -= lengths / 2 * gradients
        for number in range(1, steps + 1):
            positions = positions + lengths * momenta
            values, gradients = self._energy(positions)
            momenta -= (lengths if number < steps else lengths / 2) * gradients
        after = values + (momenta * momenta).sum(axis=1) / 2
        log_chances: Array = np.minimum(before - after, 0)  # nested, this takes mypy a minute
        chances = np.fmax(np.exp(log_chances), 0)
        taken = rng.random(len(chances)) < chances
        self.positions[taken], self._values[taken] = positions[taken], values[taken]
        self._gradients[taken] = gradients[taken]
        self.accepted += int(np.count_nonzero(taken))
        return float(chances.mean())
