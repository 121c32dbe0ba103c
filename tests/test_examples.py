import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from .checks import run_python
from .test_datasets import idx_bytes

EXAMPLES = Path(__file__).parents[1] / "examples"
SHARED = Path(__file__).parents[2] / "shared/data"


def accuracy(output):
    return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])


def test_digits():
    assert accuracy(run_python("examples/digits.py")) >= 95.5


def test_the_examples_that_read_idx_files(tmp_path, rng):
    """Each class is a bright line of its own."""
    y = rng.integers(10, size=600).astype(np.uint8)
    x = rng.integers(100, size=(600, 28, 28), dtype=np.uint8)
    x[np.arange(600), 2 * y + 2] = 255
    x[-30:] = x[-31]  # so that there are mistakes to draw
    for part, rows in (("train", slice(500)), ("t10k", slice(500, None))):
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx_bytes(x[rows]))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx_bytes(y[rows]))
    assert accuracy(run_python("examples/digits.py", "--idx", tmp_path)) >= 70
    assert accuracy(run_python("examples/fashion.py", tmp_path, "--out", tmp_path)) >= 70
    assert len(list(tmp_path.glob("fashion*"))) == 5


def test_signals(tmp_path):
    assert accuracy(run_python("examples/signals.py", "--out", tmp_path)) >= 90


def test_initialization(tmp_path):
    output = run_python("examples/initialization.py", "--out", tmp_path)
    found = re.findall(r"(\w+): activations × (\S+), gradients × (\S+)", output)
    wide, narrowing = (
        {init: (float(a), float(g)) for init, a, g in part} for part in (found[:3], found[3:])
    )
    assert wide["fan_in"] == wide["fan_out"]
    assert max(*wide["glorot"], *narrowing["glorot"]) < 1e-6
    assert 0.25 < narrowing["fan_in"][0] < 4 < narrowing["fan_out"][0]
    assert narrowing["fan_in"][1] < 0.25 < narrowing["fan_out"][1] < 4


@pytest.mark.parametrize(
    "name",
    [
        None,
        "Iris.csv",
        "iris.data",
        "iris_r_write_csv.csv",
        "iris_r_write_table.txt",
        "iris_space_crlf.txt",
        "iris_tab_id.tsv",
    ],
)
def test_iris(name, tmp_path):
    if name and not SHARED.exists():
        pytest.skip("the iris files are not beside the checkout")
    output = run_python(
        "examples/iris.py", *([SHARED / "iris" / name] if name else []), "--out", tmp_path
    )
    assert (
        output.count("[-0.763542 -1.583229 -1.163053  2.244301  1.810043], U = 21.356851, 2 of")
        == 3
    )


@pytest.mark.parametrize(
    "style", [{"sep": ";", "decimal": ","}, {"quoting": 1}, {"sep": " ", "header": False}]
)
def test_iris_as_spreadsheets_save_it(style, tmp_path):
    read_iris, iris = runpy.run_path(str(EXAMPLES / "iris.py"))["read_iris"], load_iris()
    table = pd.DataFrame(iris.data).assign(name=iris.target_names[iris.target], note="by the bay")
    table.to_csv(path := tmp_path / "iris.csv", **style)
    assert np.array_equal(np.vstack(read_iris(path)), iris.data[50:])
    table.iloc[:, ::-1].to_csv(path, **style)
    with pytest.raises(SystemExit, match="sepal length, sepal width"):
        read_iris(path)


def test_softmax(tmp_path):
    gaps = re.findall(r"to (\S+) at 100,000", run_python("examples/softmax.py", "--out", tmp_path))
    assert [float(gap) < 0.002 for gap in gaps] == [True, True]


def test_curves(tmp_path):
    errors = re.findall(r"RMSE (\S+)", run_python("examples/curves.py", "--out", tmp_path))
    assert [float(error) < 0.02 for error in errors] == [True] * 4


def test_two_classes(tmp_path):
    assert (
        float(
            re.search(
                r"accuracy: (\S+)%", run_python("examples/two_classes.py", "--out", tmp_path)
            )[1]
        )
        > 88
    )


def test_faces(tmp_path):
    pytest.importorskip("skimage")
    lines = run_python("examples/faces.py", "--out", tmp_path).splitlines()[3:12]
    errors, floors = np.array([line.split()[3:5] for line in lines], float).T
    assert errors[0] < 1e-5
    assert errors[1:] == pytest.approx(floors[1:], rel=0.02)
    assert len(list(tmp_path.glob("faces*.png"))) == 3
