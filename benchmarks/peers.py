"""Measures the peers' temporary memory on exported models: `python benchmarks/peers.py DIR` writes DIR/peers.csv.

A peer that cannot take a model gets an empty cell, and its error is printed.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import models

from bufplan.runtime import jit

_BUFFERIZE = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "buffer-deallocation-pipeline,optimize-allocation-liveness"
)
_FUSE = "linalg-generalize-named-ops,linalg-fold-unit-extent-dims,linalg-fuse-elementwise-ops,canonicalize,cse"


def stock(folder, pipeline):
    main = jit(folder / "model.mlir", pipeline=pipeline)
    main(*models.inputs(folder))
    return main.last_call.peak_bytes


def iree(folder, level):
    with tempfile.NamedTemporaryFile() as statistics:
        flags = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            f"--iree-opt-level={level}",
            "--compile-to=stream",
            "--iree-scheduling-dump-statistics-format=json",
            f"--iree-scheduling-dump-statistics-file={statistics.name}",
        ]
        compiler = Path(sys.executable).with_name("iree-compile")
        subprocess.run([compiler, folder / "model.mlir", *flags], check=True, capture_output=True)
        return json.load(statistics)["stream-aggregate"]["execution"]["transient-memory-size"]


def xla(folder):
    backend = jax.devices("cpu")[0].client
    executable = backend.compile_and_load((folder / "stablehlo.mlir").read_text(), jax.devices("cpu")[:1])
    return executable.get_compiled_memory_stats().temp_size_in_bytes


PEERS = {
    "stock_liveness": lambda folder: stock(folder, _BUFFERIZE),
    "stock_fused": lambda folder: stock(folder, f"{_FUSE},{_BUFFERIZE}"),
    "iree": lambda folder: min(iree(folder, level) for level in ("O0", "O3")),
    "xla": xla,
}


def measure(folder):
    found = {}
    for name, peer in PEERS.items():
        try:
            found[name] = peer(folder)
        except Exception as error:
            print(f"{folder.name}, {name}: {str(error)[:200]}", file=sys.stderr)
    return {"model": folder.name, **found, "best_peer": min(found.values())}


if __name__ == "__main__":
    with Path(sys.argv[1], "peers.csv").open("w", buffering=1) as file:
        table = csv.DictWriter(file, ["model", *PEERS, "best_peer"], lineterminator="\n")
        table.writeheader()
        table.writerows(map(measure, models.folders(sys.argv[1])))
