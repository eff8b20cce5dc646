"""What the benchmarks share. A model is a folder with model.mlir, inputs.json and expected.npz."""

import argparse
import contextlib
import csv
import json
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import verdicts

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "build" / "bench"
os.environ["BUFPLAN_CACHE_SIZE"] = "0"  # Each compile is measured, here and in every process that this one starts.
MADE = OUT / "models"
NOT_RUN = "not run"
_MOST_PROCESSES = 4  # Each may take some gigabytes.


class Unavailable(Exception):
    """This machine lacks what a row needs. A wrong result is never that."""


@contextlib.contextmanager
def unless_unavailable(*cells):
    try:
        yield
    except Unavailable as reason:
        row(*cells, f"{NOT_RUN}: {reason}")


def parser(description, group="core"):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("names", nargs="*", help="by default, all the models")
    made.add_argument("--models", default=group, help="a group of architectures.py, or a folder of models")
    return made


def folders(options, file="model.mlir"):
    root = MADE / options.models if (MADE / options.models).is_dir() else Path(options.models)
    found = [p.parent for p in sorted(root.glob(f"*/{file}")) if not options.names or p.parent.name in options.names]
    if not found:
        raise SystemExit(f"'{options.models}' has no such models; `python benchmarks/run.py export` makes them")
    return found


def is_dynamic(folder):
    return folder.name.endswith("_dynamic")


def side_by_side(function, items):
    """In processes of their own. This is for counts, which another's load does not change."""
    count = min(os.cpu_count(), _MOST_PROCESSES)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as processes:
        yield from processes.map(function, items)


def inputs(folder):
    arrays = []
    for i, spec in enumerate(json.loads((folder / "inputs.json").read_text())["args"]):
        rng = np.random.default_rng(i)
        draw = rng.integers if np.dtype(spec["dtype"]).kind in "iu" else rng.uniform
        arrays.append(np.asarray(draw(spec["low"], spec["high"], spec["shape"])).astype(spec["dtype"]))
    return arrays


def error(folder, results):
    """The worst max|got - expected| / max|expected| of any result. Up to 1e-4 is right."""
    results = results if isinstance(results, tuple | list) else (results,)
    with np.load(folder / "expected.npz") as expected:
        pairs = list(zip(results, expected.values(), strict=True))
    sample = json.loads((folder / "inputs.json").read_text()).get("sample")  # Of a large result, every so many.
    if sample:
        pairs = [(got.ravel()[::sample], want) for got, want in pairs]
    return float(np.max([verdicts.error(*pair) for pair in pairs]))


def peers(folder):
    """Their bytes, by name, as `peers.py` has left them."""
    path = folder.with_name("peers.csv")
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else ()
    own = next((row for row in rows if row.pop("model") == folder.name), {})
    return {peer: int(size) for peer, size in own.items() if size}


COUNTS = ("Temporaries", "With results", "With weights too")


def over_the_best_peer(folder, temporaries):
    """For each of `COUNTS`. Both sides get the same results, and the same arguments: the input and the weights."""
    specs, best = json.loads((folder / "inputs.json").read_text()), peers(folder)["best_peer"]
    with np.load(folder / "expected.npz") as expected:
        results = sum(array.nbytes for array in expected.values()) * specs.get("sample", 1)
    arguments = sum(math.prod(spec["shape"]) * np.dtype(spec["dtype"]).itemsize for spec in specs["args"])
    return [(temporaries + more) / (best + more) for more in (0, results, results + arguments)]


def race(functions, arguments, seconds=1.0):
    """The best time of each function. They take turns, so that they meet the same noise."""
    best = [math.inf] * len(functions)
    deadline = time.perf_counter() + seconds * len(functions)
    for round_ in range(1000):
        for i, function in enumerate(functions):
            start = time.perf_counter()
            function(*arguments)
            best[i] = min(best[i], time.perf_counter() - start)
        if round_ and time.perf_counter() > deadline:
            break
    return best


def geomean(values):
    values = list(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))
