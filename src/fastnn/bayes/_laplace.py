"""Laplace's approximation for networks: Gaussian weights, and outputs that are linear in them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import ops
from .._arrays import Array
from .._data.examples import Examples
from .._model import answers
from .._model.curvature import trainable
from .._model.metrics import scores
from .._model.model import Model
from .._options import one_of, real_number
from ._moderation import moderated_logit, moderated_softmax
from ._spectra import AllWeights, LastLayer, Spectrum

MOST_WEIGHTS_BY_DEFAULT = 2000


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPosterior:
    """What `Network.laplace` returns. It keeps the weights that the network had then.

    Attributes
    ----------
    weights : {"all", "last"}
        Which are uncertain.
    prior_scale : float
        The prior's standard deviation for each of those, as given or chosen.
    effective_parameters : float
        How many directions among them the data determine.
    log_evidence : float
    noise_std : (targets,) array or None
        For regression, each target's noise, in its own units.
    """

    weights: str
    prior_scale: float
    effective_parameters: float
    log_evidence: float
    noise_std: Array | None
    _model: Model
    _spectrum: Spectrum
    _variances: Array  # along the spectrum's directions

    def __repr__(self) -> str:
        noise = ""
        if self.noise_std is not None:
            noise = f", noise_std={np.array2string(self.noise_std, precision=4)}"
        return (
            f"NetworkPosterior(weights={self.weights!r}, prior_scale={self.prior_scale:.4g}, "
            f"effective_parameters={self.effective_parameters:.4g}, "
            f"log_evidence={self.log_evidence:.6g}{noise})"
        )

    def predict(self, x: ArrayLike, return_std: bool = False) -> Any:
        """The network's own predictions. For regression, `return_std` adds the standard deviation
        of a new measurement, from the weights and the noise together."""
        model = self._model
        predictions = answers.predictions(model, x)
        if not return_std:
            return predictions
        if self.noise_std is None:
            raise TypeError("return_std is for regression; for classes, use predict_proba.")
        variances = np.empty((len(predictions), model.architecture.outputs))
        for rows, found in self._spectrum.spread(model.state.schema.inputs(x), self._variances):
            variances[rows] = found
        variances = variances.reshape(-1, len(self.noise_std)) / model.target_scale() ** 2
        return predictions, np.sqrt(variances + self.noise_std**2).reshape(predictions.shape)

    def predict_proba(self, x: ArrayLike) -> Array:
        """Like the network's, but averaged over the posterior."""
        model = self._model
        result = answers.probabilities(model, x).astype(float)
        rows = model.state.schema.inputs(x)
        logits = model.outputs(rows).reshape(len(rows), model.architecture.outputs).astype(float)
        for some, spread in self._spectrum.spread(rows, self._variances):
            if spread.ndim == 3:
                result[some] = moderated_softmax(logits[some], spread)
                continue
            moderated = moderated_logit(logits[some], spread)
            both = (
                np.hstack([-moderated, moderated]) if model.state.schema.class_count else moderated
            )
            result[some] = ops.sigmoid(both).reshape(result[some].shape)
        return result


def laplace(model: Model, examples: Examples, prior_scale: Any, weights: str) -> NetworkPosterior:
    architecture, given = model.architecture, _prior_precision(prior_scale)
    if one_of(weights, "weights", ("auto", "all", "last")) == "auto":
        weights = "all" if 0 < len(trainable(architecture)) <= MOST_WEIGHTS_BY_DEFAULT else "last"
    rows = len(examples) if examples.weights is None else float(examples.weights.sum())
    fit = scores(model, examples.with_unit_mean_weight())
    values = rows * architecture.outputs
    # The noise is first taken to be the residuals, and then raised for what the fit has absorbed.
    noise = (
        np.maximum(fit.rmse, 1e-8 / np.abs(model.target_scale()))
        if architecture.is_regression
        else np.ones(1)
    )
    precision = np.resize((noise * model.target_scale()) ** -2, architecture.outputs)
    spectrum = (AllWeights if weights == "all" else LastLayer)(model, examples, precision)
    curvatures, norm = spectrum.curvatures.clip(0), max(spectrum.squared_norm, 1e-30)
    noisy_values = values if architecture.is_regression else None
    alpha, trust, determined = _reestimated(curvatures, norm, given, noisy_values)
    variances, noise = 1 / (trust * curvatures + alpha), noise / math.sqrt(trust)
    if architecture.is_regression:
        log_likelihood = (
            -values / 2 * float(np.mean((fit.rmse / noise) ** 2 + np.log(2 * math.pi * noise**2)))
        )
    else:
        log_likelihood = -fit.loss * (rows if architecture.loss == "cross_entropy" else values)
    evidence = log_likelihood + (float(np.log(alpha * variances).sum()) - alpha * norm) / 2
    return NetworkPosterior(
        weights,
        alpha**-0.5,
        determined,
        evidence,
        noise if architecture.is_regression else None,
        model,
        spectrum,
        variances,
    )


def _prior_precision(prior_scale: Any) -> float | None:
    """None if the evidence is to choose it."""
    if isinstance(prior_scale, str):
        one_of(prior_scale, "prior_scale", ("evidence",))
        return None
    return real_number(prior_scale, "prior_scale", 1e-100, 1e100) ** -2


def _reestimated(
    curvatures: Array, squared_norm: float, given: float | None, noisy_values: float | None
) -> tuple[float, float, float]:
    """MacKay's fixed point: the prior's precision, a factor on the noise's, and how many directions
    the data determine."""
    alpha, trust = given or 1.0, 1.0
    for _ in range(1000):
        determined = float((trust * curvatures / (trust * curvatures + alpha)).sum())
        before = alpha, trust
        alpha = given or max(determined, 1e-6) / squared_norm
        trust = max(1 - determined / noisy_values, 1e-12) if noisy_values else 1
        if math.isclose(alpha, before[0]) and math.isclose(trust, before[1]):
            break
    return alpha, trust, determined
