"""One engine in a process of its own: opens an ONNX file, makes ten calls, and prints what that took as JSON.

Arguments: the engine, the file, an .npz of its inputs, an .npy for its first result, and the number of threads.
"""

import json
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

CALLS = 10


def status(key):
    """In MiB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1024


def onnxruntime(path, inputs, threads, lean=False):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if lean:
        options.enable_cpu_mem_arena = False
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.disable_prepacking", "1")
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0], None


def bufplan(path, inputs, threads, is_fixed=True, **options):
    from bufplan.runtime import jit

    main = jit(
        path, shapes={name: array.shape for name, array in inputs.items() if is_fixed}, threads=threads, **options
    )
    return lambda: result[0] if isinstance(result := main(**inputs), tuple) else result, main.arena_bytes_for(**inputs)


ENGINES = {
    "onnxruntime": onnxruntime,
    "leanest": partial(onnxruntime, lean=True),
    "bufplan": bufplan,
    "open": partial(bufplan, is_fixed=False),
    "paged": partial(bufplan, page_weights=True),
}


def measure(engine, path, inputs_file, result_file, threads):
    inputs = dict(np.load(inputs_file))
    floor, private_floor, times = status("VmRSS"), status("RssAnon"), [time.perf_counter()]
    call, arena = ENGINES[engine](Path(path), inputs, int(threads))
    for _ in range(CALLS):
        result = call()
        times.append(time.perf_counter())
    own, children = status("VmHWM"), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    figures = {"peak": max(own, children), "own": own, "floor": floor, "private": status("RssAnon") - private_floor}
    np.save(result_file, result)
    return figures | {"first": times[1] - times[0], "call": min(np.diff(times)[1:]), "arena": arena}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
