import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import fastnn as nn

from ..checks import assert_close
from .problems import drawn


@pytest.mark.parametrize("classes", [2, 3])
def test_one_layer_is_logistic_regression(classes, rng):
    (x, y), counts = drawn(80, 3, classes), rng.integers(1, 4, 80)
    loss = "binary_cross_entropy" if classes == 2 else "cross_entropy"
    net = nn.Network(
        [nn.Dense(1 if classes == 2 else classes, bias=False)], 3, loss, dtype="float64"
    )
    expected = nn.fit_logistic(x, y, prior_scale=2, fit_intercept=False, sample_weight=counts)
    net.fit(
        x, y, sample_weight=counts, optimizer=nn.Newton(weight_decay=1 / 4 / counts.sum(), tol=0)
    )
    post = net.laplace(x, y, 2, sample_weight=counts)
    assert_close(post.predict_proba(3 * x), expected.predict_proba(3 * x), 1e-6)
    assert post.log_evidence == pytest.approx(expected.log_evidence)
    last = net.laplace(x, y, 2, weights="last", sample_weight=counts)
    assert np.abs(last.predict_proba(x) - post.predict_proba(x)).mean() < 0.005


@pytest.mark.parametrize("weights", ["all", "last"])
def test_one_layer_is_bayesian_linear_regression(weights, rng):
    x = rng.standard_normal((400, 3))
    y = x @ rng.standard_normal((3, 2)) * [100, 0.1] + rng.standard_normal((400, 2)) * [30, 0.002]
    net = nn.Network([nn.Dense(2)], 3, "mse", dtype="float64")
    net.fit(x, y, optimizer=nn.Newton())
    post = net.laplace(x, y, 1, weights=weights)
    assert post.noise_std == pytest.approx([30, 0.002], rel=0.08)
    rows, far, evidence = np.c_[x, np.ones(400)], np.c_[40 * x, np.ones(400)], 0
    mean, std = post.predict(40 * x, return_std=True)
    assert (mean == net.predict(40 * x)).all()
    for k, (noise, size) in enumerate(zip(post.noise_std, y.std(axis=0), strict=True)):
        covariance = np.linalg.inv(rows.T @ rows / noise**2 + np.eye(4) / size**2)
        assert_close(
            std[:, k], np.sqrt(np.einsum("ij,jk,ik->i", far, covariance, far) + noise**2), 1e-9
        )
        marginal = size**2 * rows @ rows.T + noise**2 * np.eye(400)
        evidence += stats.multivariate_normal(cov=marginal).logpdf(y[:, k] - y[:, k].mean())
    assert post.log_evidence == pytest.approx(evidence, abs=0.01)


def test_a_convolutional_network_against_finite_differences(rng):
    layers = [
        nn.Conv1d(3, 3),
        nn.BatchNorm(),
        nn.Tanh(),
        nn.Dropout(),
        nn.Dense(2, frozen=True),
        nn.Dense(3),
    ]
    net = nn.Network(layers, (5, 2), "binary_cross_entropy", dtype="float64")
    x, y = rng.standard_normal((30, 5, 2)), rng.integers(2, size=(30, 3))
    net.fit(x, y)
    post, logits, columns = net.laplace(x, y, 1.5), net(x), []
    for name, value in net.parameters.items():
        for nudge in 1e-7 * np.eye(value.size) if name[0] != "4" else ():
            net.set_parameters({name: value + nudge.reshape(value.shape)})
            columns.append((net(x) - logits).ravel() / 1e-7)
        net.set_parameters({name: value})
    jacobian, p = np.transpose(columns), expit(logits).ravel()
    covariance = np.linalg.inv(
        (jacobian.T * p * (1 - p)) @ jacobian + np.eye(len(columns)) / 1.5**2
    )
    variances = np.einsum("ij,jk,ik->i", jacobian, covariance, jacobian).reshape(30, 3)
    assert_close(post.predict_proba(x), expit(logits / np.sqrt(1 + np.pi / 8 * variances)), 1e-6)


def test_error_bars_cover_new_data_and_widen_away_from_it(rng):
    x, fresh = rng.uniform(-3, 3, (2, 300, 1))
    y, fresh_y = (np.sin(a[:, 0]) + rng.normal(0, 0.1, 300) for a in (x, fresh))
    net = nn.Network([nn.Dense(8), nn.Tanh(), nn.Dense(1)], 1, "mse")
    net.fit(x, y, optimizer=nn.LBFGS(weight_decay=1e-4))
    post = net.laplace(x, y)
    mean, std = post.predict(fresh, return_std=True)
    assert 0.91 < np.mean(np.abs(fresh_y - mean) < 1.96 * std) < 0.99
    assert post.predict([[6]], return_std=True)[1][0] > 2 * std.mean()
    others = [net.laplace(x, y, post.prior_scale * factor).log_evidence for factor in (0.8, 1.25)]
    assert post.log_evidence > max(others)


def test_a_large_network_uses_its_last_layer(blobs):
    x, y = blobs
    net = nn.Network([nn.Dense(300), nn.ReLU(), nn.Dense(3)], 6)
    net.fit(x, y, epochs=30)
    post = net.laplace(x, y)
    before = post.predict_proba(x)
    assert post.weights == "last"
    assert (before.argmax(axis=1) == y).mean() > 0.98
    assert before.max(axis=1).mean() < net.predict_proba(x).max(axis=1).mean()
    net.fit(x, y)
    assert (post.predict_proba(x) == before).all()
    with pytest.raises(TypeError, match="for regression"):
        post.predict(x, return_std=True)
    with pytest.raises(ValueError, match='pass weights="last"'):
        nn.Network([nn.Dense(900), nn.Dense(3)], 6).laplace(x, y, weights="all")
