import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastnn as nn

from ..checks import DISGUISES, assert_close
from .problems import drawn

each_solver = pytest.mark.parametrize("solver", ["newton", "lbfgs", "gradient"])


@each_solver
def test_two_points(solver):
    post = nn.fit_logistic([-1, 1], [0, 1], prior_scale=1, fit_intercept=False, solver=solver)
    assert (post.coef[0], post.coef_std[0]) == (
        pytest.approx(0.674832, abs=1e-6),
        pytest.approx(0.8313, abs=1e-4),
    )
    with pytest.raises(ValueError, match="separation"):
        nn.fit_logistic([-1, 1], [0, 1], prior_scale=np.inf, fit_intercept=False, solver=solver)


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [200, 30_000])
def test_separation_of_some_rows_is_found(solver, classes, rows):
    x, y = drawn(rows, 20, classes)
    x[:, 3] = (y == 1) & (np.arange(rows) % 7 == 0)
    with pytest.raises(ValueError, match=r"separation: the columns \['x3'\]"):
        nn.fit_logistic(x, y, prior_scale=np.inf, solver=solver)
    x[:, 3] += x[:, 4]
    with pytest.raises(ValueError, match=r"separation: the columns \['x3', 'x4'\]"):
        nn.fit_logistic(x, y, prior_scale=np.inf, solver=solver)
    assert nn.fit_logistic(x, y, prior_scale=np.where(np.arange(20) == 3, 10, np.inf)).converged


def test_an_outlier_is_not_separation():
    x, y = drawn(200, 1)
    usual = nn.fit_logistic(x, y, prior_scale=np.inf)
    post = nn.fit_logistic([*x, 1e7 * np.sign(usual.coef)], [*y, 1], prior_scale=np.inf)
    assert_close(post.mean, usual.mean, 1e-7)


@each_solver
def test_units_do_not_change_the_default_answer(solver):
    x, y = drawn(300, 3)
    small, large = x * [0.003, 1, 1], x * [3, 1, 1]
    first, second = (nn.fit_logistic(x, y, solver=solver) for x in (small, large))
    assert_close(first.predict_proba(small), second.predict_proba(large), 1e-8)
    assert first.prior_scale == pytest.approx(2.5 / small.std(axis=0))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_indicators_and_constants_keep_the_plain_scale(form):
    x, y = drawn(100, 3)
    x[:, 0], x[:, 1] = x[:, 0] > 0, 0.1
    with pytest.warns(UserWarning, match=r"\['x1'\] are constant"):
        post = nn.fit_logistic(form(x), y)
    assert post.prior_scale == pytest.approx([2.5, 2.5, 2.5 / x[:, 2].std()])
    assert (post.coef[1], post.coef_std[1]) == pytest.approx((0, 2.5), abs=1e-7)


@each_solver
@pytest.mark.parametrize("size", [1, 1e8])
def test_a_duplicated_column(solver, size):
    x, y = drawn(500, 3)
    x[:, 0] *= size
    post = nn.fit_logistic(x[:, [0, 0, 1, 2]], y, prior_scale=1, solver=solver)
    merged = nn.fit_logistic(x, y, prior_scale=[2**0.5, 1, 1])
    assert post.converged
    assert post.coef[0] == pytest.approx(post.coef[1], abs=1e-6)
    assert (post.coef_std[:2] >= 0.5**0.5 - 1e-6).all()
    assert_close(post.predict_proba(x[:, [0, 0, 1, 2]]), merged.predict_proba(x), 1e-6)
    assert post.log_evidence == pytest.approx(merged.log_evidence, abs=1e-5)
    with pytest.raises(ValueError, match="'x0' and 'x1' are collinear"):
        nn.fit_logistic(x[:, [0, 0, 1, 2]], y, prior_scale=np.inf, solver=solver)


