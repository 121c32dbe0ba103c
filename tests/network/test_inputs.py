"""Data as people really have it, and what is wrong with it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastnn as nn

from ..checks import DISGUISES, assert_close


@pytest.mark.parametrize(
    ("disguise", "rows"),
    # Small arrays are converted once, and large ones a chunk at a time.
    [(name, 50) for name in DISGUISES]
    + [(name, 800_000) for name in ("transposed", "memory-mapped", ">i2", "f2")],
)
def test_any_form_of_array_gives_the_same_bits(disguise, rows, mlp, tmp_path, rng):
    x, y = rng.integers(2, size=(rows, 6)).astype(np.float64), rng.integers(3, size=rows)
    given, (ours, theirs) = DISGUISES[disguise](x, tmp_path), (mlp(), mlp())
    assert ours.fit(given, y, epochs=1, batch_size=500).loss == pytest.approx(
        theirs.fit(x, y, epochs=1, batch_size=500).loss
    )
    np.testing.assert_array_equal(ours(given), theirs(x))
    np.testing.assert_array_equal(given, x)


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_a_memory_mapped_set_is_never_copied_whole(dtype, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", dtype, (80_000, 28, 28))
    net = nn.Network([nn.Standardize(), nn.Dense(2)], (28, 28, 1))
    tracemalloc.start()
    net.fit(x, np.arange(len(x)) % 2, epochs=1, batch_size=128, validation_fraction=0.1)
    net.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6 < x.size / 2


def test_values_are_used_as_given():
    net = nn.Network([nn.Dense(1)], 1, "mse")
    net.set_parameters({"0.weight": [[1]]})
    assert net(np.uint8([255])) == 255


def test_zero_rows(mlp):
    net, none = mlp(), np.empty((0, 6))
    assert net(none).shape == net.predict_proba([]).shape == (0, 3)
    assert net.predict(none).shape == (0,)
    with pytest.raises(ValueError, match="no rows"):
        net.fit(none, [])


@pytest.mark.parametrize(
    ("shape", "mend"),
    [
        ((5, 3, 8, 9), "np.moveaxis"),
        ((8, 9, 3), r"x\[None\]"),
        ((5, 216), "reshape"),
        ((5, 8, 8, 3), "input_shape"),
    ],
)
def test_a_wrong_shape_shows_both_and_the_mend(shape, mend):
    with pytest.raises(ValueError, match=mend) as error:
        nn.Network([nn.Dense(2)], (8, 9, 3))(np.zeros(shape))
    assert "(8, 9, 3)" in str(error.value)
    assert str(shape) in str(error.value)


def test_columns_must_keep_their_order(mlp, blobs):
    x, targets, net = (
        pd.DataFrame(blobs[0], columns=list("abcdef")),
        pd.DataFrame({"u": blobs[1], "v": 1.0}),
        mlp(2, "mse"),
    )
    net.fit(x, targets, epochs=1)
    np.testing.assert_array_equal(net(x), net(x.to_numpy()))
    with pytest.raises(ValueError, match=r"\['f', .*the fit had \['a', .*pass x\[\['a'"):
        net.predict(x[list("fedcba")])
    with pytest.raises(ValueError, match=r"pass y\[\['u', 'v'\]\]"):
        net.evaluate(x, targets[["v", "u"]])


def spoiled(x, value):
    x = x.astype(type(value) if isinstance(value, float | complex) else object)
    x[[7, 20], 2] = value
    return x


@pytest.mark.parametrize(
    "spoil",
    [
        *(
            lambda x, value=value: spoiled(x, value)
            for value in (np.nan, np.inf, 1e300, 1j, None, "n/a", pd.NA)
        ),
        lambda x: np.ma.masked_invalid(spoiled(x, np.nan)),
    ],
)
@pytest.mark.parametrize("where", ["x", "validation", "targets"])
def test_bad_training_data_names_the_row_and_changes_nothing(spoil, where, mlp, blobs):
    net, x = mlp(6, "mse"), blobs[0]
    before = net(x)
    arguments = {"x": (spoil(x), x), "validation": (x, x), "targets": (x, spoil(x))}[where]
    with pytest.raises((ValueError, TypeError), match=r"row 7\b"):
        net.fit(*arguments, validation_data=(spoil(x) if where == "validation" else x, x))
    np.testing.assert_array_equal(net(x), before)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_row_is_nan_alone_even_if_no_output_depends_on_it(value, rng):
    net, x = nn.Network([nn.ReLU(), nn.MaxPool2d(2), nn.Dense(2)], (5, 5, 1)), rng.random((4, 5, 5))
    clean, x[2, 4, 4] = net(x), value
    clean[2] = np.nan
    np.testing.assert_array_equal(net(x), clean)
    for method in (net.predict, net.predict_proba):
        with pytest.raises(ValueError, match="row 2"):
            method(x)


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize("weight", [1.0, 0.0, -1.0])
@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Sigmoid()], ids=repr)
def test_a_wide_dense_layer_hides_no_bad_row_and_invents_none(activation, weight, rows, dtype, rng):
    net = nn.Network([nn.Dense(40), activation, nn.Dense(2)], (3000,), dtype=dtype)
    net.set_parameters({"0.weight": np.full((3000, 40), weight)})
    x = rng.random((rows, 3000)).astype(dtype)
    if activation == nn.Sigmoid():
        x[3] = np.finfo(dtype).max  # finite, though its sums are not
    clean = net(x)
    assert np.isfinite(clean).all()
    x[0, 0], x[1, 1700], x[2, -1], clean[:3] = np.inf, -np.inf, np.nan, np.nan
    np.testing.assert_array_equal(net(x), clean)


@pytest.mark.parametrize(
    "names",
    [
        ["b", "a", "c"],
        [1, 2, 3],
        [-1, 0, 1],
        [0.0, 1.0, 2.0],
        [0.5, 7.25, 3.0],
        np.uint8([0, 1, 2]),
        [b"x", b"y", b"z"],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "wrap", [np.asarray, np.ndarray.tolist, pd.Series, pd.Categorical, lambda y: y[:, None]]
)
def test_labels_come_back_as_given(names, wrap, mlp, blobs):
    (x, y), net = blobs, mlp()
    y = np.asarray(names)[y]
    history = net.fit(x, wrap(y), epochs=20, validation_data=(x[:50], wrap(y[:50])))
    assert history.val_accuracy[-1] > 0.9
    assert net.classes.tolist() == sorted(np.asarray(names).tolist())
    assert net.predict(x).dtype.kind == y.dtype.kind or wrap is np.ndarray.tolist
    assert np.mean(net.predict(x) == y) == net.evaluate(x, wrap(y)).accuracy > 0.95


@pytest.mark.parametrize("names", [[False, True], [1, 2], [-1, 1], ["no", "yes"]], ids=str)
@pytest.mark.parametrize(("outputs", "loss"), [(2, "cross_entropy"), (1, "binary_cross_entropy")])
def test_two_classes(names, outputs, loss, mlp, blobs):
    net, x, y = mlp(outputs, loss), blobs[0], np.asarray(names)[blobs[1].clip(0, 1)]
    net.fit(x, y, epochs=20)
    probabilities = net.predict_proba(x)
    assert_close(probabilities.sum(axis=1), np.ones(300))
    np.testing.assert_array_equal(
        net.predict(x), net.classes[probabilities.argmax(axis=1)], strict=True
    )
    assert net.predict(x).dtype == y.dtype
    assert min(net.evaluate(x, y).recall.values()) > 0.9


def test_classes_are_fixed_by_the_first_fit(mlp, blobs):
    net, x, y = mlp(4), blobs[0], np.array(["c", "a", "b"])[blobs[1]]
    with pytest.raises(ValueError, match=r"4 classes.*it has 3, \['a', 'b', 'c'\].*classes="):
        net.fit(x, y)
    net.fit(x, y, classes=["d", "c", "b", "a"], epochs=20)
    net.fit(x[:10], y[:10], epochs=1)
    assert net.predict_proba(x[:1]).argmax() == 1
    assert np.isnan(net.evaluate(x, y).recall["d"])
    with pytest.raises(ValueError, match="first fit fixed"):
        net.fit(x, y, classes=list("abcd"))
    for labels, message in [
        (["a", "e"], "'e' in row 1"),
        ([0, 1], "0 in row 0"),
        (["a", None], "None in row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            net.fit(x[:2], labels)


def test_one_hot_targets_are_the_same_as_labels(mlp, blobs):
    (x, y), by_label, by_row = blobs, mlp(dtype="float64"), mlp(dtype="float64")
    expected = by_label.fit(x, y, validation_fraction=0.2, class_weight={1: 3})
    for name, values in by_row.fit(
        x, np.eye(3, dtype=bool)[y], validation_fraction=0.2, class_weight={1: 3}
    ).items():
        assert values == pytest.approx(expected[name])
    with pytest.raises(ValueError, match="sum to 1, but row 0"):
        by_row.fit(x, 2 * np.eye(3)[y])


def test_flat_targets_are_reshaped_and_never_broadcast(mlp, blobs):
    (x, y), flat, column = blobs, mlp(1, "mse"), mlp(1, "mse")
    assert flat.fit(x, y) == column.fit(x, y[:, None])
    assert (flat.predict(x).shape, column.predict(x).shape, flat(x).shape) == (
        (300,),
        (300, 1),
        (300, 1),
    )
    with pytest.raises(ValueError, match=r"\(n, 2\), but it is \(300,\)"):
        mlp(2, "mse").fit(x, y)


@pytest.mark.parametrize(
    ("layers", "loss", "message"),
    [
        ([nn.Dense(3), nn.Softmax()], "cross_entropy", r"remove Softmax\(\)"),
        ([nn.Dense(1), nn.Sigmoid(), nn.Flatten()], "binary_cross_entropy", r"remove Sigmoid\(\)"),
        ([nn.Dense(1)], "cross_entropy", "binary_cross_entropy"),
        ([nn.Conv2d(3, 3)], "cross_entropy", r"Dense\(classes\)"),
        ([nn.Dense(3), nn.Conv2d(3, 3)], "mse", r"Conv2d \(layer 1\): it needs images"),
        ([nn.Conv1d(3, 3)], "mse", "use the 2d layer"),
        (
            [nn.ReLU(), nn.Residual([nn.MaxPool2d(9)])],
            "mse",
            r"^MaxPool2d \(layer 1.0\): the window spans",
        ),
        (
            [nn.Residual([nn.Conv2d(3, 1)])],
            "mse",
            r"\(8, 8, 3\) but its shortcut gives \(8, 8, 2\)",
        ),
        ([nn.Concat([[], [nn.MaxPool2d(2)]])], "mse", "last axis alone"),
        ([nn.Conv2d(4, 1, groups=4)], "mse", "must divide"),
        ([nn.Reshape((5, -1))], "mse", "cannot hold the 128 values"),
        ([nn.ReLU], "mse", r"as in ReLU\(\)"),
        ([nn.Dense(2)], "l2", "one of 'cross_entropy'"),
    ],
)
def test_a_network_that_cannot_work_says_what_to_change(layers, loss, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nn.Network(layers, (8, 8, 2), loss)


def test_a_one_hot_tables_columns_are_the_classes(mlp, blobs):
    net, y = mlp(), pd.get_dummies(np.array(["cat", "dog", "eel"])[blobs[1]])
    net.fit(blobs[0], y, epochs=20)
    assert net.predict(blobs[0][[0, -1]]).tolist() == ["cat", "eel"]
    with pytest.raises(ValueError, match=r"pass y\[\['cat', 'dog', 'eel'\]\]"):
        net.evaluate(blobs[0], y.iloc[:, ::-1])


def test_numbers_as_column_labels_are_names(blobs, mlp):
    x, y = blobs
    table, net = pd.DataFrame(x, columns=range(400, 1000, 100)), mlp()
    net.fit(table, pd.get_dummies(y + 1), epochs=20)
    assert np.mean(net.predict(table) == y + 1) > 0.9
    with pytest.raises(ValueError, match=r"pass x\[\[400, 500,"):
        net.predict(table.iloc[:, ::-1])


def test_shuffled_positions_are_refused(blobs, mlp):
    x, y = pd.DataFrame(blobs[0]), blobs[1]
    targets, net = x.iloc[:, :2], mlp(2, "mse")
    net.fit(x, targets, epochs=1)
    np.testing.assert_array_equal(net(x.add_prefix("x")), net(x))
    for call in (
        lambda: net.predict(x.iloc[:, ::-1]),
        lambda: net.with_head([nn.Dense(3)]).predict(x.iloc[:, ::-1]),
        lambda: net.evaluate(x, targets.iloc[:, ::-1]),
        lambda: nn.fit_logistic(x, y).predict(x.iloc[:, ::-1]),
    ):
        with pytest.raises(ValueError, match=r"pass [xy]\[\[0, 1"):
            call()
    with pytest.raises(ValueError, match="to_frame"):
        net.predict(x.iloc[0])


def test_targets_that_float32_cannot_resolve_are_refused(blobs, mlp):
    x, y = blobs[0], 1e7 + 0.1 * blobs[0][:, 0]
    with pytest.raises(ValueError, match='dtype="float64"'):
        mlp(1, "mse").fit(x, y)
    net = mlp(1, "mse", dtype="float64")
    net.fit(x, y, epochs=40)
    assert net.evaluate(x, y).r2 > 0.9


def test_a_tiny_constant_target_keeps_its_size(blobs, mlp):
    net = mlp(1, "mse")
    net.fit(blobs[0], np.full(300, 1e-9), epochs=40)
    assert np.abs(net.predict(blobs[0]) / 1e-9 - 1).mean() < 0.2


@pytest.mark.parametrize(
    ("labels", "shown"), [(list("abcdef"), "'c'"), ([4, 8, 15, 16, 23, 42], "15"), (None, "2")]
)
@pytest.mark.parametrize("value", [np.nan, np.inf, "n/a"])
def test_a_bad_value_in_a_table_names_its_column(labels, shown, value, mlp, blobs):
    net, x = mlp(6, "mse"), blobs[0]
    table = pd.DataFrame(spoiled(x, value), columns=labels)
    for call in (lambda: net.fit(table, x), lambda: net.fit(x, table), lambda: net.predict(table)):
        with pytest.raises((ValueError, TypeError), match=f"row 7, column {shown}[;,]"):
            call()


def test_a_list_of_series_must_keep_the_order_of_its_labels(mlp, blobs):
    table, y, net = pd.DataFrame(blobs[0], columns=list("abcdef")), blobs[1], mlp()
    rows = [row for _, row in table.iterrows()]
    mixed = [*rows[:7], rows[7].iloc[::-1], *rows[8:]]
    for call in (net.fit, nn.fit_logistic):
        with pytest.raises(ValueError, match=r"x\[7\] has the labels of x\[0\] in another order"):
            call(mixed, y)
    net.fit(table, y, epochs=1)
    np.testing.assert_array_equal(net(rows), net(table))
    for fitted in (net, nn.fit_logistic(table, y)):
        with pytest.raises(ValueError, match=r"labels \['f', .*the fit had the columns \['a',"):
            fitted.predict([mixed[7]])


def test_windows_of_a_time_series_are_taken_by_position(rng):
    table = pd.DataFrame(rng.random((9, 2)), pd.date_range("2020", periods=9), ["u", "v"])
    for whole, shape in ((table["u"], 6), (table, (6, 2))):
        net, windows = nn.Network([nn.Dense(2)], shape), [whole[i : i + 6] for i in range(4)]
        net.fit(windows[:2], [0, 1], epochs=1)
        np.testing.assert_array_equal(net(windows), net(np.array(windows)))
    with pytest.raises(ValueError, match=r"x\[1\] has the labels"):
        net([windows[0], windows[1][["v", "u"]]])
