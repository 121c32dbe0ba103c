import io
import sys

import numpy as np
import pytest
from tqdm import tqdm

import fastnn as nn

from ..checks import assert_close


def assert_same_weights(first, second):
    np.testing.assert_equal(
        first.parameters | first.statistics, second.parameters | second.statistics
    )


def test_the_history(mlp, blobs):
    net = mlp()
    history = net.fit(*blobs, epochs=3, validation_data=blobs)
    assert {name: len(values) for name, values in history.items()} == dict.fromkeys(
        ["loss", "accuracy", "val_loss", "val_accuracy"], 3
    )
    assert history.val_loss[-1] == net.evaluate(*blobs).loss
    still = net.fit(*blobs, epochs=1, optimizer=nn.SGD(0))
    assert (still.loss[0], still.accuracy[0]) == pytest.approx(
        (history.val_loss[-1], history.val_accuracy[-1])
    )


def test_the_progress_bar_shows_only_if_asked_or_on_a_terminal(mlp, blobs, capsys, monkeypatch):
    mlp().fit(*blobs)
    assert capsys.readouterr() == ("", "")
    mlp().fit(*blobs, progress=True)
    assert "epoch 10/10: 100%" in capsys.readouterr().err
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    mlp().fit(*blobs)
    assert "loss=" in terminal.getvalue()


def test_another_kind_of_optimizer_starts_afresh_and_the_same_kind_does_not(mlp, blobs):
    def step_after(first):
        net = mlp()
        net.fit(*blobs, epochs=1, optimizer=first)
        net.fit(*blobs, epochs=1, optimizer=nn.Adam(0.01))
        return net.parameters["1.weight"]

    np.testing.assert_array_equal(step_after(nn.SGD(0, 0.9)), step_after(nn.SGD(0)))
    assert (step_after(nn.Adam(0)) != step_after(nn.SGD(0))).any()


def rates_used(net, **options):
    """Under "mae" far from the target, the bias's gradient is -1, so it moves by the rate."""
    biases = [net.parameters["0.bias"][0]]
    net.fit(
        [0, 0],
        [1e6, 1e6],
        scale_targets=False,
        callbacks=[lambda n, *_: biases.append(n.parameters["0.bias"][0])],
        **options,
    )
    return np.diff(biases)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (nn.StepDecay(2, 0.5, epochs=2), [2, 2, 1, 1]),
        (nn.CosineDecay(2, steps=2, final=0.25), [2, 1.25, 0.5, 0.5]),
        (nn.OneCycle(25, epochs=4, warmup=0.5), [1, 13, 25, 12.5]),
    ],
)
def test_schedules_continue_and_restart(schedule, rates):
    net = nn.Network([nn.Dense(1)], 1, "mae", dtype="float64")
    assert [
        *rates_used(net, epochs=1, optimizer=nn.SGD(schedule)),
        *rates_used(net, epochs=3),
    ] == pytest.approx(rates)
    assert rates_used(net, epochs=1, optimizer=nn.SGD(schedule, clip_norm=5)) == pytest.approx(
        rates[:1]
    )


def test_a_schedule_moves_within_an_epoch_and_warns_when_it_has_ended():
    net = nn.Network([nn.Dense(1)], 1, "mae", dtype="float64")
    assert rates_used(
        net, epochs=1, batch_size=1, optimizer=nn.SGD(nn.CosineDecay(2, epochs=1))
    ) == pytest.approx([3])
    with pytest.warns(UserWarning, match="has ended"):
        rates_used(net, epochs=1)


def test_weights_count_as_repeated_rows(blobs, rng):
    (x, y), counts = blobs, rng.integers(4, size=300)
    repeated = x.repeat(counts, axis=0), y.repeat(counts)
    for loss, outputs in [("cross_entropy", 3), ("huber", 1)]:
        net = nn.Network([nn.Dense(outputs)], 6, loss, dtype="float64")
        assert_close(
            net.gradients(x, y, 1e6 * counts)["0.weight"], net.gradients(*repeated)["0.weight"]
        )
        assert net.evaluate(x, y, counts).loss == pytest.approx(net.evaluate(*repeated).loss)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 10}])
def test_class_weights_are_sample_weights(class_weight, mlp, blobs):
    x, y, nets = blobs[0][90:200], np.array(["rare", "common"])[blobs[1][90:200]], (mlp(2), mlp(2))
    by_class = nets[0].fit(x, y, class_weight=class_weight)
    assert by_class.loss == pytest.approx(
        nets[1].fit(x, y, sample_weight=np.where(y == "rare", 10, 1)).loss
    )


