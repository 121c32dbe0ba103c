import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fastnn as nn
from fastnn import reference
from fastnn._kernels import isa
from fastnn._kernels.logistic import Regression

from ..checks import assert_close, assert_same_bits_at_any_thread_count, run_python, slope
from .problems import drawn, iris

SOLVERS = ["newton", "lbfgs", "gradient"]


def assert_matches_reference(post, x, y, tolerance=1e-7, **options):
    expected = reference.fit_logistic(x, y, **options)
    assert post.converged
    assert_close(post.coef, expected.coef, tolerance, 1)
    assert_close(np.asarray(post.intercept), expected.intercept, tolerance, 1)
    assert_close(post.covariance, expected.covariance, tolerance)
    assert_close(post.std, np.sqrt(expected.covariance.diagonal()), tolerance)
    assert post.objective == pytest.approx(expected.objective, rel=1e-11)


@pytest.mark.parametrize("solver", SOLVERS)
def test_iris(solver):
    x, y, test_x, test_y = iris()
    post = nn.fit_logistic(x, y, prior_scale=1, solver=solver, fit_intercept=False)
    assert post.coef == pytest.approx(
        [-0.763542, -1.583229, -1.163053, 2.244301, 1.810043], abs=6e-7
    )
    assert post.coef_std == pytest.approx([0.9543, 0.5271, 0.7355, 0.6214, 0.8158], abs=5e-5)
    assert post.log_evidence == pytest.approx(-25.4429, abs=5e-5)
    for scale, objective, errors in (1, 21.356851, 2), (10, 4.90454, 2), (0.1, 40.664667, 19):
        post = nn.fit_logistic(x, y, prior_scale=scale, solver=solver, fit_intercept=False)
        assert post.objective == pytest.approx(objective, abs=1e-6)
        assert (post.predict(test_x) != test_y).sum() == errors


@given(
    rows=st.integers(8, 700),
    columns=st.integers(1, 70),
    classes=st.sampled_from([2, 2, 3, 6]),
    intercept=st.booleans(),
    weighted=st.booleans(),
    layout=st.sampled_from(["C", "F", "sparse", "half sparse"]),
)
def test_against_the_reference(rows, columns, classes, intercept, weighted, layout):
    (x, y), rng = drawn(rows, columns, classes), np.random.default_rng(1)
    if "sparse" in layout:
        x[2:] *= rng.random(x[2:].shape) < (0.08 if layout == "sparse" else 0.5)
    shape = (columns, classes)[: 1 + (classes > 2)]
    options = {
        "prior_scale": rng.uniform(0.3, 3, shape),
        "prior_mean": rng.normal(0, 0.3, shape),
        "fit_intercept": intercept,
        "sample_weight": rng.uniform(0.1, 3, rows) if weighted else None,
    }
    given_x = sparse.csr_array(x) if "sparse" in layout else np.asarray(x, order=layout)
    assert_matches_reference(nn.fit_logistic(given_x, y, **options), x, y, **options)


@pytest.mark.parametrize("name", isa.AVAILABLE[1:])
def test_the_other_instruction_sets(name):
    run_python(
        "-m",
        "pytest",
        "-q",
        __file__,
        "-k",
        "iris or against_the_reference or large",
        FASTNN_ISA=name,
    )


