"""A regression's posterior as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._report import Table

if TYPE_CHECKING:
    from ._posterior import LogisticPosterior

MOST_LINES = 200


def summary(post: LogisticPosterior, rows: float, has_covariance: bool) -> str:
    classes, mean = post.classes.tolist(), post.mean
    if post.positive is None:
        title = (
            f"Softmax regression of {len(classes)} classes; odds are against their geometric mean"
        )
        contrast = (
            mean.reshape(-1, len(classes)).T - mean.reshape(-1, len(classes)).mean(axis=1)
        ).T.ravel()
    else:
        negative = classes[classes[0] == post.positive]
        title, contrast = (
            f"Logistic regression: the odds of {post.positive!r} (positive) against {negative!r}",
            mean,
        )
    scales = np.broadcast_to(post.prior_scale, post.coef.shape).ravel()[:MOST_LINES]
    priors = [
        f"N({m:.4g}, {s:.4g}²)" if s < np.inf else "flat"
        for m, s in zip(post.prior_mean.ravel(), scales, strict=False)
    ]
    table: dict[str, Any] = {
        "": post.names,
        "prior": priors + ["flat"] * (len(mean) - post.coef.size),
        "estimate": mean,
    }
    ending = "converged" if post.converged else "NOT CONVERGED"
    facts = f"Log likelihood {post.log_likelihood:.6g}, BIC {post.bic:.6g}"
    with np.errstate(over="ignore"):
        if has_covariance:
            low, high = post.interval().T
            table |= {"std": post.std, "2.5%": low, "97.5%": high}
            facts += f", log evidence {post.log_evidence:.6g}"
        table["odds ratio"] = np.exp(contrast)
        if has_covariance and post.positive is not None:
            table |= {"its 2.5%": np.exp(low), "its 97.5%": np.exp(high)}
    shown = Table({name: list(values[:MOST_LINES]) for name, values in table.items()})
    more = [f"and {len(mean) - MOST_LINES:,} more"] * (len(mean) > MOST_LINES)
    solving = f"{rows:,.10g} rows; {post.solver} {ending} after {post.iterations:,} iterations"
    return "\n".join([title, solving, facts, "", str(shown), *more])
