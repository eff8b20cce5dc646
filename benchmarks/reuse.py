"""The peak of each model on ordinary allocs, with `--bufplan-reuse`, beside stock MLIR's."""

import models

from bufplan.importers.source import load
from bufplan.pipelines.manager import run_pipeline
from bufplan.runtime import jit
from bufplan.runtime.llvm.target import Target


def main():
    folders = models.folders(models.parser(__doc__).parse_args())
    models.header("Model", "Stock MLIR", "`--bufplan-reuse`", "Ratio", "Allocs merged", "Allocs left")
    for folder in folders:
        module = load(folder / "model.mlir")
        statistics = dict(run_pipeline(module.operation, f"bufplan-reuse{{vector-bits={Target.host().vector_bits}}}"))
        function = jit(module, pipeline="")
        assert models.error(folder, function(*models.inputs(folder))) <= 1e-4 and not function.last_call.leaked_bytes
        stock, peak = models.peers(folder)["stock_liveness"], function.last_call.peak_bytes
        counts = statistics["buffer-reuse"]["allocs replaced"], str(module).count("memref.alloc(")
        models.row(folder.name, f"{stock:,}", f"{peak:,}", f"{peak / stock:.2f}", *counts)


if __name__ == "__main__":
    main()
