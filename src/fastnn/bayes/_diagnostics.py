"""How far to trust (moves, chains, parameters) draws. Each chain counts as two halves."""

import numpy as np

from .._arrays import Array


class ConvergenceWarning(UserWarning):
    """A solver or a sampler stopped short of its goal."""


def r_hat(draws: Array) -> Array:
    """The ratio of the deviation over all chains to that within them."""
    within, overall = _variances(_halves(draws))
    with np.errstate(all="ignore"):
        return np.asarray(np.where(within > 0, np.sqrt(overall / within), np.inf))


def effective_size(draws: Array) -> Array:
    """From the autocorrelations, summed in pairs for as long as those fall and stay positive."""
    halves = _halves(draws)
    (moves, chains), (within, overall) = halves.shape[:2], _variances(halves)
    power = np.abs(np.fft.rfft(halves - halves.mean(axis=0), 2 * moves, axis=0)) ** 2
    covariances = np.fft.irfft(power.mean(axis=1), axis=0)[: moves - moves % 2] / (moves - 1)
    correlations = 1 - (within - covariances) / np.where(overall > 0, overall, 1)
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2]).clip(0)
    # Draws that alternate can beat independent ones, but an estimate of that is noisy.
    return np.asarray(
        moves * chains / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(moves * chains))
    )


def _halves(draws: Array) -> Array:
    half = len(draws) // 2
    return np.concatenate([draws[:half], draws[-half:]], axis=1)


def _variances(halves: Array) -> tuple[Array, Array]:
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / len(halves)) + halves.mean(axis=0).var(axis=0, ddof=1)
