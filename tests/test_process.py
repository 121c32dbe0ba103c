"""Living in someone else's process: threads, forks, signals, imports and instruction sets."""

import importlib.util
import os
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import fastnn as nn
from fastnn._kernels import isa, threads
from fastnn._kernels.process import cpu_quota

from .checks import run_python, run_script

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="reads what Linux says of a process"
)

FIT = """
import numpy as np
def fit(_=None, threads=2):
    import fastnn as nn
    nn.set_num_threads(threads)
    net = nn.Network([nn.Dense(300), nn.ReLU(), nn.Dense(2)], 300)
    return net.fit(np.eye(300), np.arange(300) % 2, epochs=2, batch_size=100).loss
"""


def test_the_other_instruction_sets():
    tests = "tests/ops", "tests/network/test_against_oracle.py", "tests/network/test_drawn.py"

    def check(name):
        config = run_script("import fastnn; fastnn.show_config()", FASTNN_ISA=name)
        assert f"set  {name} " in config
        settings = {"FASTNN_ISA": name, "OPENBLAS_NUM_THREADS": "1"}
        run_python("-m", "pytest", "-qx", *tests, timeout=600, **settings)

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, [name for name in isa.AVAILABLE if name != isa.ACTIVE]))


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="FASTNN_ISA is 'mmx', but this CPU runs only"):
        run_script("import fastnn", FASTNN_ISA="mmx")


def test_fit_fork_and_fit_again():
    script = (
        FIT
        + """
import joblib, multiprocessing
expected = fit()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(fit, range(2)) == [expected] * 2
assert joblib.Parallel(2)(joblib.delayed(fit)() for _ in range(2)) == [expected] * 2
print(fit() == expected)
"""
    )
    assert run_script(script) == "True"


@linux_only
def test_first_imported_in_a_child_whose_parent_had_used_openmp():
    script = (
        FIT
        + """
import ctypes, os, sys
idle = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
# Through the extension, to reach the runtime that it links: a wheel has its own.
ctypes.CDLL(sys.argv[1]).GOMP_parallel(idle, None, 2, 0)
if not os.fork():
    print(len(fit()), flush=True)
    os._exit(0)
os.wait()
"""
    )
    assert run_python("-c", script, threads.__file__) == "2"


def test_a_fork_that_python_does_not_hear_of():
    script = """
import ctypes, os, signal
expected = fit()
if not ctypes.PyDLL(None).fork():
    signal.alarm(50)
    print(fit() == expected, flush=True)
    os._exit(0)
os.wait()
"""
    assert run_script(FIT + script) == "True"


def test_a_process_that_has_had_a_subinterpreter():
    """As under mod_wsgi."""
    script = """
from concurrent import interpreters
expected = fit()
interpreters.create().close()
print(fit() == expected)
"""
    assert run_script(FIT + script) == "True"


@pytest.mark.parametrize("other", ["sklearn.ensemble", "torch"])
@pytest.mark.parametrize("fastnn_first", [True, False])
def test_import_order_does_not_matter_and_the_environment_is_left_alone(other, fastnn_first):
    if not importlib.util.find_spec(other.partition(".")[0]):
        pytest.skip(f"{other} is not installed")
    ours = "before = dict(os.environ); result = fit(); assert before == dict(os.environ)"
    steps = [ours, f"import {other}"][:: 1 if fastnn_first else -1]
    assert run_script("\n".join([FIT, "import os", *steps, "print(result == fit())"])) == "True"


def test_nothing_is_printed_and_no_global_state_changes(tmp_path):
    script = """
        import ctypes, ctypes.util, logging, os, pickle, random, signal, sys, warnings
        import numpy as np, threadpoolctl

        libm = ctypes.CDLL(ctypes.util.find_library("m"))
        extension = ctypes.CDLL(sys.argv[1])  # which loads its OpenMP runtime, and runs nothing
        tiny = np.float32(1e-40)

        def state():
            return {
                "environment": (dict(os.environ), os.getcwd()),
                "random": pickle.dumps((np.random.get_state(), random.getstate())),
                "NumPy": (np.geterr(), np.get_printoptions()),
                "warnings": (list(warnings.filters), warnings.showwarning),
                "logging": (logging.root.level, list(logging.root.handlers)),
                "signals": [signal.getsignal(number) for number in signal.valid_signals()],
                "floats": (libm.fegetround(), (tiny * 2).tobytes()),
                "pools": {p["filepath"]: p["num_threads"] for p in threadpoolctl.threadpool_info()},
                "OpenMP": (extension.omp_get_dynamic(), extension.omp_get_max_active_levels()),
            }

        before = state()
        os.dup2(1, 2)
        import fastnn as nn

        nn.set_num_threads(3)
        x, y = np.eye(300), np.arange(300) % 2
        net = nn.Network([nn.Dense(300), nn.ReLU(), nn.Dropout(0.1), nn.Dense(2)], 300, seed=None)
        net.fit(x, y, epochs=2, batch_size=100, validation_fraction=0.2)
        net.save(sys.argv[2])
        nn.load(sys.argv[2]).evaluate(x, y)
        nn.embedding.prepare(net, nn.ops.matmul(x, x))
        print([name for name, value in state().items() if value != before[name]])
    """
    assert run_python("-c", textwrap.dedent(script), threads.__file__, tmp_path / "net") == "[]"


