"""What `fit_logistic` returns."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dtrtri

from .. import ops
from .._arrays import Array
from .._data.rows import CHUNK_VALUES, slices
from .._options import one_of, real_number, whole_number
from .._report import Table
from .._solvers.points import MOST_HESSIAN_SIDE
from ._columns import Columns, Matrix, dense_rows
from ._data import checked_data
from ._hmc import Samples, sample_chains
from ._moderation import moderated_softmax
from ._prior import Prior
from ._solving import Mode, Settings
from ._summary import summary


@dataclass(frozen=True, eq=False, repr=False)
class LogisticPosterior:
    """The posterior of a regression, as a Gaussian about its mode (Laplace's approximation).

    `mean`, `covariance`, `interval` and the draws are over all parameters, as `names` lists them:
    the coefficients and then any intercept, with the classes varying fastest if there are over two.
    """

    _columns: Columns
    _classes: Array
    _flipped: bool  # the coefficients favour the first class
    _total_weight: float
    _prior: Prior
    _mode: Mode
    _settings: Settings

    def __repr__(self) -> str:
        return self.summary()

    @property
    def classes(self) -> Array:
        """The labels, sorted, in the order of `predict_proba`'s columns."""
        return self._classes.copy()

    @property
    def positive(self) -> Any:
        """The class that the coefficients favour; None with more than two."""
        return self._classes.tolist()[not self._flipped] if len(self._classes) == 2 else None

    @property
    def feature_names(self) -> list[str]:
        return self._columns.names

    @property
    def names(self) -> list[str]:
        names = self.feature_names + ["intercept"] * self._mode.basis.has_intercept
        if len(self._classes) == 2:
            return names
        return [f"{name}: {label}" for name in names for label in self._classes.tolist()]

    @property
    def mean(self) -> Array:
        return self._public(self._mode.at)

    @property
    def coef(self) -> Array:
        """``(features,)`` for two classes, and otherwise ``(features, classes)``."""
        return self._split(self.mean)[0]

    @property
    def intercept(self) -> Any:
        """A number for two classes, and otherwise ``(classes,)`` that sum to 0."""
        return self._split(self.mean)[1]

    @property
    def std(self) -> Array:
        shared = self._prior.shared_deviation().repeat(len(self._prior.mean))
        root = self._public_root()
        variance: Array = np.einsum("ij,ij->j", root, root) + shared**2
        return variance**0.5

    @property
    def coef_std(self) -> Array:
        return self._split(self.std)[0]

    @property
    def intercept_std(self) -> Any:
        return self._split(self.std)[1]

    @property
    def covariance(self) -> Array:
        root, lines = self._public_root(), len(self._prior.mean)
        shared = np.kron(np.diag(self._prior.shared_deviation() ** 2), np.ones((lines, lines)))
        return np.asarray(ops.matmul(root.T, root) + shared)

    @property
    def prior_scale(self) -> Any:
        """As it was given or chosen: a number if all coefficients share it, or else like `coef`."""
        with np.errstate(divide="ignore"):
            scale = self._split((self._prior.precision**-0.5).T.ravel())[0]
        return float(scale.flat[0]) if scale.size and (scale == scale.flat[0]).all() else scale

    @property
    def prior_mean(self) -> Array:
        return self._split(self._prior.mean.T.flatten())[0]

    @property
    def objective(self) -> float:
        """The minimum of -`log_likelihood` + Σ ((coef - prior_mean) / prior_scale)² / 2."""
        return self._mode.value

    @property
    def log_likelihood(self) -> float:
        gaps = self.mean - self._prior.mean.T.ravel()
        return float((self._prior.precision.T.ravel() * gaps * gaps).sum() / 2 - self.objective)

    @property
    def log_evidence(self) -> float:
        """ln p(y | x), to compare models on the same rows. NaN if a coefficient's prior is flat."""
        self._factor()
        is_proper = not self._prior.leaves_free(self._columns.width)
        return self._mode.log_evidence(self._prior) if is_proper else math.nan

    @property
    def bic(self) -> float:
        """Schwarz's criterion, for which lower is better."""
        return self._mode.at.size * math.log(self._total_weight) - 2 * self.log_likelihood

    @property
    def converged(self) -> bool:
        return self._mode.converged

    @property
    def iterations(self) -> int:
        return max(len(self._mode.trace) - 1, 0)

    @property
    def trace(self) -> Table:
        """The "objective", the estimated "distance" left, and each "step" taken."""
        return Table(
            {
                name: [row[i] for row in self._mode.trace]
                for i, name in enumerate(("objective", "distance", "step"))
            }
        )

    @property
    def solver(self) -> str:
        return self._settings.solver

    @property
    def step_size(self) -> float:
        """As given; otherwise the median of the solver's own, which are on scaled columns."""
        return self._settings.step_size or float(
            np.median([step for step in self.trace.step if step] or [1])
        )

    @property
    def max_iter(self) -> int:
        return self._settings.max_iter

    @property
    def tol(self) -> float:
        return self._settings.tol

    def interval(self, probability: float = 0.95) -> Array:
        """Each parameter's central credible interval, ``(parameters, 2)``."""
        from scipy.special import ndtri

        reach = ndtri(0.5 + real_number(probability, "probability", 0, 1, strictly=True) / 2)
        return np.asarray(self.mean[:, None] + self.std[:, None] * [-reach, reach])

    def summary(self) -> str:
        """The classes, the priors, the estimates and their odds ratios, as text."""
        return summary(self, self._total_weight, self._mode.factor is not None)

    def predict(self, x: Any) -> Array:
        """Each row's most probable label, at the mode."""
        return np.asarray(self._classes[self._logits(self._columns.matrix(x)).argmax(axis=1)])

    def predict_proba(self, x: Any, method: Literal["laplace", "map"] = "laplace") -> Array:
        """``(n, classes)`` probabilities: the posterior's mean or, with "map", its mode's."""
        one_of(method, "method", ("laplace", "map"))
        matrix = self._columns.matrix(x)
        logits = self._logits(matrix)
        if method == "map":
            return ops.softmax(logits)
        (count, features), classes = self._mode.at.shape, len(self._classes)
        root = self._root.reshape(-1, features)
        for rows in slices(len(logits), max(16, CHUNK_VALUES // 8 // max(len(root), classes**2))):
            z = self._mode.basis.features(dense_rows(matrix, rows))
            spread = ops.matmul(z, root.T).reshape(len(z), -1, count)
            covariance = np.zeros((len(z), classes, classes))
            covariance[:, 1:, 1:] = spread.swapaxes(1, 2) @ spread
            logits[rows] = moderated_softmax(logits[rows], covariance)
        return logits

    def sample(self, draws: int, seed: int | None = 0) -> Array:
        """``(draws, parameters)`` from the Gaussian."""
        rng = np.random.default_rng(seed)
        return self._draws(
            rng.standard_normal((whole_number(draws, "draws"), len(self._root))), rng
        )

    def hmc(
        self,
        x: Any,
        y: ArrayLike,
        draws: int = 2000,
        *,
        sample_weight: ArrayLike | None = None,
        step_size: float | None = None,
        leapfrog_steps: int | None = None,
        chains: int = 4,
        warmup: int = 300,
        seed: int | None = 0,
    ) -> Samples:
        """Draws from the exact posterior, by Hamiltonian Monte Carlo.

        Parameters
        ----------
        x, y, sample_weight
            Those of the fit, which keeps no data.
        draws : int
            In all, shared between the chains.
        step_size : float, optional
            In standard deviations of the Gaussian. By default it is tuned to accept 80% of moves.
        leapfrog_steps : int, optional
            By default, enough for a quarter turn about the widest direction seen in the warm-up.
        chains, warmup : int
            How many chains, and how many moves each makes before its draws count.
        """
        data = checked_data(self._columns, self._columns.matrix(x), y, sample_weight, self._classes)
        self._columns.check_finite(data.x)
        data = data._replace(labels=1 - data.labels) if self._flipped else data
        evaluate, at, root = (
            self._mode.basis.objective(data, self._prior),
            self._mode.at.ravel(),
            self._root,
        )
        if not math.isclose(evaluate(at)[0], self.objective, rel_tol=1e-6):
            raise ValueError(
                "These are not the rows that were fitted; pass the same x, y and sample_weight."
            )

        def energy(positions: Array) -> tuple[Array, Array]:
            found = [evaluate(point) for point in at + ops.matmul(positions, root)]
            values, gradients, _ = zip(*found, strict=True)
            return np.array(values), ops.matmul(np.array(gradients), root.T)

        rng = np.random.default_rng(seed)
        run = sample_chains(energy, len(at), rng, draws, step_size, leapfrog_steps, chains, warmup)
        return run.summarized(self._draws(run.positions, rng), self.names, draws)

    @cached_property
    def _root(self) -> Array:
        """R, with the covariance RᵀR in the solver's basis."""
        return np.ascontiguousarray(np.tril(dtrtri(self._factor(), lower=1)[0]))

    def _factor(self) -> Array:
        if self._mode.factor is None:
            raise MemoryError(
                f"There is no covariance for {self._mode.at.size:,} coefficients, as the limit is "
                f'{MOST_HESSIAN_SIDE:,}; use coef, predict and predict_proba(x, method="map").'
            )
        return self._mode.factor

    def _public(self, at: Array, linear: bool = False) -> Array:
        """(..., logits, features) in the solver's basis, as (..., parameters)."""
        every = self._prior.for_each_class(self._mode.basis.raw(at), linear=linear)
        return every.swapaxes(-1, -2).reshape(*at.shape[:-2], -1)

    def _public_root(self) -> Array:
        return self._public(self._root.reshape(-1, *self._mode.at.shape), linear=True)

    def _draws(self, whitened: Array, rng: np.random.Generator) -> Array:
        """From (..., size) deviations that would be standard normal under the Gaussian."""
        shared = self._prior.shared_deviation()
        noise = rng.standard_normal((*whitened.shape[:-1], len(shared))) * shared
        deviations = ops.matmul(whitened.reshape(-1, whitened.shape[-1]), self._public_root())
        return np.asarray(
            self.mean
            + deviations.reshape(*whitened.shape[:-1], -1)
            + noise.repeat(len(self._prior.mean), -1)
        )

    def _split(self, parameters: Array) -> tuple[Array, Any]:
        table, count = parameters.reshape(self._prior.mean.shape[::-1]), self._columns.width
        intercept = table[count:].sum(axis=0)
        return (
            (table[:count, 0], float(intercept[0]))
            if len(self._classes) == 2
            else (table[:count], intercept)
        )

    def _logits(self, matrix: Matrix) -> Array:
        """(n, classes)."""
        raw, count = self._mode.basis.raw(self._mode.at), self._columns.width
        logits, weight = np.zeros((matrix.shape[0], len(self._classes))), raw[:, :count].T
        with np.errstate(all="ignore"):
            if isinstance(matrix, np.ndarray):
                for rows in slices(len(matrix), 1 + CHUNK_VALUES // max(count, 1)):
                    logits[rows, 1:] = ops.matmul(dense_rows(matrix, rows), weight)
            else:
                logits[:, 1:] = matrix @ weight
            logits[:, 1:] += raw[:, count:].sum(axis=1)
        if not np.isfinite(logits).all():
            self._columns.check_finite(matrix)
            raise ValueError("Some rows of x overflow; check their scale against the fit's data.")
        return -logits if self._flipped else logits
