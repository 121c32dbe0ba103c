"""Builds small ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


def run(path, x):
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def channels_last(x):
    return np.moveaxis(x, 1, -1)


class Builder:
    """``g.Relu("x")`` adds a node and gives its output's name. Other inputs become constants."""

    def __init__(self):
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(0)

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{operator}{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
            return names[-1]

        return add

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, *shape):
        return self.rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5

    def conv(self, x, *shape, **attributes):
        return self.Conv(x, self.random(*shape), self.random(shape[0]), **attributes)

    def dense(self, x, inputs, units):
        return self.Gemm(x, self.random(units, inputs), self.random(units), transB=1)

    def norm(self, x, channels, **attributes):
        weight, bias, mean, deviation = (self.random(channels) for _ in range(4))
        return self.BatchNormalization(x, weight, bias, mean, 0.1 + deviation**2, **attributes)


def write(path, shape, build, opset=20, batch="n", kind=onnx.TensorProto.FLOAT, **options):
    """A model whose output is ``build(builder, "x")``, for rows of this shape."""
    g = Builder()
    y = helper.make_tensor_value_info(build(g, "x"), kind, [])
    x = helper.make_tensor_value_info("x", kind, [batch, *shape])
    graph = helper.make_graph(g.nodes, "test", [x], [y], g.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, path, **options)
    return path