def test_importing_loads_no_extras():
    loaded = run_script("import sys, fastnn; print(*sys.modules)").split()
    assert not {"tqdm", "safetensors", "matplotlib", "PIL", "scipy", "numpy.random"} & set(loaded)


@linux_only
def test_the_thread_count_follows_the_process():
    report = "import fastnn; print(fastnn.get_num_threads())"
    assert run_script(report, OMP_NUM_THREADS="1") == "1"
    assert (
        run_script(
            f"import os, fastnn; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); "
            f"{report}"
        )
        == "1"
    )
    with threadpoolctl.threadpool_limits(1):
        assert nn.get_num_threads() == 1


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"OMP_NUM_THREADS": "1,4"}, "1 7"),
        ({"OMP_THREAD_LIMIT": "1"}, "1 1"),
        ({"OMP_NUM_THREADS": "1", "OMP_THREAD_LIMIT": "3"}, "1 3"),
        ({"OMP_MAX_ACTIVE_LEVELS": "0"}, "1 1"),
        # These grant a team of seven one thread, and at most two.
        ({"OMP_NUM_THREADS": "1", "OMP_DYNAMIC": "true"}, "1 7"),
        ({"OMP_NUM_THREADS": "2", "OMP_DYNAMIC": "true"}, " 7"),
    ],
    ids=str,
)
def test_openmps_settings_bound_the_count_and_change_no_bits(environment, expected):
    script = """
import fastnn as nn
default = nn.get_num_threads()
assert fit(threads=1) == fit(threads=7)
print(default, nn.get_num_threads())
"""
    assert run_script(FIT + script, **environment).endswith(expected)


@linux_only
@pytest.mark.parametrize(("levels", "count"), [("1", 1), ("2", 2)])
def test_within_a_callers_parallel_region(levels, count):
    script = """
import ctypes, sys, fastnn as nn
expected, seen = fit(), []
work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
    lambda _: seen.append((fit() == expected, nn.get_num_threads()))
)
ctypes.CDLL(sys.argv[1]).GOMP_parallel(work, None, 2, 0)
print(seen)
"""
    seen = run_python("-c", FIT + script, threads.__file__, OMP_MAX_ACTIVE_LEVELS=levels)
    assert seen == str([(True, count)] * 2)


@linux_only
def test_on_a_crowded_machine_brief_calls_run_alone():
    """OpenMP starts threads when a team first needs them, which shows who took part."""
    script = """
        import os, time, numpy as np, fastnn as nn
        from fastnn._kernels.threads import is_crowded, note_delay

        def threads_started(side, count):
            nn.set_num_threads(count)
            x, before = np.ones((side, side), np.float32), len(os.listdir("/proc/self/task"))
            assert (nn.ops.matmul(x, x) == side).all()
            return len(os.listdir("/proc/self/task")) - before

        note_delay(100)
        assert not is_crowded()
        note_delay(10**6)
        brief, lasted = threads_started(200, 2), is_crowded()
        note_delay(10**6)
        long = threads_started(800, 2)
        while is_crowded():
            time.sleep(0.05)
        print((brief, long, threads_started(200, 3)) if lasted else "")
    """
    # Crowding passes in half a second, so a process that stalls for as long shows nothing.
    assert next(filter(None, (run_script(script) for _ in range(10)))) == "(0, 1, 1)"


def test_setting_the_thread_count_touches_no_other_library():
    before = threadpoolctl.threadpool_info()
    nn.set_num_threads(5)
    assert nn.get_num_threads() == 5
    assert threadpoolctl.threadpool_info() == before


