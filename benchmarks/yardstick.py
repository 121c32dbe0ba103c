"""The yardstick networks beside the tuned peers. Run as ``python -m benchmarks.yardstick``."""

import argparse
import importlib
import importlib.util
import os
from dataclasses import replace

import fastnn as nn

from .timing import PEER_ENVIRONMENT, Contender, Job, race
from .workloads import WORKLOADS, Workload

NAMES = {
    "numpy": "NumPy reference",
    "torch": "PyTorch",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
}

# ONNX Runtime has no such switch.
HELD_TO_AVX2 = {
    "FASTNN_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def training_job(library: str, workload: Workload) -> Job:
    return importlib.import_module(f".contenders.with_{library}", __package__).train(workload)


def prediction_job(library: str, workload: Workload, rows: int, *threads: int) -> Job:
    module = importlib.import_module(f".contenders.with_{library}", __package__)
    return module.predict(workload, workload.data(rows)[0], *threads)


def steps_for(library: str, workload: Workload) -> int:
    """Those that loop in Python have no cost per call to spread, so a few steps will do."""
    loops_in_python = library in ("numpy", "torch") or (
        library == "jax" and len(workload.input_shape) > 1
    )
    return (
        max(2, workload.steps // (50 if library == "numpy" else 10))
        if loops_in_python
        else workload.steps
    )


def installed(*libraries: str) -> dict[str, Contender]:
    found = [name for name in libraries if importlib.util.find_spec(name)]
    return {"fastnn": Contender()} | {name: Contender(PEER_ENVIRONMENT) for name in found}


def print_header(title: str, libraries: list[str]) -> None:
    columns = [title, *(NAMES.get(name, name) for name in libraries), "× best peer", "GFLOP/s"]
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def print_row(title: str, seconds: dict[str, float], flops: float) -> float:
    """Returns the ratio. The rate counts the products of direct convolution."""
    best = min(time for name, time in seconds.items() if name != "fastnn")
    times = " | ".join(f"{1e3 * time:.3g}" for time in seconds.values())
    print(
        f"| {title} | {times} | {best / seconds['fastnn']:.2f} | "
        f"{1e-9 * flops / seconds['fastnn']:.0f} |",
        flush=True,
    )
    return best / seconds["fastnn"]


def time_training(workloads: dict[str, Workload], turns: int, peers: list[str]) -> dict[str, float]:
    contenders, ratios = installed(*peers), {}
    print_header("Training step, ms", list(contenders))
    for name, workload in workloads.items():
        steps = {library: steps_for(library, workload) for library in contenders}
        try:
            for library, contender in contenders.items():
                contender.prepare(training_job, library, replace(workload, steps=steps[library]))
            seconds = race(contenders, turns)
        except ChildProcessError:
            if contenders["fastnn"].failures:
                raise
            print(f"| {name} | left out: a peer crashed or hung |", flush=True)
            continue
        ratios[name] = print_row(
            name,
            {library: seconds[library] / steps[library] for library in seconds},
            3 * workload.batch_size * workload.flops,
        )
    return ratios


def time_prediction(
    workloads: dict[str, Workload], turns: int, peers: list[str], rows: list[int] | None
) -> dict[str, float]:
    """On so many `rows`, or else on one batch."""
    contenders, ratios = installed(*peers), {}
    print_header("Prediction, ms", list(contenders))
    # ONNX Runtime gets the better of one thread and all.
    settings = {library: (library,) for library in contenders}
    if "onnxruntime" in contenders:
        contenders["one thread"] = Contender(PEER_ENVIRONMENT)
        settings |= {
            "onnxruntime": ("onnxruntime", nn.get_num_threads()),
            "one thread": ("onnxruntime", 1),
        }
    for name, workload in workloads.items():
        for count in rows or [workload.batch_size]:
            for key, (library, *threads) in settings.items():
                contenders[key].prepare(prediction_job, library, workload, count, *threads)
            seconds = race(contenders, turns)
            if "one thread" in seconds:
                seconds["onnxruntime"] = min(seconds["onnxruntime"], seconds.pop("one thread"))
            title = f"{name}, {count} row{'s' * (count > 1)}"
            ratios[title] = print_row(title, seconds, count * workload.flops)
    return ratios


def draw_chart(ratios: dict[str, float], path: str) -> None:
    import matplotlib.pyplot as plt

    titles = {"": "Training step", "256 rows": "Predicting 256 rows", "1 row": "Predicting 1 row"}
    figure, panels = plt.subplots(1, 3, figsize=(9, 2.6), sharex=True, sharey=True, layout="tight")
    for axes, (rows, title) in zip(panels, titles.items(), strict=True):
        cases = {case: case.replace("`", "").partition(", ") for case in ratios}
        shown = {name: ratios[case] for case, (name, _, size) in cases.items() if size == rows}
        axes.bar_label(axes.barh(list(shown), list(shown.values())), fmt="%.2f×", padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="× the best peer", xlim=(0, 1.25 * max(ratios.values())))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(WORKLOADS), help="workloads; by default all"
    )
    parser.add_argument("--only", choices=["training", "prediction"])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="train with all held to AVX2")
    parser.add_argument("--chart", help="a file for a chart of the ratios")
    options = parser.parse_args()
    workloads = {f"`{name}`": WORKLOADS[name] for name in options.names}
    if options.avx2:
        os.environ.update(HELD_TO_AVX2)
        time_training(workloads, options.turns, ["torch", "jax"])
        return
    nn.show_config()
    ratios = {}
    if options.only != "prediction":
        ratios |= time_training(workloads, options.turns, ["numpy", "torch", "jax"])
    if options.only != "training":
        ratios |= time_prediction(workloads, options.turns, ["numpy", "onnxruntime"], [1, 256])
    if options.chart:
        draw_chart(ratios, options.chart)


if __name__ == "__main__":
    main()
