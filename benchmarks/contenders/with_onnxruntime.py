"""ONNX Runtime, fully optimised, on PyTorch's export. It gets channels-first input for free."""

import io
import warnings

import numpy as np
import onnxruntime
import torch

from ..timing import Job
from ..workloads import Workload
from .with_torch import FlattenChannelsLast, as_tensor, module


def predict(workload: Workload, x: np.ndarray, threads: int) -> Job:
    layers = (
        torch.nn.Flatten() if isinstance(m, FlattenChannelsLast) else m for m in module(workload)
    )
    model = torch.nn.Sequential(*layers).to(memory_format=torch.contiguous_format).eval()
    inputs, file = as_tensor(x).contiguous(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (inputs,), file, input_names=["x"], dynamo=False)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    feed = {"x": inputs.numpy()}
    return lambda: session.run(None, feed)
