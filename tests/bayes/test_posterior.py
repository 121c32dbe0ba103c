import numpy as np
import pytest
from scipy import signal, stats
from scipy.special import expit, log_expit, softmax

import fastnn as nn
from fastnn.bayes._diagnostics import effective_size, r_hat

from ..checks import assert_close
from .problems import drawn, iris


@pytest.mark.parametrize("classes", [2, 3])
def test_the_evidence_is_near_the_integral(classes):
    """By importance sampling. With three classes, the intercepts count by their differences."""
    x, y = drawn(2000, 2, classes)
    post = nn.fit_logistic(x, y, prior_scale=0.7, prior_mean=0.2)
    lines = 1 if classes == 2 else classes
    to_free = np.eye(3 * lines)
    if classes > 2:
        to_free[7:, 6], to_free = -1, to_free
        to_free = np.delete(to_free, 6, axis=0)
    proposal = stats.multivariate_normal(to_free @ post.mean, to_free @ post.covariance @ to_free.T)
    free = proposal.rvs(1000, random_state=0)
    coef = free[:, : 2 * lines].reshape(-1, 2, lines)
    logits = np.pad(x @ coef, [(0, 0), (0, 0), (classes - lines, 0)])
    logits[..., 1:] += free[:, None, 2 * lines :]
    log_joint = np.log(softmax(logits, axis=2)[:, np.arange(2000), y]).sum(axis=1)
    log_joint += stats.norm(0.2, 0.7).logpdf(coef).sum(axis=(1, 2))
    ratios = np.exp(log_joint - proposal.logpdf(free) - post.log_evidence)
    assert ratios.mean() == pytest.approx(1, abs=0.02)


def test_the_evidence_chooses_the_scale():
    x, y = drawn(200, 8)
    post = nn.fit_logistic(x, y, prior_scale="evidence")
    others = [
        nn.fit_logistic(x, y, prior_scale=post.prior_scale * f) for f in (1, 0.01, 0.97, 1.03, 50)
    ]
    assert post.log_evidence == pytest.approx(others[0].log_evidence)
    assert post.log_evidence > max(other.log_evidence for other in others[1:])


def test_the_likelihood_the_criterion_and_the_intervals():
    x, y = drawn(150, 3)
    post = nn.fit_logistic(x, y)
    expected = log_expit((x @ post.coef + post.intercept) * (2 * y - 1)).sum()
    assert post.log_likelihood == pytest.approx(expected)
    assert post.bic == pytest.approx(4 * np.log(150) - 2 * expected)
    assert_close(post.interval(0.9), np.transpose(stats.norm(post.mean, post.std).interval(0.9)))
    assert np.isnan(nn.fit_logistic(x, y, prior_scale=np.inf).log_evidence)


def test_moderation_is_the_probit_approximation():
    x, y = drawn(40, 3)
    post, rows = nn.fit_logistic(x, y), np.c_[3 * x, np.ones(40)]
    variances = np.einsum("ij,jk,ik->i", rows, post.covariance, rows)
    expected = expit(rows @ post.mean / np.sqrt(1 + np.pi / 8 * variances))
    assert_close(post.predict_proba(3 * x), np.c_[1 - expected, expected], 1e-10)


def test_moderation_of_many_classes_is_near_the_mean_over_draws():
    x, y = drawn(60, 3, 4)
    post, rows = nn.fit_logistic(x, y), np.c_[2 * x, np.ones(60)]
    expected = softmax(rows @ post.sample(20_000).reshape(-1, 4, 4), axis=2).mean(axis=0)
    errors = [
        np.abs(post.predict_proba(2 * x, method) - expected).mean() for method in ("laplace", "map")
    ]
    assert errors[0] < min(0.015, errors[1] / 3)


def test_draws_have_a_strong_correlation():
    """The posterior's precision is I/σ² + n/4·vvᵀ at 0, where these rows leave it."""
    reach = np.sqrt(1 / 0.1 - 1 / 1.9)
    post = nn.fit_logistic([[reach, -reach]] * 2, [0, 1], prior_scale=1.9**0.5, fit_intercept=False)
    assert_close(post.covariance, np.array([[1, 0.9], [0.9, 1]]))
    assert_close(np.cov(post.sample(100_000).T), post.covariance, 0.02)


def test_draws_of_many_classes():
    post = nn.fit_logistic(*drawn(50, 2, 3), prior_scale=[[1, 2, 3], [2, 1, 0.5]], prior_mean=1)
    draws = post.sample(100_000, seed=1)
    assert_close(np.cov(draws.T), post.covariance, 0.02)
    assert_close(draws.mean(axis=0), post.mean, 0.02)
    assert (post.sample(5, seed=1) == post.sample(5, seed=1)).all()


def test_hmc_finds_the_exact_mean_for_iris():
    x, y, *_ = iris()
    samples = nn.fit_logistic(x, y, prior_scale=1, fit_intercept=False).hmc(x, y, 12_000)
    assert samples.draws.shape == (12_000, 5)
    assert samples.mean == pytest.approx([-0.786, -1.638, -1.203, 2.326, 1.864], abs=0.03)
    assert 0.7 < samples.acceptance < 0.92
    assert samples.r_hat.max() < 1.01
    assert samples.ess.min() > 4000
    assert "leapfrog steps" in repr(samples)


@pytest.mark.parametrize("settings", [{}, {"step_size": 0.3, "leapfrog_steps": 6}])
def test_hmc_samples_a_skewed_posterior(settings):
    x, y, grid = [-1, 1], ["yes", "no"], np.linspace(-30, 30, 6001)
    post = nn.fit_logistic(x, y, prior_scale=5, fit_intercept=False, positive="no")
    density = expit(grid) ** 2 * stats.norm(0, 5).pdf(grid)
    quantiles = np.interp([0.1, 0.9], density.cumsum() / density.sum(), grid)
    samples = post.hmc(x, y, 10_000, **settings)
    assert samples.interval(0.8)[0] == pytest.approx(quantiles, abs=0.3)
    assert abs(post.interval(0.8)[0, 1] - quantiles[1]) > 2
    assert all(getattr(samples, name) == value for name, value in settings.items())


def test_hmc_says_when_it_fails():
    x, y = drawn(50, 2, 3)
    post = nn.fit_logistic(x, y)
    with pytest.warns(nn.bayes.ConvergenceWarning, match="acceptance 0%"):
        post.hmc(x, y, 100, step_size=1e3)
    with pytest.raises(ValueError, match="not the rows that were fitted"):
        post.hmc(x[1:], y[1:])


def test_the_diagnostics_of_known_chains(rng):
    draws = signal.lfilter([1], [1, -0.8], rng.standard_normal((20_000, 4, 1)), axis=0)
    assert effective_size(draws)[0] == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert r_hat(draws)[0] < 1.002
    draws[:10_000] += 2
    assert r_hat(draws)[0] > 1.15
