"""A whole process, from an ONNX file to ten results, beside onnxruntime's. `engine.py` is what runs in each."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models
import numpy as np
import onnx
import verdicts
from onnx import helper
from timed_files import files_of, reals

NAMES = ["minilm", "resnet50", "distilbert", "dinov2_small", "whisper_base"]
LAYERS, WIDTH = 16, 8192  # Of the large model: 4 GiB of floats.
_SAMPLING = 0.02  # Seconds.
_ROUNDS = 3


def _family(pid):
    children = (
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    )
    return [pid, *(member for child in children for member in _family(child))]


def _shares(pid):
    """In MiB, of a process and all below it. A page that several have counts once."""
    try:
        texts = (Path(f"/proc/{member}/smaps_rollup").read_text() for member in _family(pid))
        return sum(int(text.partition("\nPss:")[2].split()[0]) for text in texts) / 1024
    except (OSError, IndexError):  # One has just ended.
        return 0


def run(engine, path, inputs, together=False, cache=None, threads=1):
    """Its figures, and its first result.

    To sample the processes `together` takes a core. The cache is empty, or given."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).with_name("engine.py"), engine, path, inputs]
        command += [f"{folder}/y.npy", str(threads)]
        settings = os.environ | {"BUFPLAN_CACHE_DIR": cache or f"{folder}/cache", "BUFPLAN_CACHE_SIZE": "10GiB"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=settings) as process:
            most = 0
            while together and process.poll() is None:
                most = max(most, _shares(process.pid))
                time.sleep(_SAMPLING)
            figures = json.loads(process.stdout.read())
        return figures | {"together": most}, np.load(f"{folder}/y.npy")


def checked(engine, path, inputs, expected, **options):
    figures, result = run(engine, path, inputs, **options)
    assert verdicts.error(result, expected) <= verdicts.MOST_ERROR, f"{engine} is wrong on {path}"
    return figures


def first_runs(names):
    models.header(
        "Model",
        "File, MiB",
        "onnxruntime, MiB",
        "bufplan, MiB",
        "Ratio",
        "All its processes at once",
        "After the compile",
    )
    ratios = []
    for name in names:
        with models.unless_unavailable(name):
            path, inputs = files_of(name)
            theirs, expected = run("onnxruntime", path, inputs)
            ours = checked("bufplan", path, inputs, expected, together=True)
            ratios.append(ours["peak"] / theirs["peak"])
            sizes = (f"{size:.0f}" for size in (path.stat().st_size / 2**20, theirs["peak"], ours["peak"]))
            models.row(name, *sizes, f"{ratios[-1]:.2f}", f"{ours['together']:.0f}", f"{ours['own']:.0f}")
    models.row("geometric mean", "", "", "", f"{models.geomean(ratios):.2f}", "", "")


def _with_external_data(path, folder):
    onnx.save(onnx.load(path), copy := Path(folder, "model.onnx"), save_as_external_data=True, location="data")
    return copy


def _medians(runs):
    return {key: statistics.median(run[key] or 0 for run in runs) for key in runs[0]}


