"""An imported ResNet-18 beside ONNX Runtime. Run as ``python -m benchmarks.resnet``."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import fastnn as nn

from .timing import PEER_ENVIRONMENT, Contender, Job, race
from .workloads import flops_of
from .yardstick import print_header, print_row


def images(rows: int) -> np.ndarray:
    """Channels-first."""
    return np.random.default_rng(0).standard_normal((rows, 3, 224, 224), np.float32)


def export(path: Path) -> None:
    import torch  # here, so that no contender's process loads it

    from .resnet18 import pretrained

    example, free = (torch.from_numpy(images(1)),), {"x": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            pretrained(), example, path, input_names=["x"], dynamic_axes=free, dynamo=False
        )


def with_fastnn(path: Path, rows: int) -> Job:
    return partial(nn.from_onnx(path), np.ascontiguousarray(np.moveaxis(images(rows), 1, -1)))


def with_onnxruntime(path: Path, rows: int, threads: int) -> Job:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return partial(session.run, None, {"x": images(rows)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    turns = parser.parse_args().turns
    nn.show_config()
    # ONNX Runtime gets the better of one thread and all.
    peers = {threads: Contender(PEER_ENVIRONMENT) for threads in {1, nn.get_num_threads()}}
    ours = Contender()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        export(path)
        flops = flops_of(nn.from_onnx(path))
        print_header("Prediction, ms", ["fastnn", "onnxruntime"])
        for rows in (1, 32):
            ours.prepare(with_fastnn, path, rows)
            for threads, peer in peers.items():
                peer.prepare(with_onnxruntime, path, rows, threads)
            seconds = race({"fastnn": ours, **peers}, turns)
            best = {"fastnn": seconds.pop("fastnn"), "onnxruntime": min(seconds.values())}
            print_row(f"ResNet-18, {rows} row{'s' * (rows > 1)}", best, rows * flops)


if __name__ == "__main__":
    main()