def test_a_full_set_of_indicators_is_collinear_with_the_intercept():
    x, y = drawn(100, 1)
    x = np.hstack([x, np.eye(2)[np.arange(100) % 2]])
    with pytest.raises(ValueError, match="'x1' and 'x2' and the intercept are collinear"):
        nn.fit_logistic(x, y, prior_scale=np.inf)


@each_solver
def test_huge_columns(solver):
    x, y = drawn(400, 3)
    x = x.round(3)
    usual = nn.fit_logistic(x, y, prior_scale=[1e8, 1, 1])
    scaled = nn.fit_logistic(x * [1e8, 1, 1], y, prior_scale=1, solver=solver)
    assert_close(scaled.coef * [1e8, 1, 1], usual.coef, 1e-7)
    assert_close(scaled.coef_std * [1e8, 1, 1], usual.coef_std, 1e-7)
    for form in np.array, sparse.csr_array:
        moved = form(x + np.array([0, 1e9, 1e7]))
        post = nn.fit_logistic(moved, y, prior_scale=[1e8, 1, 1], solver=solver, tol=1e-6)
        assert post.converged
        assert_close(post.covariance[:3, :3], usual.covariance[:3, :3], 1e-5)
        assert_close(post.predict_proba(moved), usual.predict_proba(x), 1e-5)


@each_solver
def test_where_undamped_newton_diverges(solver):
    x, y = np.repeat([0, 0.001, 100, -1], 2), np.tile([0, 1], 4)
    counts = [50, 1, 50, 0, 1, 0, 5, 10]
    post = nn.fit_logistic(x.repeat(counts), y.repeat(counts), prior_scale=np.inf, solver=solver)
    assert (post.intercept, *post.coef) == pytest.approx((-4.60305, -5.29635), abs=1e-5)


@each_solver
def test_the_iteration_limit(solver):
    with pytest.warns(nn.bayes.ConvergenceWarning, match="after 2 iterations; raise max_iter"):
        post = nn.fit_logistic(*drawn(100, 4), solver=solver, max_iter=2)
    assert not post.converged
    assert "NOT CONVERGED" in post.summary()
    assert len(post.trace.objective) == 3


@pytest.mark.parametrize("disguise", DISGUISES)
def test_any_kind_of_array(disguise, rng, tmp_path):
    x, y = rng.integers(2, size=(60, 5)).astype(float), rng.integers(3, size=60)
    given = DISGUISES[disguise](x, tmp_path)
    post, expected = nn.fit_logistic(given, y), nn.fit_logistic(x, y)
    assert_close(post.covariance, expected.covariance, 1e-9)
    assert_close(post.predict_proba(given), expected.predict_proba(x), 1e-9)
    assert post.predict_proba(x[:0]).shape == (0, 3)


def test_sparse_formats_and_repeated_entries(rng):
    rows, columns = rng.integers(50, size=90), rng.integers(20, size=90)
    x, y = sparse.coo_matrix((np.ones(90, int), (rows, columns)), (50, 20)), np.arange(50) % 2
    expected = nn.fit_logistic(x.toarray(), y)
    starts = np.searchsorted(np.sort(rows), np.arange(51))
    untidy = sparse.csr_matrix((x.data, columns[rows.argsort()], starts), x.shape)
    for given in x, x.tocsc(), x.tolil(), untidy:
        assert_close(
            nn.fit_logistic(given, y).predict_proba(given), expected.predict_proba(x), 1e-9
        )
    assert untidy.nnz == 90


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "age": rng.normal(50, 9, 90),
            "dose": pd.Categorical(rng.choice(["low", "high"], 90), ["none", "low", "high"]),
            "site": rng.choice(["b", "c", "a"], 90),
            "smokes": rng.random(90) < 0.4,
        }
    )


