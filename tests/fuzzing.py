"""Opens damaged files of one format, under a cap on memory and time. Each must give a working
result or a quick refusal. A case depends on its number alone, so it can be run again by itself:

    python -m tests.fuzzing onnx 0 1000
"""

import copy
import faulthandler
import gzip
import json
import math
import pickle
import random
import resource
import struct
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import fastnn as nn
from fastnn.datasets import read_idx

from .network.cases import CASES

MOST_SECONDS, MOST_BYTES, HANG_SECONDS = 2, 1 << 30, 60
SIZES = [-(1 << 63), -2, -1, 0, 1, 2, 3, 5, 64, 1000, *(1 << n for n in (16, 20, 24, 31, 40, 61))]
REALS = [0.0, -1.0, 0.5, 2.0, 1e-40, 1e30, math.inf, math.nan]
ODDITIES = [None, True, "", "same", "0", "(1,f4", "a5", "O", [], {}, {"a": 1}, [[]], 1 << 64, 1e300]


def networks():
    """Small and trained, with every kind of layer and optimiser between them."""
    optimizers = {
        "tiny": nn.LBFGS(history=1),
        "residual": nn.SGD(nn.StepDecay(0.01, epochs=2), 0.9, nesterov=True),
        "signals": nn.AdamW(nn.OneCycle(0.01, steps=9), clip_norm=1),
        "branches": nn.SGD(),
        "decoder": nn.SGD(),
        "partly frozen": nn.Adam(),
    }
    for name, optimizer in optimizers.items():
        net = CASES[name].network("float32")
        net.fit(*CASES[name].data(net), epochs=1, optimizer=optimizer)
        yield net
    x, layers = np.eye(3), [nn.Dense(2), nn.Tanh(), nn.Dense(3, tied_to=0)]
    for y, loss in (list("abc"), "cross_entropy"), (x, "huber"):
        net = nn.Network(layers, 3, loss, dtype="float64")
        net.fit(x, y, epochs=1, optimizer=nn.Newton())
        yield net


def use(model, folder):
    """What was opened must print, travel, predict and train, unless that is too much work."""
    net = getattr(model, "_network", model)
    str(model)
    net.save(folder / "again")
    assert pickle.loads(pickle.dumps(net)).layers == net.layers
    architecture = net._model.architecture
    if architecture.widest_row > 1e5 or sum(site.flops for site in architecture.placed) > 1e8:
        return
    x = np.random.default_rng(0).random((4, *net.input_shape))
    with suppress(MemoryError):
        y = net(x)
        assert y.shape == (4, *net.output_shape)
        if np.isfinite(y).all():
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                y = net.predict(x)
                net.evaluate(x, y)
                with suppress(ValueError, nn.DivergenceError):
                    model.fit(*[x, y][: 1 + (model is net)], epochs=1)


def damage_bytes(rng, contents):
    at, count = rng.randrange(len(contents)), rng.choice([0, 1, 1, 4, len(contents)])
    return contents[:at] + rng.randbytes(rng.choice([0, 1, 1, 4])) + contents[at + count :]


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def damage_json(rng, tree):
    spots = list(places(tree))
    parent, key = rng.choice(spots)
    old, (other, other_key) = parent[key], rng.choice(spots)
    if rng.random() < 0.1:
        del parent[key]
        return
    options = [rng.choice(SIZES), rng.choice(REALS + ODDITIES), other[other_key], [old, old]]
    if isinstance(old, list) and len(json.dumps(old)) < 2000:
        options += [old * rng.choice([2, 40, 300]), old[::-1]]
    elif isinstance(old, dict) and "type" in old:
        for _ in range(rng.choice([1, 50, 150])):
            old = {"type": "Residual", "layers": [old]}
        options += [old, {"type": rng.choice(nn.layers.__all__)}]
    elif isinstance(old, int):
        options += rng.choices(SIZES, k=4)
    parent[key] = copy.deepcopy(rng.choice(options))


class ModelFiles:
    open, use = staticmethod(nn.load), staticmethod(use)

    def __init__(self, path):
        autoencoder = nn.Autoencoder((2, 2), 2, sparsity=0.1)
        autoencoder.fit(np.eye(4).reshape(4, 2, 2), epochs=1, optimizer=nn.SGD())
        weightless = [nn.Upsample2d(), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.GlobalAvgPool()]
        self.seeds = []
        for model in *networks(), autoencoder, nn.Network(weightless, (4, 4, 2)):
            model.save(path)
            contents = path.read_bytes()
            end = 8 + int.from_bytes(contents[:8], "little")
            header = json.loads(contents[8:end])
            self.seeds.append((header, header.pop("__metadata__")["fastnn"], contents[end:]))

    def draw(self, rng):
        header, text, data = copy.deepcopy(rng.choice(self.seeds))
        description, part = json.loads(text), rng.random()
        if part < 0.8:
            for _ in range(rng.randint(1, 2)):
                damage_json(rng, description)
        elif part < 0.9 and header:
            entry = header[rng.choice(sorted(header))]
            kind, count = rng.choice([("BF16", 2), ("F8_E4M3", 4), ("I32", 1), ("F4", 8)])
            entry |= {"dtype": kind, "shape": [*entry["shape"], count]}
            if rng.random() < 0.5:
                damage_json(rng, entry)
        header = json.dumps(header | {"__metadata__": {"fastnn": json.dumps(description)}}).encode()
        contents = struct.pack("<Q", len(header)) + header + data
        return contents if part < 0.9 else damage_bytes(rng, contents)


