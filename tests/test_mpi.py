import subprocess
import sys
from pathlib import Path

import pytest

import fastnn as nn


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_ranks_match_one_process(ranks, tmp_path):
    pytest.importorskip("mpi4py")
    launcher = Path(sys.executable).with_name("mpiexec")
    # Under `-m mpi4py`, a failed assertion ends both ranks.
    command = [
        launcher,
        "-n",
        str(ranks),
        sys.executable,
        "-m",
        "mpi4py",
        "-m",
        "tests.mpi_cases",
        tmp_path,
    ]
    result = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=200
    )
    assert result.stdout.count("finished") == ranks, result.stdout + result.stderr


def test_without_mpi4py(monkeypatch, mlp, blobs):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    for fit in mlp().fit, nn.fit_logistic:
        with pytest.raises(ModuleNotFoundError, match="pip install mpi4py"):
            fit(*blobs, comm=object())
