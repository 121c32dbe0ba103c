import numpy as np
import pytest

import fastnn as nn

from ..checks import assert_close, assert_same_bits_at_any_thread_count, slope
from ..oracle import Oracle
from .cases import CASES, Case

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_gradients_close(actual, expected):
    """Against the largest of all, since some gradients are 0 but for rounding."""
    scale = max(np.abs(gradient).max() for gradient in expected.values())
    for name, gradient in actual.items():
        assert_close(gradient, expected.get(name, np.zeros_like(gradient)), least_scale=scale)


def test_the_table_has_every_layer():
    text = repr([case.layers for case in CASES.values()])
    assert [name for name in nn.layers.__all__ if f"{name}(" not in text] == ["Layer"]


@each_case
def test_outputs_and_activations(case, dtype):
    net = case.network(dtype)
    (x, _), oracle = case.data(net), Oracle(net)
    expected, _ = oracle.forward(x)
    expected = expected / net.statistics.get("target.scale", 1) + net.statistics.get(
        "target.mean", 0
    )
    assert net(x).dtype == dtype
    assert_close(net(x), expected)
    assert_close(net(x[:1]), expected[:1], least_scale=np.abs(expected).max())
    for name, outputs in oracle.outputs.items():
        assert_close(net.activations(x, name), outputs)


@each_case
@pytest.mark.parametrize("training", [False, True])
def test_loss_and_gradients(case, dtype, training):
    net = case.network(dtype)
    x, y = case.data(net)
    loss, gradients = Oracle(net).loss_and_gradients(x, y, training)
    assert_gradients_close(net.gradients(x, y, training=training), gradients)
    assert_close(dtype(net.train_step(x, y) if training else net.evaluate(x, y).loss), loss)


@each_case
def test_input_gradient(case, dtype, rng):
    net = case.network(dtype)
    x, _ = case.data(net)
    weighting = rng.standard_normal((len(x), *net.output_shape))
    expected = Oracle(net).forward(x)[1](weighting / net.statistics.get("target.scale", 1))
    assert_close(net.input_gradient(x, weighting), expected)


@each_case
def test_gradients_match_finite_differences(case, rng):
    net = case.network(np.float64)
    (x, y), start = case.data(net), net.parameters
    for name, gradient in net.gradients(x, y).items():

        def loss(value, name=name):
            net.set_parameters(start | {name: value})
            return net.evaluate(x, y).loss

        direction = rng.standard_normal(gradient.shape)
        if gradient.any():
            measured = slope(loss, start[name], direction, step=1e-8)
            assert np.sum(gradient * direction) == pytest.approx(measured, rel=1e-5, abs=1e-6), name