class OnnxFiles:
    open, use = staticmethod(nn.from_onnx), staticmethod(use)

    def __init__(self, path):
        from .onnx.graphs import write
        from .onnx.test_import import GRAPHS

        self.seeds = [write(path, *graph).read_bytes() for graph in GRAPHS.values()]
        for net in networks():
            net.to_onnx(path)
            self.seeds += [path.read_bytes()] * 2

    def draw(self, rng):
        import onnx

        model = onnx.ModelProto.FromString(rng.choice(self.seeds))
        if rng.random() < 0.1:
            return damage_bytes(rng, model.SerializeToString())
        for _ in range(rng.randint(1, 3)):
            with suppress(IndexError):  # the graph has no such part
                self.damage(rng, model)
        return model.SerializeToString()

    def damage(self, rng, model):
        from onnx import defs, helper, numpy_helper

        from fastnn._onnx.constants import FOLDS
        from fastnn._onnx.operators import OPERATORS

        graph, sizes = model.graph, rng.choices(SIZES[1:], k=rng.choice([0, 1, 2, 2, 4]))
        node = rng.choice(graph.node)
        earlier = [other.output[0] for other in graph.node[: list(graph.node).index(node)]]
        names = ["x", *earlier, *(tensor.name for tensor in graph.initializer)]
        match rng.randrange(10):
            case 0:
                node.op_type = rng.choice(sorted(OPERATORS | FOLDS))
            case 1:
                node.input[rng.choice(range(len(node.input)))] = rng.choice(["", *names])
            case 2:
                rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(SIZES)
            case 3:
                model.opset_import[0].version = rng.randrange(5, 26)
            case 4 | 5:
                known = defs.get_schema(node.op_type).attributes
                name = rng.choice(sorted(known))
                texts = ["SAME_UPPER", "SAME_LOWER", "VALID", "nearest", "floor"]
                values = {"INT": SIZES, "INTS": [sizes or [1]], "FLOAT": REALS, "STRING": texts}
                new = helper.make_attribute(name, rng.choice(values.get(known[name].type.name, [])))
                kept = [old for old in node.attribute if old.name != name]
                del node.attribute[:]
                node.attribute.extend([*kept, new])
            case 6:
                tensor = rng.choice([t for t in graph.initializer if t.data_type != t.STRING])
                old = numpy_helper.to_array(tensor)
                new = np.full(old.shape, rng.choice(REALS if old.dtype.kind == "f" else SIZES))
                new = rng.choice([new, old.T, old[None], old.ravel()[1:], np.array(sizes, int)])
                with np.errstate(all="ignore"):
                    new = new.astype(rng.choice([old.dtype] * 9 + [bool, "f2", "u1", "c8", str]))
                tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
            case 7:  # a constant that is computed, and may be far larger than the file
                tensor = rng.choice(graph.initializer)
                shape = [rng.choice([side, side, *sizes]) for side in tensor.dims]
                name = f"{tensor.name} shape"
                graph.node.insert(0, helper.make_node("ConstantOfShape", [name], [tensor.name]))
                tensor.CopyFrom(numpy_helper.from_array(np.array(shape, np.int64), name))
            case 8:
                name, operator = f"new {len(graph.node)}", rng.choice(sorted(OPERATORS | FOLDS))
                inputs = rng.choices(names, k=defs.get_schema(operator).min_input)
                node.input[rng.choice(range(len(node.input)))] = name
                graph.node.insert(len(earlier), helper.make_node(operator, inputs, [name]))
            case 9:
                entry = rng.choice(model.metadata_props[-1:])
                record = json.loads(entry.value)
                damage_json(rng, record)
                entry.value = json.dumps(record)


class IdxFiles:
    open = staticmethod(read_idx)

    def __init__(self, path):
        pass

    def draw(self, rng):
        code, width = rng.choice([(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8), (10, 1)])
        shape = rng.choices([0, 1, 2, 3, 28], k=rng.randrange(4)) + [1] * rng.choice(
            [0, 0, 62, 250]
        )
        data = rng.randbytes(math.prod(shape) * width)
        shape = [side if rng.random() < 0.8 else rng.choice(SIZES) % (1 << 32) for side in shape]
        contents = struct.pack(f">xxBB{len(shape)}I", code, len(shape), *shape) + data
        contents = gzip.compress(contents, mtime=0) if rng.random() < 0.5 else contents
        return damage_bytes(rng, contents) if rng.random() < 0.5 else contents

    def use(self, array, folder):
        assert array.dtype.isnative
        assert array.flags.writeable


def attempt(files, path):
    """Whether the file opened. Running into the cap on memory is a fault too."""
    start = time.process_time()
    try:
        opened = files.open(path)
    except (ValueError, MemoryError) as error:
        message, opened = str(error), None
        assert path.name in message or "make them smaller" in message, message
        assert "Unable to allocate" not in message, message
    assert time.process_time() - start < MOST_SECONDS
    if opened is not None:
        files.use(opened, path.parent)
    return opened is not None


def main(name, first, stop, folder):
    nn.set_num_threads(1)
    path = folder / "case"
    files = {"model": ModelFiles, "onnx": OnnxFiles, "idx": IdxFiles}[name](path)
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    warnings.simplefilter("error")
    opened = faults = 0
    for number in range(first, stop):
        path.write_bytes(files.draw(random.Random(number)))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            opened += attempt(files, path)
        except Exception:
            faults += 1
            print(f"Case {number}: {traceback.format_exc(-2)[:1500]}", file=sys.stderr)
    print(json.dumps({"opened": opened, "faults": faults}))


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(folder))