def test_targets_of_very_different_sizes_are_both_fitted(mlp, blobs):
    net, x = mlp(2, "mse"), blobs[0]
    y = x[:, :2] * [1e5, 1e-3] + [3e5, 0]
    net.fit(x, y, epochs=100)
    assert net.evaluate(x, y).r2.min() > 0.98


def test_targets_are_not_rescaled_under_weights_that_already_mean_something(mlp, blobs):
    given, opted_out = mlp(1, "mse"), mlp(1, "mse")
    given.set_parameters({"3.bias": [5]})
    given.fit(*blobs, epochs=1)
    opted_out.fit(*blobs, epochs=1, scale_targets=False)
    opted_out.fit(*blobs, epochs=1)
    assert given.statistics["target.scale"] == opted_out.statistics["target.scale"] == 1


def test_validation_fraction_is_shuffled_stratified_and_kept_out_of_the_statistics():
    """Each row has a feature of its own, whose mean shows whether the row was trained on."""
    x, y = np.eye(101), np.repeat([0, 1, 2], [80, 20, 1])
    net = nn.Network([nn.Standardize(), nn.Dense(3)], 101)
    history = net.fit(x, y, epochs=1, validation_fraction=0.25)
    held_out = net.statistics["0.mean"] < 1e-9
    assert np.bincount(y[held_out], minlength=3).tolist() == [20, 5, 0]
    assert 3 < held_out[:40].sum() < 17
    assert history.val_loss == pytest.approx([net.evaluate(x[held_out], y[held_out]).loss])
    assert net.fit(x, y, epochs=1, validation_fraction=0.25).val_loss == pytest.approx(
        [net.evaluate(x[held_out], y[held_out]).loss]
    )


def test_early_stopping_restores_the_best_epoch(mlp, blobs, rng, tmp_path):
    (x, y), net = blobs, mlp(3, "cross_entropy", nn.BatchNorm())
    noisy = np.where(rng.random(300) < 0.4, rng.integers(3, size=300), y)
    history = net.fit(
        x[::2],
        noisy[::2],
        epochs=200,
        optimizer=nn.Adam(0.01),
        validation_data=(x[1::2], y[1::2]),
        early_stopping=nn.EarlyStopping(4),
        checkpoint=tmp_path / "best",
    )
    assert history.best_epoch == np.argmin(history.val_loss) + 1 == len(history.loss) - 4
    assert net.evaluate(x[1::2], y[1::2]).loss == min(history.val_loss)
    assert_same_weights(nn.load(tmp_path / "best"), net)


def test_callbacks_see_each_epoch_and_its_checkpoint_and_can_stop(mlp, blobs, tmp_path):
    def callback(net, epoch, metrics):
        assert (
            net.evaluate(*blobs).loss
            == metrics.val_loss
            == nn.load(tmp_path / "last").evaluate(*blobs).loss
        )
        return True if epoch == 3 else "anything else goes on"

    assert (
        len(
            mlp()
            .fit(*blobs, validation_data=blobs, callbacks=[callback], checkpoint=tmp_path / "last")
            .loss
        )
        == 3
    )


def test_an_error_in_a_callback_loses_no_training(mlp, blobs):
    net, twin = mlp(), mlp()
    with pytest.raises(ZeroDivisionError):
        net.fit(*blobs, callbacks=[lambda _, epoch, metrics: 1 / (2 - epoch)])
    twin.fit(*blobs, epochs=2)
    assert_same_weights(net, twin)


def test_batches_and_single_steps_train_as_arrays_do(mlp, blobs):
    x, y = blobs[0], np.array(["a", "b", "c"])[blobs[1]]
    batches = [(x[i : i + 64], y[i : i + 64]) for i in range(0, 300, 64)]

    def refilling():
        room = np.empty((64, 6))
        for batch, labels in batches:
            room[: len(batch)] = batch
            yield room[: len(batch)], labels

    arrays, listed, generated, stepped = (
        mlp(3, "cross_entropy", nn.Dropout(0.2), dtype="float64") for _ in range(4)
    )
    expected = arrays.fit(x, y, epochs=1, batch_size=64, shuffle=False).loss
    assert (
        listed.fit(batches, epochs=1).loss
        == generated.fit(refilling()).loss
        == pytest.approx(expected)
    )
    stepped.set_statistics(arrays.statistics)
    for batch in batches:
        stepped.train_step(*batch, classes=["a", "b", "c"])
    for net in (listed, generated, stepped):
        assert_close(net(x), arrays(x))