OPTIMIZERS = [
    nn.SGD(0.003),
    nn.SGD(0.003, 0.9, weight_decay=0.1),
    nn.SGD(0.003, 0.8, nesterov=True, clip_norm=0.3),
    nn.Adam(1e-3, epsilon=1e-5, weight_decay=0.01),
    nn.AdamW(1e-3, epsilon=1e-5, beta1=0.7, beta2=0.9, weight_decay=0.5),
    nn.AdamW(1e-3, epsilon=1e-5, clip_norm=0.3),
]


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [(name, OPTIMIZERS[i % len(OPTIMIZERS)]) for i, name in enumerate(CASES)]
    + [("wide", optimizer) for optimizer in OPTIMIZERS],
)
def test_fit_takes_the_oracles_steps(name, optimizer):
    case = CASES[name]
    net = case.network(np.float64)
    (x, y), oracle = case.data(net), Oracle(net)
    batch_size = max(1, 2 * len(x) // 3)  # so the last batch is short
    options = {"label_smoothing": 0.1} if "entropy" in case.loss else {}
    history = net.fit(
        x, y, epochs=3, batch_size=batch_size, optimizer=optimizer, shuffle=False, **options
    )
    batches = [slice(start, start + batch_size) for start in range(0, len(x), batch_size)]
    for loss in history.loss:
        expected = sum(len(x[b]) * oracle.step(x[b], y[b], optimizer, **options) for b in batches)
        assert loss == pytest.approx(expected / len(x), rel=1e-10)
    for key, value in (net.parameters | net.statistics).items():
        if not key.endswith(".mass"):
            assert_close(
                value, (oracle.parameters | oracle.statistics)[key], 1e-10, least_scale=1e-3
            )


@pytest.mark.parametrize("rows", [30, 600])
def test_weights_beyond_the_caches(rows, dtype):
    case, optimizer = (
        Case((1500,), rows, [nn.Dense(1470), nn.Tanh(), nn.Dense(3)]),
        nn.SGD(0.5, 0.9),
    )
    net = case.network(dtype)
    (x, y), oracle = case.data(net), Oracle(net)
    for count in (5, 7, rows):
        assert_close(net(x[:count]), oracle.forward(x[:count])[0])
    assert_close(dtype(net.train_step(x, y, optimizer=optimizer)), oracle.step(x, y, optimizer))
    assert_gradients_close(net.parameters, oracle.parameters)


@pytest.mark.parametrize("rows", [1, 2, 3, 150])
def test_a_deep_narrow_layer_on_few_rows_or_split_along_its_depth(rows, dtype):
    layers = [nn.Dense(110), nn.ReLU(), nn.Dense(1030), nn.Tanh(), nn.Dense(7)]
    case, optimizer = Case((523,), rows, layers), nn.SGD(0.5, 0.9)
    net = case.network(dtype)
    (x, y), oracle = case.data(net), Oracle(net)
    assert_close(net(x), oracle.forward(x)[0])
    assert_close(dtype(net.train_step(x, y, optimizer=optimizer)), oracle.step(x, y, optimizer))
    assert_gradients_close(net.parameters, oracle.parameters)
    assert_same_bits_at_any_thread_count(lambda: net.gradients(x, y)["0.weight"])


@pytest.mark.parametrize("rows", [3, 18, 110, 200])
@pytest.mark.parametrize(
    "widths",
    [(131, 119), (230, 2301), (1000, 13)],
    ids=["middling", "many sparse blocks", "nearly worth halving"],
)
def test_hidden_layers_that_update_their_own_weights(widths, rows, dtype):
    first, second = widths
    layers = [nn.Dense(first), nn.Tanh(), nn.Dense(second, l2=0.1), nn.ReLU(), nn.Dense(107)]
    case, optimizer = Case((101,), rows, layers), nn.SGD(0.5, 0.9)
    (x, y), oracle = case.data(case.network(dtype)), Oracle(case.network(dtype))
    oracle.step(x, y, optimizer)

    def trained():
        net = case.network(dtype)
        net.train_step(x, y, optimizer=optimizer)
        return net.parameters

    assert_gradients_close(trained(), oracle.parameters)
    assert_same_bits_at_any_thread_count(lambda: tuple(trained().values()))


@pytest.mark.parametrize("clip_norm", [None, 0.5])
@pytest.mark.parametrize("rows", [1, 2, 5, 8, 16])
def test_dense_layers_go_back_through_a_few_rows_at_once(rows, clip_norm, dtype):
    layers = [nn.Dense(37, l2=0.1), nn.ReLU(), nn.Dense(1403, l2=0.2), nn.Sigmoid()]
    layers += [nn.Dense(64, bias=False), nn.ReLU(), nn.Dense(3)]
    case, optimizer = Case((5,), rows, layers), nn.SGD(0.1, 0.9, clip_norm=clip_norm)
    net = case.network(dtype)
    (x, y), oracle = case.data(net), Oracle(net)
    for _ in range(2):
        net.train_step(x, y, optimizer=optimizer)
        oracle.step(x, y, optimizer)
    assert_gradients_close(net.parameters, oracle.parameters)
    assert_same_bits_at_any_thread_count(lambda: tuple(net.gradients(x, y).values()))


@pytest.mark.parametrize("zeros", [0, 0.8])
@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Tanh()], ids=repr)
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(3, 5003, 10), (70, 17001, 3), (150, 523, 110), (8300, 401, 125)],
)
def test_a_deep_layer_reads_shuffled_rows_in_place(rows, inputs, outputs, activation, zeros, dtype):
    """A batch and then one row, against the same from an x of another type, which is copied."""
    case = Case((inputs,), rows + 1, [nn.Dense(outputs), activation, nn.Dense(4)])
    x, y = case.data(case.network(np.float32))
    x[np.random.default_rng(0).random(x.shape) < zeros] = 0

    def trained(x):
        net = case.network(dtype)
        net.fit(x, y, epochs=1, batch_size=rows, optimizer=nn.SGD(0.01))
        return net.parameters

    other_type = np.float64 if dtype is np.float32 else np.float32
    assert_gradients_close(trained(x.astype(dtype)), trained(x.astype(other_type)))
    assert_same_bits_at_any_thread_count(lambda: trained(x.astype(dtype))["0.weight"])


@each_case
def test_same_bits_at_any_thread_count(case, dtype):
    def train():
        net = case.network(dtype)
        x, y = case.data(net)
        history = net.fit(x, y, epochs=2, batch_size=len(x))
        return history.loss, net(x), net(x[:1]), *net.parameters.values(), *net.statistics.values()

    assert_same_bits_at_any_thread_count(train)


@pytest.mark.parametrize("name", ["batch norm", "residual", "wide"])
def test_signal_report(name):
    net = CASES[name].network(np.float64)
    (x, y), oracle = CASES[name].data(net), Oracle(net)
    report = net.signal_report(x, y)
    oracle.loss_and_gradients(x, y, training=True)
    assert sorted(report.layer) == sorted(oracle.outputs)
    for layer, _, activation, gradient, dead in zip(*report.values(), strict=True):
        outputs = oracle.outputs[layer]
        assert activation == pytest.approx(outputs.var())
        assert gradient == pytest.approx((len(x) * oracle.output_gradients[layer]).var())
        assert dead == pytest.approx(1 - outputs.reshape(-1, outputs.shape[-1]).any(axis=0).mean())


def test_one_cache_serves_few_rows_directly_and_more_by_winograd():
    wide = nn.Conv2d(100, 3, padding="same")
    case = Case(
        (4, 4, 90), 9, [wide, nn.BatchNorm(), nn.ReLU(), wide, nn.MaxPool2d(2), nn.Dense(3)]
    )
    net = case.network(np.float32)
    x, _ = case.data(net)
    expected, _ = Oracle(net).forward(x)
    for count in (9, 1, 2, 3):
        assert_close(net(x[:count]), expected[:count], least_scale=np.abs(expected).max())