@linux_only
def test_a_networks_own_thread_count_overrides_the_global_one():
    script = """
        import os, numpy as np, fastnn as nn
        nn.set_num_threads(1)
        before = len(os.listdir("/proc/self/task"))
        nn.Network([nn.Dense(500)], 500, threads=4)(np.eye(500))
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_script(script) == "3"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quotas(membership, files, expected, tmp_path):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == expected


def test_the_thread_count_follows_a_cgroup_quota():
    script = """
        import builtins, io
        files = {"/proc/self/cgroup": "0::/", "/sys/fs/cgroup//cpu.max": "100000 100000"}
        plain = open
        builtins.open = lambda path, *rest, **options: (
            io.StringIO(files[path]) if path in files else plain(path, *rest, **options)
        )
        import fastnn
        print(fastnn.get_num_threads())
    """
    assert run_script(script, OMP_NUM_THREADS="8") == "1"


@linux_only
@pytest.mark.heavy
def test_two_processes_on_two_cores_each_keep_their_one_thread_speed():
    """It compares times, so it needs an idle machine."""
    script = """
        import os, sys, time, numpy as np, fastnn as nn
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        layers = [nn.Conv2d(20, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Dense(10)]
        net = nn.Network(layers, (28, 28, 1), threads=int(sys.argv[1]))
        x, start = np.random.default_rng(0).random((4096, 28, 28), np.float32), time.monotonic()
        net.fit(x, np.arange(4096) % 10, epochs=50)
        print(time.monotonic() - start)
    """

    def seconds(threads):
        return float(run_python("-c", textwrap.dedent(script), threads))

    with ThreadPoolExecutor(2) as pool:
        one_each, two_each = (max(pool.map(seconds, [threads] * 2)) for threads in (1, 2))
    assert two_each < 1.5 * one_each


def test_subnormals_are_flushed_in_training_and_only_there():
    net = nn.Network([nn.Dense(300)], 300, threads=2)
    net.set_parameters({"0.weight": np.full((300, 300), 1e-40)})
    net.fit(np.eye(300), np.arange(300), epochs=1, batch_size=300, optimizer=nn.SGD(0))
    assert not net.parameters["0.weight"].any()
    tiny = np.full((500, 500), 1e-40, np.float32)
    assert (tiny * 2 > 0).all()
    assert (nn.ops.matmul(tiny, np.eye(500, dtype=np.float32)) > 0).all()


def test_ctrl_c_ends_an_epoch_that_would_take_hours_and_keeps_its_progress():
    """The clock is the process's CPU time, which a busy machine does not stretch."""
    script = """
        import signal, time, numpy as np, fastnn as nn
        nn.set_num_threads(2)
        net = nn.Network([nn.Dense(2000), nn.ReLU(), nn.Dense(2000), nn.ReLU(), nn.Dense(2)], 1)
        x, y = np.ones((10**7, 1), np.uint8), np.zeros(10**7, np.uint8)
        net.fit(x[:32], y[:32], epochs=1, optimizer=nn.SGD(1e-4))
        before = net.evaluate(x[:1], y[:1]).loss
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 2)
        due = time.process_time() + 2
        try:
            net.fit(x, y, shuffle=False)
        except KeyboardInterrupt:
            print(time.process_time() - due < 1, net.fit(x[:32], y[:32], epochs=1).loss[0] < before)
    """
    assert run_script(script, timeout=60) == "True True"


def test_four_threads_predict_with_one_network(rng):
    net = nn.Network([nn.Conv2d(16, 3), nn.ReLU(), nn.Conv2d(16, 3), nn.Dense(5)], (18, 18, 1))
    inputs = [rng.random((rows, 18, 18)) for rows in rng.integers(1, 70, 200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net, inputs))
    np.testing.assert_equal(results, [net(x) for x in inputs])


def test_during_a_fit_others_predict_with_the_old_weights_and_cannot_change_them(mlp, blobs):
    net, reached, go_on = mlp(), threading.Event(), threading.Event()
    net.fit(*blobs, epochs=1)
    before = net(blobs[0])

    class Batches:
        def __iter__(self):
            yield blobs
            reached.set()
            go_on.wait(60)

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(net.fit, Batches(), epochs=2)
        assert reached.wait(60)
        np.testing.assert_array_equal(net(blobs[0]), before)
        with pytest.raises(RuntimeError, match="being fitted"):
            net.fit(*blobs)
        go_on.set()
        fitting.result()
    assert (net(blobs[0]) != before).any()


def test_memory_levels_off_over_a_thousand_shapes(mlp):
    net, x, held = mlp(), np.ones((1001, 6)), []
    tracemalloc.start()
    for size in range(2, 1001):
        net(x[:size])
        net.train_step(x[:size], np.arange(size) % 3)
        nn.ops.max_pool2d(np.ones((1, 2, size, 1)), 2)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert min(held[-100:]) - max(held[400:500]) < 500_000