def test_the_references_derivatives(rng):
    x, y = drawn(30, 4, 3)
    coef, mean, direction = rng.standard_normal((3, 4, 3))

    def objective(coef):
        return reference.logistic_objective(x, np.eye(3)[y], coef, mean, mean**2, np.arange(30.0))

    _, gradient, hessian = objective(coef)
    assert slope(lambda c: objective(c)[0], coef, direction) == pytest.approx(
        gradient @ direction.ravel()
    )
    assert_close(
        slope(lambda c: objective(c)[1], coef, direction), hessian @ direction.ravel(), 1e-7
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("classes", [2, 4])
def test_a_number_gives_scikit_learns_penalty(solver, classes):
    x, y = drawn(400, 6, classes)
    post = nn.fit_logistic(x, y, prior_scale=0.5, solver=solver)
    theirs = LogisticRegression(alpha=4, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_close(post.coef, theirs.coef_.T.squeeze(), 1e-7)
    assert_close(post.predict_proba(x, method="map"), theirs.predict_proba(x), 1e-7)


@pytest.mark.parametrize("shape", [(40_000, 12, 2), (4000, 40, 2), (3000, 300, 2), (6000, 20, 5)])
def test_large_problems_end_with_the_exact_hessian_at_any_thread_count(shape):
    x, y = drawn(*shape)
    x[:, 0] = np.arange(len(x)) % 1000 == 7  # which a sample of the rows may never see
    assert_matches_reference(nn.fit_logistic(x, y, prior_scale=2), x, y, prior_scale=2)
    assert_same_bits_at_any_thread_count(lambda: nn.fit_logistic(x, y).covariance)
    thin = sparse.csr_array(x * (x > 4))
    assert_same_bits_at_any_thread_count(lambda: nn.fit_logistic(thin, y).covariance)


@pytest.mark.parametrize("shape", [(21, 1), (700, 8), (1000, 57), (300, 400)])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8"])
def test_a_rough_hessian_has_a_floats_digits_despite_large_offsets(shape, dtype, rng):
    offset = 0 if dtype == "uint8" else 1e6
    x, side = (offset + rng.uniform(0, 200, shape)).astype(dtype), shape[1] + 1
    weights, at = rng.uniform(0, 2, len(x)), rng.normal(0, side**-0.5, side)
    regression = Regression(x, weights, np.full(side - 1, offset + 100), np.full(side, 0.02))
    regression.model(np.arange(len(x)) % 2, None, np.zeros(side), np.zeros((1, 1, side, 1)))
    z = 0.02 * np.column_stack([x.astype(float) - (offset + 100), np.ones(len(x))])
    expected = np.triu(z.T * (weights / (2 + 2 * np.cosh(z @ at))) @ z)
    exact, rough = regression.evaluate(at, True), regression.evaluate(at, True, rough=True)
    assert_close(np.triu(exact[2]), expected, 1e-13)
    assert_close(np.triu(rough[2]), expected, 1e-6)
    assert rough[0] == exact[0]
    np.testing.assert_array_equal(rough[1], exact[1])
    assert_same_bits_at_any_thread_count(lambda: np.triu(regression.evaluate(at, True, 1, True)[2]))


@pytest.mark.parametrize("order", "CF")
def test_x_is_not_copied(order):
    x, y = drawn(100_000, 60)
    x = np.asarray(x, order=order)
    nn.fit_logistic(x[:100], y[:100])
    tracemalloc.start()
    nn.fit_logistic(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_weights_count_as_repeats(rng):
    x, y = drawn(50, 3, 3)
    x[1], y[1], counts = 1e9, 3, rng.integers(4, size=50) * (np.arange(50) != 1)
    weighted = nn.fit_logistic(x, y, sample_weight=counts)
    repeated = nn.fit_logistic(x.repeat(counts, axis=0), y.repeat(counts))
    assert_close(weighted.covariance, repeated.covariance, 1e-8)
    assert (weighted.bic, weighted.log_evidence) == pytest.approx(
        (repeated.bic, repeated.log_evidence)
    )


def test_the_positive_class():
    x, y = drawn(80, 3)
    y = np.array(["ill", "well"])[y]
    usual, flipped = nn.fit_logistic(x, y), nn.fit_logistic(x, y, positive="ill")
    assert (usual.positive, flipped.positive) == ("well", "ill")
    assert_close(flipped.mean, -usual.mean, 1e-9)
    assert_close(flipped.predict_proba(x), usual.predict_proba(x), 1e-9)
    assert (flipped.predict(x) == usual.predict(x)).all()
    assert "'ill' (positive) against 'well'" in flipped.summary()
    with pytest.raises(ValueError, match=r"positive is 'sick'.*\['ill', 'well'\]"):
        nn.fit_logistic(x, y, positive="sick")


@pytest.mark.parametrize("intercept", [False, True])
def test_a_step_size_makes_textbook_steps(intercept):
    x, y = drawn(60, 3)
    options = {
        "prior_scale": 2,
        "solver": "gradient",
        "fit_intercept": intercept,
        "step_size": 1e-3,
    }
    with pytest.warns(nn.bayes.ConvergenceWarning):
        first, second = (nn.fit_logistic(x, y, max_iter=n, **options) for n in (5, 6))
    errors = first.predict_proba(x, method="map")[:, 1] - y
    assert_close(second.coef, first.coef - 1e-3 * (errors @ x + first.coef / 4))
    assert second.intercept == pytest.approx(first.intercept - 1e-3 * errors.sum() * intercept)
    assert (second.step_size, second.max_iter, second.iterations, second.tol) == (1e-3, 6, 6, 1e-8)
    with pytest.raises(ValueError, match="step_size of 5 is too long"):
        nn.fit_logistic(x, y, **options | {"step_size": 5})


def test_too_many_coefficients_for_a_hessian(rng):
    x = sparse.random_array((300, 20_000), density=0.002, rng=rng)
    y = rng.integers(2, size=300)
    with pytest.raises(MemoryError, match='solver="lbfgs"'):
        nn.fit_logistic(x, y)
    post = nn.fit_logistic(x, y, solver="lbfgs", prior_scale=3)
    theirs = LogisticRegression(alpha=1 / 9, tol=1e-12, max_iter=1000).fit(x, y)
    assert_close(post.coef, theirs.coef_[0], 1e-5)
    assert "and 19,801 more" in post.summary()
    with pytest.raises(MemoryError, match='method="map"'):
        post.predict_proba(x)


def test_the_result_is_immutable_and_pickles():
    x, y = drawn(50, 3, 3)
    post = nn.fit_logistic(x, y)
    before = post.summary()
    for name in (
        "coef",
        "intercept",
        "mean",
        "std",
        "covariance",
        "classes",
        "prior_mean",
        "prior_scale",
    ):
        getattr(post, name)[...] = 0
        with pytest.raises(AttributeError):
            setattr(post, name, 0)
    assert before == post.summary() == pickle.loads(pickle.dumps(post)).summary()
