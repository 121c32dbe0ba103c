import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, neural_network
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import fastnn as nn
from fastnn.sklearn import (
    AutoencoderTransformer,
    BayesianLogisticRegression,
    MLPClassifier,
    MLPRegressor,
    NetworkClassifier,
    NetworkRegressor,
)

from .checks import run_script

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TASKS = ["binary", "multiclass", "multilabel", "one target", "two targets"]


def problem(task, rows=120):
    """The name of the estimator for the task, and its data."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 5))
    z = x @ rng.standard_normal((5, 3)) + 0.5 * rng.standard_normal((rows, 3))
    targets = [np.where(z[:, 0] > 0, "yes", "no"), z.argmax(axis=1) + 1, z > 0, z[:, 0], z[:, :2]]
    return "MLPRegressor" if "target" in task else "MLPClassifier", x, targets[TASKS.index(task)]


def rivals(name, **options):
    options = {"hidden_layer_sizes": (8, 6), "random_state": 0} | options
    ours = getattr(nn.sklearn, name)(dtype="float64", **options)
    return ours, getattr(neural_network, name)(**options)


def answers(estimator, x):
    return estimator.predict_proba(x) if is_classifier(estimator) else estimator.predict(x)


@pytest.mark.parametrize(
    "estimator",
    [
        NetworkClassifier(),
        NetworkRegressor(),
        NetworkRegressor(solver="lbfgs", max_iter=30),
        AutoencoderTransformer(),
        BayesianLogisticRegression(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:The fit may have stalled")  # some checks have x at 100 ± 1
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if hasattr(estimator, "partial_fit"):  # in batches, repeating a row is not weighting it
        for kind in ("dense", "sparse"):
            failures.pop(f"check_sample_weight_equivalence_on_{kind}_data", None)
    assert not failures


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_and_attributes_are_scikit_learns(name):
    ours, theirs = getattr(nn.sklearn, name), getattr(neural_network, name)
    assert ours.__name__ == name  # make_pipeline names its steps by this
    assert ours().get_params().items() >= theirs().get_params().items()
    for method in ("fit", "partial_fit"):
        mine, its = (inspect.signature(getattr(kind, method)).parameters for kind in (ours, theirs))
        assert list(mine) == list(its)
    _, x, y = problem("multiclass")
    ours, theirs = ours(max_iter=2).fit(x, y), theirs(max_iter=2).fit(x, y)
    fitted = [key for key in vars(theirs) if key.endswith("_")]
    assert [key for key in fitted if not hasattr(ours, key)] == []
    for key in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
        assert getattr(ours, key) == getattr(theirs, key)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "tanh", "epsilon": 1e-20, "beta_1": 0.8, "beta_2": 0.99},
        {"solver": "sgd", "activation": "logistic", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2, "tol": 0},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.5, "n_iter_no_change": 2},
        {"solver": "sgd", "activation": "identity", "tol": 0.02, "n_iter_no_change": 3},
    ],
    ids=["adam", "momentum", "invscaling", "adaptive", "stopping"],
)
def test_one_batch_follows_scikit_learns_path(task, options):
    name, x, y = problem(task)
    weights = np.linspace(0.5, 4, len(x))
    ours, theirs = rivals(name, alpha=2.0, max_iter=40, learning_rate_init=0.01, **options)
    ours.fit(x, y, weights), theirs.fit(x, y, weights)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    for mine, its in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        assert_allclose(mine, its, atol=1e-9)
    assert_allclose(answers(ours, x), answers(theirs, x), atol=1e-9)
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y))


@pytest.mark.parametrize("task", TASKS)
def test_partial_fit_follows_scikit_learns_path(task):
    name, x, y = problem(task)
    ours, theirs = rivals(name, epsilon=1e-20, alpha=1.0, batch_size=10, shuffle=False)
    options = {}
    if name == "MLPClassifier":
        options["classes"] = np.unique(y) if y.ndim == 1 else np.arange(3)
    for rows in np.split(np.arange(120), [10, 40, 100]):
        for estimator in (ours, theirs):
            estimator.partial_fit(x[rows], y[rows], **options)
    assert_allclose(answers(ours, x), answers(theirs, x), atol=1e-9)
    assert (ours.t_, ours.n_iter_, len(ours.loss_curve_)) == (theirs.t_, theirs.n_iter_, 4)


def test_a_warm_start_follows_scikit_learns_path():
    name, x, y = problem("multiclass")
    ours, theirs = rivals(name, epsilon=1e-20, max_iter=3, warm_start=True)
    for _ in range(3):
        ours.fit(x, y), theirs.fit(x, y)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    with pytest.raises(ValueError, match="have changed since the last fit"):
        ours.set_params(hidden_layer_sizes=3).fit(x, y)


@pytest.mark.parametrize("task", TASKS[:-1])
def test_lbfgs_finds_scikit_learns_minimum(task):
    name, x, y = problem(task)
    ours, theirs = rivals(name, hidden_layer_sizes=(), solver="lbfgs", alpha=3.0, tol=1e-6)
    assert ours.fit(x, y).loss_ == pytest.approx(theirs.fit(x, y).loss_, rel=1e-6)
    assert clone(ours).set_params(tol=0.01).fit(x, y).n_iter_ < ours.n_iter_ < 200
    assert not hasattr(ours, "partial_fit")


def test_lbfgs_finds_the_ridge_solution_for_two_targets():
    """scikit-learn's misses it: its loss averages the targets, but its gradient sums them."""
    _, x, y = problem("two targets")
    ours = MLPRegressor((), random_state=0, solver="lbfgs", alpha=3.0, tol=1e-8).fit(x, y)
    assert_allclose(ours.coefs_[0], Ridge(3.0).fit(x, y).coef_.T, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"max_iter": 3}, "max_iter"),
        ({"solver": "lbfgs", "max_iter": 3}, "max_iter"),
        ({"solver": "lbfgs", "max_fun": 3}, "max_fun"),
    ],
)
def test_reaching_a_limit_warns(options, limit, blobs):
    with pytest.warns(ConvergenceWarning, match=f"raise {limit}"):
        assert MLPClassifier(**options).fit(*blobs).n_iter_ <= 3


