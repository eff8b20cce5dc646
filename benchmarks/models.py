"""Loads a model folder: model.mlir, inputs.json and expected.npz."""

import csv
import json
import math
import time
from pathlib import Path

import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"


def folders(root, names=()):
    return [p.parent for p in sorted(Path(root).glob("*/model.mlir")) if not names or p.parent.name in names]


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
    return float(np.max([np.abs(got - want).max() / np.abs(want).max() for got, want in pairs]))


def peers(root):
    path = Path(root) / "peers.csv"
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else ()
    return {row["model"]: {k: int(v) for k, v in row.items() if k != "model" and v} for row in rows}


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
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))
