"""Building, looking into and changing a network."""

import dataclasses

import numpy as np
import pytest

import fastnn as nn

from ..checks import assert_close


def test_the_summary():
    net = nn.Network(
        [nn.Standardize(), nn.Conv2d(20, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Dense(10)], (28, 28, 1)
    )
    lines = [" ".join(line.split()) for line in str(net).splitlines()]
    assert lines[3] == "1 Conv2d(20, 5) (24, 24, 20) 520 576,000"
    assert lines[-1] == "total (float32, cross_entropy) 29,330 633,600"


def test_layers_are_immutable_values():
    layer = nn.Conv2d(np.int64(4), [3, 5], padding=np.array([1, 2]))
    assert repr(layer) == "Conv2d(4, (3, 5), padding=(1, 2))"
    assert {layer} == {nn.Conv2d(4, (3, 5), padding=(1, 2))}
    assert nn.MaxPool1d(2) != nn.MaxPool2d(2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.channels = 5


@pytest.mark.parametrize(
    ("init", "after", "deviation"),
    [
        ("auto", [nn.ReLU()], 0.04714),
        ("auto", [nn.BatchNorm(), nn.Dropout(), nn.GELU()], 0.04714),
        ("fan_out", [nn.ReLU()], 0.08165),
        ("auto", [nn.Tanh(), nn.ReLU()], (2 / 1200) ** 0.5),
        ("auto", [], (2 / 1200) ** 0.5),
    ],
)
def test_starting_weights(init, after, deviation):
    parameters = nn.Network([nn.Dense(300, init=init), *after], 900).parameters
    assert parameters["0.weight"].std() == pytest.approx(deviation, rel=0.005)
    assert not parameters["0.bias"].any()


@pytest.mark.parametrize(("init", "fan"), [("fan_in", 9 * 32), ("fan_out", 9 * 128)])
def test_a_convolutions_fans_count_taps_and_groups(init, fan):
    net = nn.Network([nn.Conv2d(256, 3, groups=2, init=init)], (3, 3, 64))
    assert net.parameters["0.weight"].std() == pytest.approx((2 / fan) ** 0.5, rel=0.01)


def test_the_seed_decides_the_weights(mlp):
    weights = [mlp(seed=seed).parameters["1.weight"].tobytes() for seed in (0, 0, 1, None, None)]
    assert weights[0] == weights[1]
    assert len(set(weights)) == 4


def test_parameters_are_copies_and_setting_them_is_all_or_nothing(mlp, blobs):
    net, x = mlp(), blobs[0]
    before = net(x)
    net.parameters["1.weight"][:] = 0
    for unfit, message in [
        ({"3.weight": np.ones((3, 32))}, r"\(32, 3\)"),
        ({"2.bias": 0}, "no '2.bias'"),
        ({"3.bias": [0, np.nan, 0]}, "nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            net.set_parameters({"1.bias": np.ones(32)} | unfit)
    np.testing.assert_array_equal(net(x), before)
    net.set_parameters({"3.bias": [1, 2, 3]})
    assert_close(net(x), before + np.float32([1, 2, 3]))


def test_standardize_measures_once_and_keeps_the_digits_of_large_offsets(mlp, blobs):
    x, y = blobs[0] * [1, 1e-6, 1e6, 1, 0, 0] + [0, 0, 0, 1.7e12, 0.1, 0], blobs[1]
    net = mlp()
    net.fit(x, y, epochs=1)
    net.fit(2 * x[:10], y[:10], epochs=1, optimizer=nn.SGD(0))
    standard = net.activations(x, 0).astype(float)
    np.testing.assert_allclose(standard.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(standard.std(axis=0), [1, 1, 1, 1, 0, 0], atol=1e-5)


def test_standardize_measures_what_reaches_it_by_channel(rng):
    net = nn.Network(
        [nn.Conv2d(3, 3, frozen=True), nn.Residual([nn.Standardize()]), nn.Dense(2)], (6, 6, 2)
    )
    x = rng.integers(256, size=(40, 6, 6, 2))
    net.fit(x, np.arange(40) % 2, epochs=1, optimizer=nn.SGD(0))
    np.testing.assert_allclose(
        net.activations(x, "1.0").std(axis=(0, 1, 2), dtype=float), 1, rtol=1e-5
    )


def test_looking_changes_nothing(mlp, blobs):
    net = mlp(3, "cross_entropy", nn.BatchNorm(), nn.Dropout())
    before = net.__getstate__()
    net.gradients(*blobs, training=True), net.evaluate(*blobs), net.signal_report(*blobs)
    np.testing.assert_equal(net.__getstate__(), before)


def test_input_gradient_of_one_output(mlp, blobs):
    net, x = mlp(2, "mse", dtype="float64"), 50 * blobs[0]
    net.fit(x, 1000 * x[:, :2], epochs=1)
    step = 1e-5 * np.eye(6)[4]
    assert_close(net.input_gradient(x, 1)[:, 4], (net(x + step) - net(x - step))[:, 1] / 2e-5, 1e-6)
    np.testing.assert_array_equal(net.input_gradient(x, -1), net.input_gradient(x, [0, 1]))


def test_fine_tuning(mlp, blobs):
    (x, y), base = blobs, mlp(3, "cross_entropy", nn.BatchNorm())
    base.fit(x, y, epochs=2)
    features, before = base.activations(x, -2), base(x)

    tuned = base.with_head([nn.Dense(1)], loss="binary_cross_entropy")
    tuned.fit(
        x + 1, np.where(y == 0, "a", "rest"), epochs=30, optimizer=nn.AdamW(0.01, clip_norm=1)
    )
    np.testing.assert_array_equal(tuned.activations(x, -2), features)
    assert tuned.evaluate(x + 1, np.where(y == 0, "a", "rest")).accuracy > 0.95

    thawed = tuned.with_head([], keep=None, freeze=False)
    np.testing.assert_array_equal(thawed.predict(x), tuned.predict(x))
    thawed.fit(x + 1, np.where(y == 0, "a", "rest"), epochs=1)
    assert (thawed.activations(x, -2) != features).any()
    np.testing.assert_array_equal(thawed.statistics["0.mean"], base.statistics["0.mean"])
    np.testing.assert_array_equal(base(x), before)
    with pytest.raises(ValueError, match="no weights to train"):
        base.with_head([], keep=None).fit(x, y)


def test_regression_metrics(mlp, blobs, rng):
    from sklearn import metrics

    net, x, weights = mlp(2, "mse"), blobs[0], rng.random(300)
    y = x[:, :2] * [1, 50] + [0, 1e4]
    net.fit(x, y, epochs=2)
    report, options = (
        net.evaluate(x, y, weights),
        {"sample_weight": weights, "multioutput": "raw_values"},
    )
    np.testing.assert_allclose(report.r2, metrics.r2_score(y, net.predict(x), **options), rtol=1e-5)
    np.testing.assert_allclose(
        report.rmse, metrics.root_mean_squared_error(y, net.predict(x), **options), rtol=1e-5
    )


def test_many_labels_at_once(mlp, blobs):
    net, x, y = mlp(4, "binary_cross_entropy"), blobs[0], blobs[0][:, :4] > 1
    net.fit(x, y, epochs=60, optimizer=nn.Adam(0.01))
    said, report = net.predict(x), net.evaluate(x, y)
    np.testing.assert_array_equal(said, net.predict_proba(x) > 0.5)
    assert report.accuracy == pytest.approx(np.mean(said == y))
    assert report.accuracy > 0.97
    assert list(report.recall.values()) == pytest.approx((said & y).sum(axis=0) / y.sum(axis=0))
    with pytest.raises(ValueError, match="from 0 to 1, but row"):
        net.fit(x, 2 * y - 1)


def test_another_regression_loss_keeps_the_units_and_blocks_thaw_throughout(blobs):
    net = nn.Network([nn.Residual([nn.Dense(6, frozen=True)]), nn.Dense(1)], 6, "mse")
    net.fit(blobs[0], 3e5 + 1e4 * blobs[1], epochs=1)
    robust = net.with_head([], None, False, loss="huber")
    np.testing.assert_array_equal(robust.predict(blobs[0]), net.predict(blobs[0]))
    assert robust.layers[0] == nn.Residual([nn.Dense(6)])