@threadpool_limits.wrap(1)
def test_the_default_network_is_as_accurate():
    x, y = datasets.load_digits(return_X_y=True)
    ours, theirs = (
        kind(random_state=0, max_iter=40).fit(x[::2], y[::2]).score(x[1::2], y[1::2])
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours == pytest.approx(theirs, abs=0.015)


@pytest.mark.parametrize("task", TASKS)
def test_early_stopping_keeps_the_best_epoch(task):
    name, x, y = problem(task, rows=400)
    model, _ = rivals(name, early_stopping=True, learning_rate_init=0.03, validation_fraction=0.25)
    scores = model.fit(x, y).validation_scores_
    assert len(scores) == model.n_iter_ < 200
    assert model.t_ == 300 * model.n_iter_
    assert model.best_loss_ is None
    assert model.best_validation_score_ == max(scores) > scores[0]
    assert model.best_validation_score_ == pytest.approx(model.score(x, y), abs=0.1)
    shorter = clone(model).set_params(max_iter=np.argmax(scores) + 1).fit(x, y)
    assert shorter.n_iter_ < model.n_iter_
    assert_array_equal(answers(shorter, x), answers(model, x))


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"solver": "lbfgs"}])
def test_sparse_tables_give_the_same_fit(options, rng):
    x = sparse.random(300, 5000, density=0.01, format="coo", random_state=0)
    y, model = rng.integers(3, size=300), MLPClassifier(4, max_iter=3, random_state=0, **options)
    expected = clone(model).fit(x.toarray(), y).predict_proba(x.toarray())
    assert_allclose(model.fit(x, y).predict_proba(x), expected, atol=1e-6)


