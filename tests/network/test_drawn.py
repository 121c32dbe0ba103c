"""Drawn networks against the oracle. `--first-seed` and `--networks` choose which."""

import copy

import numpy as np
import pytest
import threadpoolctl

import fastnn as nn
from fastnn.reference._common import Windows

from ..checks import TOLERANCE, assert_same_bits_at_any_thread_count
from ..oracle import Oracle
from .drawing import LOSSES, Drawer

# As shares of the tolerance:
SHAKE = 1 / 50  # the noise that stands for another order of summation
STEADY = 1 / 4  # how far that may move a result
CLEARANCE = 1 / 10  # the least distance from a kink or a tie
MOST_DRAWS = 30


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, count = map(metafunc.config.getoption, ("first_seed", "networks"))
        metafunc.parametrize("seed", range(first, first + count), ids="seed{}".format)


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """NumPy's idle threads would spin against ours."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


class IllPosed(Exception):
    """Rounding alone could move the answer by more than the tolerance."""


class Wary(Oracle):
    """Refuses to pass close to a kink or a tie. Exactly on one, the answer is defined."""

    def __init__(self, net):
        super().__init__(net)
        self.clearance = CLEARANCE * TOLERANCE[net.dtype]

    def keep_clear(self, distances, values):
        if ((distances > 0) & (distances < self.clearance * np.abs(values).max())).any():
            raise IllPosed

    def operation(self, layer, x, weights, keep):
        if isinstance(layer, nn.ReLU | nn.LeakyReLU):
            self.keep_clear(np.abs(x), x)
        elif isinstance(layer, nn.MaxPool1d | nn.MaxPool2d):
            _, image, options = self.call_for(layer, x)
            windows = Windows(image.shape, options.pop("kernel_size"), dilation=1, **options)
            patches = windows.gather(image, -np.inf)
            self.keep_clear(patches.max(axis=3, keepdims=True) - patches, x)
        return super().operation(layer, x, weights, keep)

    def loss_of(self, outputs, y, sample_weight, **options):
        if self.loss == "mae":
            self.keep_clear(np.abs(outputs - y), outputs)
        return super().loss_of(outputs, y, sample_weight, **options)


class Shaken(Oracle):
    """Rounds as the network's float type does, and adds a little noise to every sum.

    The two signs give opposite noise, so between them they break a tie both ways.
    """

    SUMS = nn.Dense, nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d, nn.AvgPool1d, nn.AvgPool2d
    SATURATING = nn.Sigmoid, nn.Tanh, nn.Softmax  # their slopes come from their rounded outputs

    def __init__(self, net, sign):
        super().__init__(net, net.dtype)
        self.rng, self.sign = np.random.default_rng(0), sign

    def noise(self, values):
        """Of size 1/2 to 3/2: a lone value that matters must not escape by luck."""
        even = 2 * self.rng.random(values.shape, self.dtype) - 1
        return self.sign * (even + np.copysign(0.5, even))

    def shake(self, values):
        size = SHAKE * TOLERANCE[self.dtype] * np.sqrt(np.square(values).mean())
        return values + size * self.noise(values)

    def shaken(self, y, backward):
        return self.shake(y), lambda grad: self.shake(backward(grad))

    def operation(self, layer, x, weights, keep):
        y, backward = super().operation(layer, x, weights, keep)
        if isinstance(layer, self.SATURATING):
            y += np.spacing(y) * self.noise(y)  # in place, for `backward` to see
        return self.shaken(y, backward) if isinstance(layer, self.SUMS) else (y, backward)

    def batch_norm(self, *arguments):
        return self.shaken(*super().batch_norm(*arguments))


def flat(arrays, names):
    return np.concatenate([[], *(np.ravel(arrays[name]) for name in names)])


def flat_statistics(statistics):
    """With a 1 for scale: variances start near that, and a step rounds relative to it."""
    return np.append(flat(statistics, [key for key in statistics if not key.endswith(".mass")]), 1)


def results_of_oracle(oracle, problem):
    net, x, y, weights = problem.net, problem.x, problem.y, problem.sample_weight
    options = {"delta": problem.delta} if net.loss == "huber" else {}
    scale, mean = net.statistics.get("target.scale", 1), net.statistics.get("target.mean", 0)
    outputs, backward = oracle.forward(x)
    results = {
        "outputs": outputs / scale + mean,
        "input gradient": backward(problem.cotangent / scale),
    }
    zeros = {name: np.zeros_like(value) for name, value in net.parameters.items()}
    relative = None if weights is None else weights / weights.mean(dtype=float)
    for training in (False, True):
        _, gradients = oracle.loss_and_gradients(x, y, training, relative, **options)
        results[f"gradients, {training=}"] = flat(zeros | gradients, zeros)
    options |= {"label_smoothing": problem.smoothing} if problem.smoothing else {}
    return results | {
        "loss": oracle.step(x, y, problem.optimizer, sample_weight=weights, **options),
        "stepped parameters": flat(oracle.parameters, zeros),
        "stepped statistics": flat_statistics(oracle.statistics),
    }


def results_of_network(problem):
    net, x, y, weights = copy.copy(problem.net), problem.x, problem.y, problem.sample_weight
    results = {"outputs": net(x), "input gradient": net.input_gradient(x, problem.cotangent)}
    for training in (False, True):
        gradients = net.gradients(x, y, weights, training=training)
        results[f"gradients, {training=}"] = flat(gradients, gradients)
    parameters = list(gradients)
    return results | {
        "loss": net.train_step(
            x,
            y,
            optimizer=problem.optimizer,
            sample_weight=weights,
            label_smoothing=problem.smoothing,
        ),
        "stepped parameters": flat(net.parameters, parameters),
        "stepped statistics": flat_statistics(net.statistics),
    }


def beyond(tolerance, results, expected):
    """The results that err by more than this share of their largest value, and by what share."""
    found = {}
    for name, wanted in expected.items():
        assert np.shape(results[name]) == np.shape(wanted), name
        error, largest = (np.abs(a).max(initial=0) for a in (results[name] - wanted, wanted))
        if not error <= tolerance * largest:
            found[name] = f"{error:.3g} of {largest:.3g}"
    return found


def well_posed(seed, dtype):
    """A problem and its answers. Only the oracle has a say in whether to draw again."""
    for attempt in range(MOST_DRAWS):
        problem = Drawer(np.random.default_rng([seed, attempt])).problem(dtype)
        try:
            expected = results_of_oracle(Wary(problem.net), problem)
        except IllPosed:
            continue
        shaken = (results_of_oracle(Shaken(problem.net, sign), problem) for sign in (1, -1))
        if not any(beyond(STEADY * TOLERANCE[problem.net.dtype], s, expected) for s in shaken):
            return problem, expected
    return pytest.fail(f"none of {MOST_DRAWS} draws was well posed")


def test_a_drawn_network_matches_the_oracle(seed, dtype):
    problem, expected = well_posed(seed, dtype)
    print(problem)  # shown on failure

    def checked():
        results = results_of_network(problem)
        assert not beyond(TOLERANCE[problem.net.dtype], results, expected)
        return tuple(results.values())

    assert_same_bits_at_any_thread_count(checked)


def test_every_layer_and_loss_is_drawn():
    text = "".join(str(Drawer(np.random.default_rng(seed)).problem("f4")) for seed in range(150))
    assert [name for name in nn.layers.__all__ if f"{name}(" not in text] == ["Layer"]
    assert all(repr(loss) in text for loss in LOSSES)
