import json
import os
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import fastnn as nn
from fastnn._onnx import exporting

from ..checks import assert_close, run_script
from ..network.cases import CASES, Case
from .graphs import run

EXPORTS = CASES | {
    "only scaling": Case((4,), 3, [nn.Standardize()], "mse"),
    "scaled twice": Case((4,), 3, [nn.Dense(3, bias=False), nn.Standardize()], "mse"),
    "a signal on its side": Case((5, 2), 3, [nn.Conv1d(1, 2), nn.Reshape((1, 4))], "mse"),
    "pools without products": Case(
        (6, 7, 3), 3, [nn.MaxPool2d(1, stride=2, ceil_mode=True), nn.BatchNorm(), nn.Tanh()], "mae"
    ),
    "an image of one channel": Case((3,), 3, [nn.Dense(4), nn.Reshape((2, 2, 1))], "mse"),
    "four axes": Case(
        (2, 3, 4, 5), 3, [nn.BatchNorm(), nn.Standardize(), nn.Softmax(), nn.GlobalAvgPool()]
    ),
    "reshaped between scalings": Case(
        (4, 4, 2),
        3,
        [nn.BatchNorm(), nn.Flatten(), nn.Standardize(), nn.Reshape((8, 4)), nn.Standardize()],
        "mse",
    ),
}


def exported(case, dtype, path):
    net = case.network(dtype)
    net.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    return net, case.data(net)[0][:3]


def test_every_layer_has_an_export():
    assert {kind.__name__ for kind in exporting._LAYERS} == set(nn.layers.__all__) - {"Layer"}


@pytest.mark.parametrize("name", EXPORTS)
def test_onnx_runtime_gives_the_same_outputs(name, dtype, path):
    net, x = exported(EXPORTS[name], dtype, path)
    errors = pytest.importorskip("onnxruntime.capi.onnxruntime_pybind11_state")
    try:
        y = run(path, x)
    except errors.NotImplemented:
        if dtype is np.float32:
            raise
        pytest.skip("ONNX Runtime lacks a float64 kernel")
    assert y.dtype == dtype
    assert_close(y, net(x))
    assert_close(np.concatenate([run(path, row[None]) for row in x]), net(x))


def test_float64_convolution_matches_the_reference_evaluator(path):
    layers = [nn.Conv2d(4, 3, padding="same"), nn.AvgPool2d(2), nn.Dense(2)]
    net, x = exported(Case((6, 5, 3), 3, layers), np.float64, path)
    assert_close(ReferenceEvaluator(str(path)).run(None, {"x": x})[0], net(x))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_comes_back(name, dtype, path):
    net, x = exported(EXPORTS[name], dtype, path)
    back = nn.from_onnx(path)
    assert (back.loss, back.dtype, back.input_shape) == (net.loss, net.dtype, net.input_shape)
    assert_close(back(x), net(x))
    if name == "tied":  # layers that act only in training are gone, and each tie is a copy
        assert len(back.parameters) == len(net.parameters) + 2
        np.testing.assert_equal(back.parameters["3.weight"], net.parameters["2.weight"].T)
    else:
        np.testing.assert_equal(back.parameters, net.parameters)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def windows(draw):
    kind = draw(st.sampled_from([nn.Conv2d, nn.ConvTranspose2d, nn.MaxPool2d, nn.AvgPool2d]))
    options = {
        "kernel_size": draw(pairs(1, 4)),
        "stride": draw(pairs(1, 3)),
        "padding": draw(st.just("same") | st.tuples(pairs(0, 2), pairs(0, 2))),
    }
    if kind in (nn.Conv2d, nn.ConvTranspose2d):
        options |= {"channels": 6, "dilation": draw(pairs(1, 2)), "groups": draw(st.integers(1, 2))}
    else:
        options["ceil_mode"] = draw(st.booleans())
    if kind is nn.AvgPool2d:
        options["count_padding"] = draw(st.booleans())
    if kind is nn.ConvTranspose2d and options["padding"] != "same":
        options["output_padding"] = [draw(st.integers(0, step - 1)) for step in options["stride"]]
    return kind(**options)


@given(windows(), pairs(1, 8))
def test_any_window_goes_there_and_back(tmp_path_factory, layer, sides):
    case = Case((*sides, 4), 2, [layer], "mse")
    try:
        case.network(np.float32)
    except ValueError:
        assume(False)
    path = tmp_path_factory.getbasetemp() / "window.onnx"
    net, x = exported(case, np.float32, path)
    assert_close(run(path, x), net(x))
    assert_close(nn.from_onnx(path)(x), net(x))


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def test_labels_and_columns_are_in_the_metadata(blobs, mlp, path):
    x, y = pd.DataFrame(blobs[0], columns=list("abcdef")), np.array(["né", "oui", "si"])[blobs[1]]
    net = mlp()
    net.fit(x, y, epochs=1)
    net.to_onnx(path)
    assert metadata(path)["classes"] == ["né", "oui", "si"]
    assert metadata(path)["columns"] == list("abcdef")
    back = nn.from_onnx(path)
    assert back.layers == net.layers
    np.testing.assert_array_equal(back.predict(x), net.predict(x))
    with pytest.raises(ValueError, match="columns"):
        back.predict(x[list("fedcba")])
    assert nn.from_onnx(path, loss="mse").classes is None


def test_regression_keeps_the_units_and_the_scaling_of_its_targets(blobs, mlp, path):
    x = blobs[0].astype(np.float32)
    y = pd.DataFrame({"large": 1e5 * x[:, 0] + 3e5, "small": 1e-3 * x[:, 1]})
    net = mlp(2, "huber", huber_delta=0.5)
    net.fit(x, y, epochs=2)
    net.to_onnx(path)
    assert metadata(path)["target_columns"] == ["large", "small"]
    for theirs, ours in zip(run(path, x).T, net(x).T, strict=True):
        assert_close(theirs, ours)
    back = nn.from_onnx(path)
    assert back.layers == net.layers
    assert back.evaluate(x, y).loss == pytest.approx(net.evaluate(x, y).loss, rel=1e-5)


def test_a_failed_write_leaves_the_old_file(mlp, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="nothing was saved"):
        mlp().to_onnx(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_a_layer_from_elsewhere_is_refused(path):
    class Mine(nn.ReLU):
        pass

    with pytest.raises(TypeError, match=r"Mine\(\) \(layer 0\) has no ONNX form"):
        nn.Network([Mine()], 3, "mse").to_onnx(path)


def test_onnx_is_loaded_only_when_needed():
    assert "onnx" not in run_script("import sys, fastnn; print(*sys.modules)")
    with pytest.raises(AssertionError, match="needs onnx; pip install onnx"):
        run_script("import sys, fastnn; sys.modules['onnx'] = None; fastnn.from_onnx('a.onnx')")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_path_that_onnx_cannot_take_is_named_as_the_cause(mlp, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    mlp().to_onnx(path)
    with pytest.raises(ValueError, match="only UTF-8 paths"):
        nn.from_onnx(path)