def test_layers_and_input_shape():
    x, y = datasets.load_digits(return_X_y=True)
    layers = [nn.Standardize(), nn.Conv2d(16, 3), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.1)]
    model = MLPClassifier(layers=layers, input_shape=(8, 8, 1), max_iter=15)
    scores = []
    for seed in range(10):  # one seed's score varies by 0.02
        model = clone(model).set_params(random_state=seed)
        model.fit(x[:801].astype(np.uint8), y[:801])  # the last batch has one row
        scores.append(model.score(x[801:], y[801:]))
    assert np.mean(scores) > 0.85
    assert model.network_.statistics["0.mean"] == pytest.approx(x[:801].mean())
    assert_array_equal(model.network_.predict(x.reshape(-1, 8, 8)), model.predict(x))
    with pytest.raises(AttributeError, match=r"network_\.parameters"):
        _ = model.coefs_


def test_weights_can_be_assigned_but_not_changed_in_place(blobs):
    x, y = blobs
    ours, theirs = rivals("MLPClassifier", max_iter=2)
    ours.fit(x, y), theirs.set_params(random_state=1).fit(x, y)
    ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x))
    with pytest.raises(ValueError, match="read-only"):
        ours.coefs_[0][0, 0] = 1


def test_a_pickled_estimator_goes_on_with_the_same_bits(blobs):
    model = MLPClassifier(random_state=0).partial_fit(*blobs, classes=[0, 1, 2])
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(*(m.partial_fit(*blobs).predict_proba(blobs[0]) for m in (model, copy)))


def test_a_parallel_search_over_a_pipeline(blobs):
    models = [MLPClassifier(learning_rate_init=0.02, random_state=0), BayesianLogisticRegression()]
    coder = AutoencoderTransformer(3, max_iter=30, random_state=0)
    pipeline, grid = Pipeline([("coder", coder), ("model", models[0])]), {"model": models}
    serial, parallel = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n).fit(*blobs) for n in (1, 2))
    scores = parallel.cv_results_["mean_test_score"]
    assert_array_equal(scores, serial.cv_results_["mean_test_score"])
    assert scores.min() > 0.9


@pytest.mark.parametrize("model", [MLPClassifier(random_state=0), BayesianLogisticRegression()])
def test_calibration_with_a_data_frame(model, blobs):
    x, y = (
        pd.DataFrame(blobs[0], columns=list("abcdef")),
        pd.Series(blobs[1]).map("uvw".__getitem__),
    )
    assert cross_val_score(CalibratedClassifierCV(model, cv=2), x, y, cv=2).min() > 0.95
    model = clone(model).fit(x, y)
    assert model.classes_.tolist() == ["u", "v", "w"]
    assert model.score(x, y) > 0.95
    with pytest.raises(ValueError, match="same order"):
        model.predict(x[list("bacdef")])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (MLPRegressor(loss="poisson"), "loss must be"),
        (MLPClassifier(solver="newton"), "solver must be"),
        (MLPClassifier(activation="gelu"), "activation must be"),
        (MLPClassifier((4, 0)), "hidden_layer_sizes must be"),
        (MLPClassifier(alpha=-1), "alpha must be"),
        (MLPClassifier(shuffle="no"), "shuffle must be"),
        (MLPClassifier(dtype="float16"), "dtype must be"),
        (MLPClassifier(5, layers=[nn.Dense(3)]), "takes the place of hidden_layer_sizes"),
        (MLPClassifier(input_shape=(2, 2)), "input_shape .* holds 4 values"),
        (MLPClassifier(early_stopping=True, validation_fraction=0.003), "validation_fraction"),
        (BayesianLogisticRegression(method="hmc"), "method must be"),
        (AutoencoderTransformer(max_iter=0), "max_iter must be"),
    ],
)
def test_an_unfit_option_is_refused_by_name(model, words, blobs):
    with pytest.raises(ValueError, match=words):
        model.fit(*blobs)


