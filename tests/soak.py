"""Fits, predicts, saves and loads for a while, and fails unless resident memory levels off.

Run as ``python -m tests.soak --minutes 30``, on Linux.
"""

import argparse
import mmap
import pickle
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

import fastnn as nn

from .network.drawing import Drawer

PERIODS = 20
# They come round again, since ever new ones would keep setting records for the kept arenas' size.
NETWORKS = 150
# The allocator's free lists and the caches of plans come and go by a few megabytes.
ALLOWED_MEGABYTES = 10


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def use_a_new_network(seed, path, pool):
    problem = Drawer(np.random.default_rng(seed)).problem((np.float32, np.float64)[seed % 2])
    net, x, y = problem.net, problem.x, problem.y
    net.fit(x, y, epochs=2, batch_size=len(x), optimizer=nn.Adam(1e-5), validation_data=(x, y))
    net.save(path)
    copies = net, nn.load(path), pickle.loads(pickle.dumps(net))
    for answers in pool.map(lambda copy: copy.predict(x), copies):
        np.testing.assert_array_equal(answers, net.predict(x))
    net.input_gradient(x, 0)


def use_an_old_network(rng, net):
    x = rng.standard_normal((rng.integers(20, 300), *net.input_shape))
    y = np.arange(len(x)) % 2
    net.fit(x, y, epochs=1, batch_size=rng.integers(2, 100), optimizer=nn.SGD(1e-4, 0.9))
    net.evaluate(x, y)
    nn.fit_logistic(nn.ops.max_pool2d(x, 4).reshape(len(x), -1), y).predict_proba(np.ones((1, 4)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = 60 * parser.parse_args().minutes
    rng, start, levels, rounds = np.random.default_rng(0), time.monotonic(), [], 0
    old = nn.Network([nn.Conv2d(16, 3), nn.BatchNorm(), nn.ReLU(), nn.Dense(2)], (8, 8, 1))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        for period in range(1, PERIODS + 1):
            samples = []
            while not samples or time.monotonic() - start < seconds * period / PERIODS:
                use_a_new_network(rounds % NETWORKS, Path(folder, "net.safetensors"), pool)
                use_an_old_network(rng, old)
                samples.append(resident_megabytes())
                rounds += 1
            levels.append(median(samples))
            print(
                f"{time.monotonic() - start:6.0f} s {rounds:7} rounds {levels[-1]:7.1f} MB",
                flush=True,
            )
    growth = median(levels[-PERIODS // 4 :]) - median(levels[PERIODS // 2 : -PERIODS // 4])
    print(f"From the third quarter to the last, memory changed by {growth:+.1f} MB.")
    if growth > ALLOWED_MEGABYTES:
        sys.exit(f"That is over {ALLOWED_MEGABYTES} MB: it has not levelled off.")


if __name__ == "__main__":
    main()