@pytest.mark.parametrize("shape", [(5, 6, 1), (5, 6, 3), (6, 2)])
def test_augment_makes_every_allowed_move_and_no_other(shape, rng):
    """With a weight of 0 and a gradient of -1, one plain step copies the input into the weight."""
    x, seen = rng.random((1, *shape)), set()
    net = nn.Network([nn.Dense(1, init="zeros")], shape, "mae", dtype="float64")
    for _ in range(300):
        net.set_parameters({"0.weight": np.zeros((x.size, 1)), "0.bias": [0]})
        net.train_step(x, [1], optimizer=nn.SGD(1), augment=nn.Augment(flip="horizontal", shift=1))
        seen.add(net.parameters["0.weight"].tobytes())
    image = x.reshape(-1, *shape[-2:])
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    moves = [padded[i : i + len(image), j : j + 6] for i in range(3) for j in range(3)]
    assert seen == {view.tobytes() for move in moves for view in (move, move[:, ::-1])}


def test_batch_norm_with_a_lone_last_row_and_a_huge_constant(rng):
    x = np.stack([rng.standard_normal(33), np.full(33, 1e8)], axis=1)
    net = nn.Network([nn.BatchNorm(), nn.Dense(2)], 2)
    net.fit(x, x[:, 0] > 0, epochs=3, batch_size=32)
    np.testing.assert_allclose(net.statistics["0.mean"], x.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(net.statistics["0.variance"], x.var(axis=0, ddof=1), rtol=1e-5)
    assert (net.activations(x, 0)[:, 1] == net.parameters["0.bias"][1]).all()


@pytest.mark.parametrize("optimizer", [nn.SGD(1e6), nn.SGD(1e6, 0.9), nn.Adam(1e6)])
@pytest.mark.parametrize(("outputs", "loss"), [(3, "cross_entropy"), (1, "mse")])
@pytest.mark.parametrize("batch_size", [32, 300], ids=["many steps", "one step"])
def test_a_huge_learning_rate_is_an_error_that_changes_nothing(
    optimizer, outputs, loss, batch_size, mlp, blobs
):
    net = mlp(outputs, loss)
    with pytest.raises(nn.DivergenceError, match=r"diverged in epoch 1: .* learning rate"):
        net.fit(*blobs, epochs=1, batch_size=batch_size, optimizer=optimizer)
    assert_same_weights(net, mlp(outputs, loss))


def test_raw_pixels_that_kill_every_unit_are_named(rng):
    net = nn.Network([nn.Conv2d(20, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Dense(10)], (28, 28, 1))
    x, y = rng.integers(256, size=(2000, 28, 28), dtype=np.uint8), rng.integers(10, size=2000)
    with pytest.raises(
        nn.DivergenceError, match=r"inputs as large as 255; make nn.Standardize\(\)"
    ):
        net.fit(x, y, batch_size=128, optimizer=nn.SGD(0.01, 0.9))


def test_an_outlier_is_not_divergence(mlp, blobs):
    y = np.where(np.arange(300) == 250, 1e4, 0)
    assert np.isfinite(mlp(1, "mse").fit(blobs[0], y, batch_size=4, scale_targets=False).loss).all()


def test_a_single_step_that_diverges_keeps_the_weights(mlp, blobs):
    net = mlp()
    net.train_step(*blobs)
    before = net(blobs[0])
    with pytest.raises(nn.DivergenceError, match="at step 2"):
        net.train_step(*blobs, optimizer=nn.Adam(1e300))
    np.testing.assert_array_equal(net(blobs[0]), before)
    assert np.isfinite(net.train_step(*blobs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"batch_size": 1}, r"BatchNorm \(layer 2\)"),
        ({"optimizer": "adam"}, r"nn.Adam\(1e-3\)"),
        ({"validation_fraction": 1}, "below 1"),
        ({"validation_fraction": 0.001}, "one part empty"),
        ({"sample_weight": -np.ones(300)}, "-1.0 in row 0"),
        ({"sample_weight": np.zeros(300)}, "weight of 0"),
        ({"class_weight": {7: 1}}, "class_weight has 7"),
        ({"early_stopping": nn.EarlyStopping()}, "validation_fraction"),
        ({"callbacks": [nn.EarlyStopping()]}, "early_stopping="),
        ({"augment": nn.Augment(shift=1)}, "images or signals"),
        ({"checkpoint": "no/such/folder/file"}, "folder that exists"),
        ({"y": None}, "y is missing"),
        ({"y": [0, 1]}, r"\(300,\)"),
        ({"x": iter([(np.ones((2, 6)), [0, 1])]), "y": None, "epochs": 2}, "only once"),
        ({"x": [], "y": None}, "no batches"),
    ],
)
def test_bad_options_are_refused_by_name(options, message, mlp, blobs):
    net = mlp(3, "cross_entropy", nn.BatchNorm())
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        net.fit(**{"x": blobs[0], "y": blobs[1]} | options)
    assert net.classes is None


