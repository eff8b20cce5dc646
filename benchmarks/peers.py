"""Measures the peers' temporary memory, and leaves it in peers.csv beside the models."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import models
from jaxlib import xla_client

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


def xla(folder, goal):
    if not (path := folder / "stablehlo.mlir").exists():
        raise models.Unavailable("torch-mlir cannot export it as StableHLO")
    device, options = jax.devices("cpu")[0], xla_client.CompileOptions()
    options.env_option_overrides = [("xla_cpu_scheduler_type", f"CPU_SCHEDULER_TYPE_{goal}_OPTIMIZED")]
    executable = device.client.compile_and_load(path.read_text(), [device], options)
    return executable.get_compiled_memory_stats().temp_size_in_bytes


PEERS = {
    "stock_liveness": (stock, [_BUFFERIZE]),
    "stock_fused": (stock, [f"{_FUSE},{_BUFFERIZE}"]),
    "iree": (iree, ["O0", "O3"]),
    "xla": (xla, ["MEMORY", "CONCURRENCY"]),
}
"""Each counts with the best of its settings."""


def measure(folder):
    found = {}
    for name, (peer, settings) in PEERS.items():
        for setting in settings:
            try:
                if models.is_dynamic(folder) and peer is not stock:
                    raise models.Unavailable("it tells sizes only for static shapes")
                size = peer(folder, setting)
                found[name] = min(size, found.get(name, size))
            except Exception as error:  # Each peer refuses a model in its own way.
                problem = str(error).partition("\n")[0][:120]
        if name not in found:
            print(f"{folder.name}, {name}: {models.NOT_RUN}: {problem}", flush=True)
    return {"model": folder.name, **found, "best_peer": min(found.values())}


def main():
    folders = models.folders(models.parser(__doc__).parse_args())
    with folders[0].with_name("peers.csv").open("w", buffering=1) as file:
        table = csv.DictWriter(file, ["model", *PEERS, "best_peer"], lineterminator="\n")
        table.writeheader()
        table.writerows(models.side_by_side(measure, folders))


if __name__ == "__main__":
    main()