def test_a_data_frame_becomes_named_indicators(frame, rng):
    y = rng.integers(2, size=90)
    post = nn.fit_logistic(frame, y)
    assert post.names == ["age", "dose[high]", "site[b]", "site[c]", "smokes[True]", "intercept"]
    x = np.c_[frame.age, frame.dose == "high", frame.site == "b", frame.site == "c", frame.smokes]
    assert_close(post.mean, nn.fit_logistic(x, y).mean, 1e-9)
    assert_close(post.predict_proba(frame[7:8]), post.predict_proba(x[7:8]))
    assert f"{np.exp(post.coef[2]):.4g}" in post.summary().split("site[b]")[1].splitlines()[0]
    with pytest.raises(ValueError, match="'d' in row 0, column 'site', which the fit never saw"):
        post.predict(frame.assign(site="d"))
    with pytest.raises(ValueError, match=r"pass x\[\['age', 'dose', 'site', 'smokes'\]\]"):
        post.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("column", ["age", "dose", "site"])
@pytest.mark.parametrize("alone", [False, True])
def test_a_missing_value_in_a_data_frame(frame, column, alone):
    frame.loc[17, column] = None
    with pytest.raises(ValueError, match=f"row 17, column '{column}'"):
        nn.fit_logistic(frame[[column]] if alone else frame, np.arange(90) % 2)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_missing_value_in_an_array(form, value):
    x, y = drawn(40, 3)
    post, x[12, 2] = nn.fit_logistic(x, y), value
    for call in post.predict, post.predict_proba, lambda x: nn.fit_logistic(x, y):
        with pytest.raises(ValueError, match=f"{value} in row 12, column 2"):
            call(form(x))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": ["a"] * 40}, "only one class, 'a'"),
        ({"y": np.arange(40) % 2, "sample_weight": np.arange(40) % 2}, "only one class, 1"),
        ({"y": np.linspace(0, 1, 40)}, "look continuous"),
        ({"y": np.eye(2)[np.arange(40) % 2]}, "argmax"),
        ({"y": [0, 1]}, r"must be \(40,\)"),
        ({"x": np.zeros((0, 3)), "y": []}, "no rows"),
        ({"x": np.zeros((40, 2, 2))}, "reshape"),
        ({"x": np.arange(40) * 1e200}, "overflow"),
        ({"prior_scale": 0}, "above 0"),
        ({"prior_scale": "flat"}, "'auto', 'evidence'"),
        ({"prior_scale": [1, 2]}, r"shape \(3,\)"),
        ({"solver": "sag"}, "'newton'"),
        ({"sample_weight": -np.ones(40)}, "row 0"),
    ],
)
def test_bad_arguments(changes, message):
    x, y = drawn(40, 3)
    with pytest.raises(ValueError, match=message):
        nn.fit_logistic(**{"x": x, "y": y} | changes)


@each_solver
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_an_intercept_alone(solver, form):
    x, y = form(np.empty((40, 0))), np.arange(40) < 10
    post = nn.fit_logistic(x, y, solver=solver)
    assert post.intercept == pytest.approx(np.log(10 / 30))
    assert post.intercept_std == pytest.approx((1 / 10 + 1 / 30) ** 0.5)
    assert_close(post.predict_proba(x, "map"), np.tile([0.75, 0.25], (40, 1)), 1e-9)
    assert "intercept" in post.summary()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_that_is_constant_but_for_rounding(form):
    x, y = drawn(200, 2)
    wobbling = np.c_[x, np.where(y, 0.1 + 0.2, 0.3)]
    with pytest.warns(UserWarning, match="'x2'.* constant"):
        post = nn.fit_logistic(form(wobbling), y)
    assert_close(post.predict_proba(wobbling), nn.fit_logistic(x, y).predict_proba(x), 1e-7)


@pytest.mark.parametrize(
    "labels", [[400, 500], [0.5, 1.5], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])]
)
def test_column_labels_that_are_not_text(labels):
    x, y = drawn(50, 2)
    table = pd.DataFrame(x, columns=labels)
    post = nn.fit_logistic(table, y)
    assert post.feature_names == [str(label) for label in labels]
    assert_close(post.predict_proba(table), post.predict_proba(x), 1e-12)
    with pytest.raises(ValueError, match="but the fit had"):
        post.predict(table.iloc[:, ::-1])