def _one_round(path, lean_path, inputs):
    """Each engine once. The later runs find what the first has left in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        theirs, expected = run("onnxruntime", path, inputs)
        ours = {name: checked("bufplan", path, inputs, expected, cache=cache) for name in ("first", "later")}
        return ours | {"theirs": theirs, "leanest": checked("leanest", lean_path, inputs, expected)}


def later_runs(names):
    sizes = "Leanest onnxruntime, MiB", "bufplan, MiB", "Ratio", "Private, MiB", "Paged, above the floor, MiB"
    models.header("Model", *sizes, "onnxruntime, s", "Later run, s", "Ratio", "First run, s", "Ratio")
    rows = []
    for name in names:
        with models.unless_unavailable(name), tempfile.TemporaryDirectory() as folder:
            path, inputs = files_of(name)
            lean_path = _with_external_data(path, folder)
            rounds = [_one_round(path, lean_path, inputs) for _ in range(_ROUNDS)]
            first, later, theirs, leanest = (_medians([own[key] for own in rounds]) for key in rounds[0])
            _, expected = run("paged", path, inputs, cache=f"{folder}/cache")
            paged = checked("paged", path, inputs, expected, cache=f"{folder}/cache")
            memory = later["peak"] / leanest["peak"], later["private"], paged["peak"] - paged["floor"]
            soon, late = later["first"] / theirs["first"], first["first"] / theirs["first"]
            rows.append((*memory, soon, late))
            times = (f"{number:.2f}" for number in (theirs["first"], later["first"], soon, first["first"]))
            peaks = f"{leanest['peak']:.0f}", f"{later['peak']:.0f}", f"{memory[0]:.2f}"
            models.row(name, *peaks, f"{memory[1]:.1f}", f"{memory[2]:.1f}", *times, f"{late:.1f}")
    peak, private, paged, soon, late = map(models.geomean, zip(*rows))
    means = f"{peak:.2f}", f"{private:.1f}", f"{paged:.1f}", "", "", f"{soon:.2f}", "", f"{late:.1f}"
    models.row("geometric mean", "", "", *means)


def compile_times():
    models.header("Model", "First result, s", "Arena")
    cases = {f"Encoder of {count} layers": ("bufplan", *files_of(f"encoder{count}")) for count in (2, 24)}
    cases |= {"MiniLM": ("bufplan", *files_of("minilm")), "MiniLM, any batch and length": ("open", *files_of("minilm"))}
    expected = {title: run("onnxruntime", *case[1:])[1] for title, case in cases.items()}
    rounds = [{title: checked(*case, expected[title]) for title, case in cases.items()} for _ in range(_ROUNDS)]
    for title in cases:
        figures = _medians([own[title] for own in rounds])
        models.row(title, f"{figures['first']:.1f}", f"{figures['arena']:,}")


def paging(names):
    from bufplan.runtime import jit

    models.header("Model", "Arena, mapped", "Arena, paged", "Call, mapped, ms", "Call, paged, ms", "Ratio")
    for name in names:
        with models.unless_unavailable(name):
            path, inputs = files_of(name)
            arrays = dict(np.load(inputs))
            shapes = {key: array.shape for key, array in arrays.items()}
            pair = [jit(path, shapes=shapes, page_weights=is_paged) for is_paged in (False, True)]
            expected, got = (np.asarray(function(**arrays)) for function in pair)
            assert verdicts.error(got, expected) <= 1e-4
            mapped, paged = (1000 * seconds for seconds in models.race(pair, [*arrays.values()], 4))
            arenas = (f"{function.arena_bytes:,}" for function in pair)
            models.row(name, *arenas, f"{mapped:.1f}", f"{paged:.1f}", f"{paged / mapped:.2f}")


def _large_model(folder):
    """A chain of dense layers. Returns its input, and NumPy's result."""
    x = y = reals((8, WIDTH))
    nodes, tensors, rng = [], [], np.random.default_rng(1)
    with open(folder / "large.data", "wb") as data:
        for layer in range(LAYERS):
            weights = (rng.random((WIDTH, WIDTH), np.float32) - 0.5) * np.float32(4 / WIDTH**0.5)
            tensor = onnx.TensorProto(name=f"w{layer}", data_type=1, dims=weights.shape, data_location=1)
            for key, value in (("location", "large.data"), ("offset", data.tell()), ("length", weights.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            data.write(weights.data)
            tensors.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"sum{layer}"]))
            nodes.append(helper.make_node("Tanh", [f"sum{layer}"], [f"x{layer + 1}"]))
            y = np.tanh(y @ weights)
    ends = ([helper.make_tensor_value_info(f"x{layer}", 1, x.shape)] for layer in (0, LAYERS))
    graph = helper.make_graph(nodes, "large", *ends, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "large.onnx")
    return x, y


_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def large():
    models.header("With 4 GiB of weights", "Peak, MiB", "Seconds")
    with tempfile.TemporaryDirectory() as name:
        x, y = _large_model(folder := Path(name))
        np.savez(inputs := folder / "x.npz", x0=x)
        path = folder / "large.onnx"
        compile_only = [
            sys.executable,
            "-c",
            f"import bufplan.runtime as r, pathlib; r.jit(pathlib.Path({str(path)!r}))",
        ]
        ahead = [Path(sys.executable).with_name("bufplan-compile"), path, "--out-dir", folder, "--test-program"]
        for title, command in (("`jit`", compile_only), ("`bufplan-compile`", ahead)):
            start, peak = time.perf_counter(), subprocess.check_output([sys.executable, "-c", _MEASURED, *command])
            models.row(title, f"{float(peak):.0f}", f"{time.perf_counter() - start:.0f}")
        subprocess.run(["cc", "net_test.c", "net.o", "-lm", "-o", "test"], cwd=folder, check=True)
        subprocess.run(["./test", "1"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        start, paged = time.perf_counter(), checked("paged", path, inputs, y)
        models.row("`jit` with paging, and ten calls", f"{paged['peak']:.0f}", f"{time.perf_counter() - start:.0f}")


def main():
    tables = {"first": first_runs, "later": later_runs, "paging": paging}
    tables |= {"compile": lambda names: compile_times(), "large": lambda names: large()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*", default=NAMES)
    options = parser.parse_args()
    tables[options.table](options.names)


if __name__ == "__main__":
    main()
