import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import fastnn as nn

from ..checks import assert_close

MEANS = np.array([[1, 2, 0.5], [2, 0.5, 1], [0.7, 1, 3]])
SHARES = [0.2, 0.3, 0.5]


def draw(family, rows):
    rng = np.random.default_rng(0)
    y = rng.choice(3, rows, p=SHARES)
    if family == "exponential":
        return rng.exponential(MEANS[y]), y
    return MEANS[y] + rng.standard_normal((rows, 3)) @ rng.uniform(
        -1, 1, (3, 3)
    ) + rng.standard_normal((rows, 3)), y


def chances(layer, x):
    return softmax(x @ layer.weight + layer.bias, axis=1)


@pytest.mark.parametrize("family", ["exponential", "gaussian"])
def test_the_layer_is_bayes_rule(family):
    x, y = draw(family, 500)
    means = np.array([x[y == k].mean(axis=0) for k in range(3)])
    if family == "exponential":
        densities = [stats.expon(scale=mean).pdf(x).prod(axis=1) for mean in means]
    else:
        covariance = np.cov((x - means[y]).T, bias=True)
        densities = [stats.multivariate_normal(mean, covariance).pdf(x) for mean in means]
    joint = np.transpose(densities) * np.bincount(y)
    layer = getattr(nn.bayes, f"{family}_layer")(x, np.array(list("abc"))[y])
    assert_close(chances(layer, x), joint / joint.sum(axis=1, keepdims=True))
    assert layer.classes.tolist() == list("abc")


@pytest.mark.parametrize("family", ["exponential", "gaussian"])
def test_a_trained_softmax_layer_converges_to_it(family):
    gaps = []
    for rows in 300, 100_000:
        x, y = draw(family, rows)
        net = nn.Network([nn.Dense(3)], 3, dtype="float64")
        net.fit(x, y, optimizer=nn.LBFGS())
        layer = getattr(nn.bayes, f"{family}_layer")(x, y)
        gaps.append(np.abs(net.predict_proba(x) - chances(layer, x)).mean())
    assert gaps[1] < min(0.002, gaps[0] / 4)


@pytest.mark.parametrize("fit", [nn.bayes.exponential_layer, nn.bayes.gaussian_layer])
def test_dead_features(fit):
    x, y = draw("exponential", 300)
    padded = np.c_[x, np.zeros(300)]
    assert_close(chances(fit(padded, y), padded + np.eye(4)[3]), chances(fit(x, y), x))
    x[y == 1, 0] = 0
    layer = fit(x, y)
    assert np.isfinite(layer.weight).all()
    assert layer.weight[0].argmin() == 1


def test_exponential_features_cannot_be_negative():
    with pytest.raises(ValueError, match=r"Row 1 .* -2.*gaussian_layer"):
        nn.bayes.exponential_layer([[1], [-2]], [0, 1])