@pytest.mark.parametrize("activation", [nn.Sigmoid(), nn.Tanh(), nn.ReLU()])
def test_targets_are_not_scaled_out_of_a_last_activations_range(activation, blobs):
    x, y = blobs[0], nn.ops.sigmoid(blobs[0][:, 3])
    net = nn.Network(
        [nn.Standardize(), nn.Dense(32), nn.ReLU(), nn.Dense(1), activation, nn.Flatten()], 6, "mse"
    )
    net.fit(x, y, epochs=60, optimizer=nn.Adam(0.01))
    assert net.evaluate(x, y).r2 > 0.95


def test_targets_are_scaled_under_a_hidden_layer_that_was_set(mlp, blobs):
    net = mlp(1, "mse")
    net.set_parameters({"1.bias": np.ones(32)})
    net.fit(*blobs, epochs=1)
    assert net.statistics["target.mean"] == pytest.approx(1)


def test_rows_of_weight_zero_set_no_statistics(mlp, blobs):
    (x, y), masked, dropped = blobs, mlp(1, "mse"), mlp(1, "mse")
    masked.fit(x, np.where(y == 0, -99999, y), sample_weight=y > 0, epochs=1)
    dropped.fit(x[100:], y[100:], epochs=1)
    np.testing.assert_equal(masked.statistics, dropped.statistics)


def test_class_weights_hold_in_batches_of_one():
    net, batches = nn.Network([nn.Dense(2)], 1), [([[0]], [int(i == 0)]) for i in range(10)]
    net.fit(batches, epochs=100, class_weight={1: 9}, optimizer=nn.SGD(0.005))
    assert net.predict_proba([0])[0, 1] == pytest.approx(0.5, abs=0.02)


def test_an_interrupted_fit_restores_its_best_epoch(mlp, blobs, tmp_path):
    def interrupt(net, epoch, metrics):
        if epoch == 3:
            raise KeyboardInterrupt

    (x, y), net, twin = blobs, mlp(), mlp()
    wrong = x, (y + 1) % 3  # so that the first epoch is the best
    with pytest.raises(KeyboardInterrupt):
        net.fit(
            x,
            y,
            validation_data=wrong,
            early_stopping=nn.EarlyStopping(),
            callbacks=[interrupt],
            checkpoint=tmp_path / "best",
        )
    twin.fit(x, y, epochs=1)
    assert_same_weights(net, twin)
    assert_same_weights(nn.load(tmp_path / "best"), twin)


def test_a_wrapped_generator_loses_no_batch(mlp, blobs):
    batches, wrapped, listed = [blobs] * 5, mlp(), mlp()
    wrapped.fit(tqdm((batch for batch in batches), disable=True), epochs=1)
    listed.fit(batches, epochs=1)
    assert_same_weights(wrapped, listed)


def test_a_bad_batch_in_a_list_is_named_before_any_weight_changes(blobs):
    net = nn.Network([nn.Dense(3)], 6)
    before = net.parameters
    with pytest.raises(ValueError, match="In batch 1: x has nan in row 0"):
        net.fit([blobs, (np.nan * blobs[0], blobs[1])])
    np.testing.assert_equal(net.parameters, before)


def test_batch_norm_takes_a_lone_row_from_a_loader(blobs):
    (x, y), net = blobs, nn.Network([nn.BatchNorm(), nn.Dense(3)], 6)
    net.fit([(x[:32], y[:32]), (x[-1:], y[-1:])], epochs=2)
    np.testing.assert_allclose(net.statistics["0.variance"], x[:32].var(axis=0, ddof=1), rtol=1e-5)


@pytest.mark.parametrize("monitor", ["accuracy", "val_accuracy"])
def test_a_regression_has_no_accuracy_to_watch(monitor, mlp, blobs):
    with pytest.raises(ValueError, match=r"lacks; watch one of \['loss'\]"):
        mlp(1, "mse").fit(*blobs, early_stopping=nn.EarlyStopping(monitor=monitor))


def test_a_signal_cannot_be_flipped_vertically(blobs):
    with pytest.raises(ValueError, match="no vertical axis"):
        nn.Network([nn.Dense(3)], (6, 1)).fit(*blobs, augment=nn.Augment(flip="vertical"))