def test_a_series_of_categories_becomes_indicators():
    dose = pd.Series(np.repeat([1, 2, 5], 4), dtype="category", name="dose")
    post = nn.fit_logistic(dose, [0, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 1], prior_scale=np.inf)
    assert post.feature_names == ["dose[2]", "dose[5]"]
    assert_close(post.predict_proba(dose[::4], "map")[:, 1], np.array([0.5, 0.75, 0.25]), 1e-9)


def test_an_array_of_levels_is_not_taken_for_indicators():
    x, y = drawn(50, 1)
    table = pd.DataFrame({"age": x[:, 0], "sex": pd.Categorical(1 + np.arange(50) % 2)})
    with pytest.raises(TypeError, match="must be a DataFrame"):
        nn.fit_logistic(table, y).predict(table.to_numpy())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["?", *(f"{i % 30 / 10}" for i in range(49))], "numbers as text, with '\\?'"),
        ([f"patient {i}" for i in range(50)], "differs in every row"),
        (["Oslo"] * 50, "is constant"),
    ],
)
def test_text_that_makes_doubtful_indicators(values, message):
    x, y = drawn(50, 1)
    with pytest.warns(UserWarning, match=f"Column 'b' .*{message}") as caught:
        nn.fit_logistic(pd.DataFrame({"a": x[:, 0], "b": values}), y)
    assert caught[0].filename == __file__


def test_a_category_that_is_always_missing():
    with pytest.raises(ValueError, match="row 0, column 'a'"):
        nn.fit_logistic(pd.DataFrame({"a": pd.Categorical([None, None])}), [0, 1])


def test_a_labelled_prior_is_matched_by_name():
    x, y = drawn(50, 2, 3)
    table = pd.DataFrame(x, columns=["a", "b"])
    mean = pd.DataFrame([[6, 5, 4], [3, 2, 1]], ["b", "a"], [2, 1, 0])
    post = nn.fit_logistic(table, y, prior_scale=pd.Series({"b": 2, "a": 0.5}), prior_mean=mean)
    assert post.prior_scale[:, 0].tolist() == [0.5, 2]
    assert post.prior_mean.tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(ValueError, match=r"labels \['a', 'c'\], but needs \['a', 'b'\]"):
        nn.fit_logistic(table, y, prior_scale=pd.Series({"a": 2, "c": 0.5}))


@pytest.mark.parametrize("solver", ["lbfgs", "gradient"])
def test_a_flat_valley_is_not_taken_for_the_mode(solver, rng):
    x = rng.standard_normal((2000, 1)) + 1e-2 * rng.standard_normal((2000, 3))
    y = rng.logistic(size=2000) < x @ [40, -40, 0.5]
    exact = nn.fit_logistic(x, y, prior_scale=1e4)
    rough = nn.fit_logistic(x, y, prior_scale=1e4, solver=solver, tol=0.1)
    gap = rough.mean - exact.mean
    assert rough.converged
    assert gap @ np.linalg.solve(exact.covariance, gap) < 0.1**2


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_a_hopeless_first_step_is_named(solver):
    with pytest.warns(nn.bayes.ConvergenceWarning, match="leave step_size out"):
        nn.fit_logistic(*drawn(100, 3), solver=solver, step_size=1e60)


@pytest.mark.parametrize("offset", [1e6, 1e8])
@pytest.mark.parametrize(("rows", "columns"), [(3000, 37), (3011, 2)])
def test_a_huge_offset_without_an_intercept_converges(rows, columns, offset):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((rows, columns))
        y = x[:, 0] + rng.standard_normal(rows) > 0
        assert nn.fit_logistic(x + offset, y, prior_scale=1, fit_intercept=False).converged
