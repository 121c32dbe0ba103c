import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastnn as nn

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=15)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--first-seed", type=int, default=0, help="of the drawn networks")
    parser.addoption("--networks", type=int, default=30, help="how many to draw")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def default_threads():
    yield
    nn.set_num_threads(None)


@pytest.fixture
def blobs(rng):
    """300 rows of 6 features in three classes, sorted by class."""
    y = np.repeat(np.arange(3), 100)
    return rng.standard_normal((300, 6)) + 4 * np.eye(3, 6)[y], y


@pytest.fixture
def mlp():
    def build(outputs=3, loss="cross_entropy", *middle, inputs=6, **options):
        layers = [nn.Standardize(), nn.Dense(32), *middle, nn.ReLU(), nn.Dense(outputs)]
        return nn.Network(layers, inputs, loss, **options)

    return build
