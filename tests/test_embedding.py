"""The Cython interface, through modules that are built here against the installed package."""

import gc
import importlib
import pickle
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastnn as nn
from fastnn import ops
from fastnn.embedding import Handle, prepare

from .checks import assert_close, run_script

TESTS = Path(__file__).parent
SETUP = """
import fastnn, setuptools
from Cython.Build import cythonize
setuptools.setup(ext_modules=cythonize("*.pyx", include_path=[fastnn.get_include()]))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder, on the import path, with caller.pyx and the manual's example compiled."""
    folder = tmp_path_factory.mktemp("callers")
    page = (TESTS.parent / "docs/embedding.md").read_text("utf-8")
    (folder / "scorer.pyx").write_text(re.search(r"```cython\n(.*?)```", page, re.DOTALL)[1])
    shutil.copy(TESTS / "caller.pyx", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", "-O0 -g0")
        subprocess.run([sys.executable, "-c", SETUP, "build_ext", "-i"], cwd=folder, check=True)
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def caller(built):
    return importlib.import_module("caller")


@pytest.fixture
def run(caller):
    def run(handle, x):
        x = np.ascontiguousarray(x, handle.dtype)
        assert x.shape[1:] == handle.input_shape
        y = np.full((len(x) + 1, *handle.output_shape), 7, handle.dtype)
        assert caller.run(handle, x, y, len(x)) == 0
        assert (y[-1] == 7).all()
        return y[:-1]

    return run


def cnn(**options):
    layers = [nn.Conv2d(16, 3), nn.ReLU(), nn.Conv2d(16, 3), nn.MaxPool2d(2), nn.Dense(5)]
    return nn.Network(layers, (18, 18, 1), **options)


# A function, the shapes of a row and of its weights, and its options.
CALLS = [
    (ops.matmul, [(300,), (300, 500)], {}),
    (ops.matmul, [(70,), (70,)], {}),
    (ops.dense, [(600,), (600, 3), (3,)], {}),
    (ops.dense, [(9,), (9, 33), (33,)], {}),
    (ops.conv2d, [(9, 8, 3), (3, 2, 3, 5), (5,)], {"stride": 2, "padding": 1, "dilation": (1, 2)}),
    (ops.conv2d, [(12, 12, 32), (3, 3, 32, 32)], {"padding": "same"}),
    (ops.conv2d, [(7, 7, 6), (3, 3, 1, 6), (6,)], {"groups": 6}),
    (ops.max_pool2d, [(7, 9, 5)], {"kernel_size": 2, "ceil_mode": True}),
    (ops.avg_pool2d, [(7, 9, 5)], {"kernel_size": 3, "padding": 1, "count_padding": True}),
    (ops.leaky_relu, [(13,)], {"slope": 0.3}),
    (ops.softmax, [(13,)], {"axis": 1}),
    *[(f, [(3, 11)], {}) for f in (ops.relu, ops.gelu, ops.sigmoid, ops.tanh, ops.log_softmax)],
]


@pytest.mark.parametrize("typical", [1, 16])
@pytest.mark.parametrize(("function", "shapes", "options"), CALLS)
def test_operations_agree_with_python(function, shapes, options, typical, dtype, rng, run):
    x, *weights = (rng.normal(size=s).astype(dtype) for s in [(37, *shapes[0]), *shapes[1:]])
    handle = prepare(function, x[:typical], *weights, **options)
    expected = function(x, *weights, **options)
    for weight in weights:
        weight.fill(np.nan)
    assert handle.dtype == dtype
    assert_close(run(handle, x), expected)
    for rows in (0, 1, 5):
        assert_close(run(handle, x[:rows]), expected[:rows], least_scale=np.abs(expected).max())


def test_operands_are_converted_as_in_python(run):
    x, weight = np.arange(6, dtype=np.uint8).reshape(2, 3), np.arange(12.0).reshape(4, 3).T
    handle = prepare(ops.dense, x, weight, bias=[1, 2, 3, 4])
    assert handle.dtype == np.float64
    np.testing.assert_array_equal(run(handle, x), x @ weight + [1, 2, 3, 4])


def test_a_network_gives_the_same_bits_as_in_python(dtype, rng, run):
    net, x = cnn(dtype=dtype), rng.random((70, 18, 18, 1)).astype(dtype)
    x[3, 0, 0] = np.inf
    np.testing.assert_array_equal(run(prepare(net, x), x), net(x))
    assert_close(run(prepare(net, x[:1, ..., 0]), x), net(x))


def test_a_handle_outlives_its_network_and_keeps_its_weights(mlp, blobs, run):
    x, y = blobs[0].astype(np.float32), 1000 + blobs[0][:, :2]
    net = mlp(2, "mse")
    net.fit(x, y, epochs=1)
    net.train_step(x, y)
    handle, before = prepare(net, x), net(x)
    for _ in range(3):
        net.train_step(x, y)
    net.fit(x, y, epochs=1)
    net.set_parameters({"1.bias": np.ones(32)})
    assert (net(x) != before).any()
    del net
    gc.collect()
    np.testing.assert_array_equal(run(handle, x), before)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("threads", [1, 2])
def test_two_threads_with_one_handle_or_a_copy_each(copied, threads, rng, run):
    net, inputs = cnn(), rng.random((2, 40, 16, 18, 18, 1), np.float32)
    handle = prepare(net, inputs[0, 0], threads=threads)
    handles = [handle, handle.copy() if copied else handle]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda own, xs: [run(own, x) for x in xs], handles, inputs))
    np.testing.assert_array_equal(results, [[net(x) for x in xs] for xs in inputs])