def test_another_solvers_option_is_named(blobs):
    with pytest.warns(UserWarning, match='"adam" makes no use of learning_rate, momentum'):
        MLPClassifier(learning_rate="adaptive", momentum=0.5, tol=1).fit(*blobs)


def test_partial_fit_holds_to_its_classes(blobs):
    x, y = blobs
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(x, y)
    with pytest.raises(ValueError, match="early_stopping=False"):
        MLPClassifier(early_stopping=True).partial_fit(x, y, classes=[0, 1, 2])
    model = MLPClassifier().partial_fit(x[:10], y[:10], classes=[0, 1])
    with pytest.raises(ValueError, match=r"y has \[2\]"):
        model.partial_fit(x, y)
    with pytest.raises(ValueError, match="fixed the classes"):
        model.partial_fit(x, y, classes=[0, 1, 2])


def test_divergence_is_an_error_that_leaves_no_model(blobs):
    model = MLPRegressor(solver="sgd", learning_rate_init=1e6)
    with pytest.raises(nn.DivergenceError, match="learning_rate_init"):
        model.fit(*blobs)
    with pytest.raises(NotFittedError):
        model.predict(blobs[0])


def test_an_interrupted_fit_keeps_what_it_learned(blobs, monkeypatch):
    def interrupt(line):
        if line.startswith("Iteration 3, loss = "):
            raise KeyboardInterrupt

    model = MLPClassifier(random_state=0, verbose=True)
    with monkeypatch.context() as patch:
        patch.setattr("builtins.print", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(*blobs)
    expected = MLPClassifier(random_state=0, max_iter=3).fit(*blobs)
    assert_array_equal(model.coefs_[0], expected.coefs_[0])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_logistic_mode_is_scikit_learns(task):
    _, x, y = problem(task)
    ours = BayesianLogisticRegression(2.0, method="map").fit(x, y)
    theirs = LogisticRegression(alpha=0.25, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)
    moderated = ours.set_params(method="laplace").predict_proba(x)
    assert moderated.max(axis=1).mean() < theirs.predict_proba(x).max(axis=1).mean()
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        ours.set_params(max_iter=1).fit(x, y)


def test_the_posterior_knows_the_columns():
    x, y = datasets.load_iris(return_X_y=True, as_frame=True)
    assert "petal width (cm)" in str(BayesianLogisticRegression().fit(x, y).posterior_.summary())


def test_the_autoencoder_inverts_its_codes_and_scores_anomalies(rng):
    x = scale(rng.standard_normal((100, 2)) @ rng.standard_normal((2, 12)))
    model = AutoencoderTransformer(2, None, input_shape=(3, 4), random_state=0)
    codes = model.set_output(transform="pandas").fit_transform(x)
    assert list(codes) == ["autoencodertransformer0", "autoencodertransformer1"]
    assert_allclose(model.inverse_transform(codes), x, atol=1e-2)
    assert model.score_samples(rng.standard_normal((5, 12))).max() < model.score_samples(x).min()
    with pytest.raises(ValueError, match="a code has 2"):
        model.inverse_transform(x)


def test_scikit_learn_is_an_extra():
    assert run_script("import sys, fastnn; print('sklearn' in sys.modules)") == "False"
    with pytest.raises(AssertionError, match="needs scikit-learn; pip install scikit-learn"):
        run_script("import sys, fastnn; sys.modules['sklearn'] = None; fastnn.sklearn")


def test_rounding_the_table_once_changes_nothing(monkeypatch):
    _, x, y = problem("multiclass")
    rounded = MLPClassifier(max_iter=9, random_state=0).fit(x, y)
    monkeypatch.setattr("fastnn.sklearn._tables.MOST_ROUNDED_VALUES", 0)
    assert rounded.loss_curve_ == MLPClassifier(max_iter=9, random_state=0).fit(x, y).loss_curve_