@pytest.mark.parametrize(
    "script",
    [
        "caller.run(handle, x, y, 500, holding_the_gil=True)",
        """
        caller.run(handle, x, y.copy(), 500)
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.alarm(50)
        caller.run(handle, x, y, 500)
        """,
    ],
    ids=["while another thread holds the GIL", "in a forked child"],
)
def test_a_team_of_threads_runs(script, built):
    start = f"""
        import os, signal, sys
        sys.path.append({str(built)!r})
        import caller, numpy as np, fastnn as nn
        x, y = np.eye(500), np.zeros((500, 500))
        handle = nn.embedding.prepare(nn.ops.matmul, x, 2 * x, threads=2)
    """
    parts = map(textwrap.dedent, [start, script, "print((y == 2 * x).all())"])
    assert run_script("\n".join(parts), timeout=60) == "True"


def test_an_unfit_run_writes_nothing(caller):
    x, y = np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)
    assert caller.run(prepare(ops.relu, x.astype(np.float64)), x, y, 2) == -1
    assert caller.run(prepare(ops.relu, x), x, y, -1) == -1
    assert caller.run(None, x, y, 2) == -1
    assert not y.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: prepare(ops.hardmax, x), TypeError, "a Network or one of .* conv2d"),
        (lambda x: prepare(ops.dense, x, x), ValueError, "looks transposed"),
        (lambda x: prepare(ops.relu, x[0]), ValueError, r"x\[None\]"),
        (lambda x: prepare(ops.softmax, x, axis=0), ValueError, "last axis"),
        (lambda x: prepare(ops.relu, x, threads=0), ValueError, "threads"),
        (lambda x: prepare(cnn(), x), ValueError, "18, 18, 1"),
        (lambda x: pickle.dumps(prepare(ops.relu, x)), TypeError, "prepare it there"),
        (lambda _: Handle(), TypeError, "call fastnn.embedding.prepare"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))


def test_the_example_in_the_manual(built, mlp, blobs):
    net, x = mlp(), blobs[0].astype(np.float32)
    net.fit(*blobs, epochs=1)
    scorer = importlib.import_module("scorer").Scorer(net)
    assert_close(scorer.score(x), net(x))
    assert scorer.score(x[:0]).shape == (0, 3)


def test_get_include_leads_to_the_declarations():
    assert "run_float32" in Path(nn.get_include(), "fastnn/embedding.pxd").read_text()
