"""Temporary memory of each model beside its peers, as counted by the allocator during a call."""

import argparse
from collections import Counter

import models

from bufplan.pipelines.manager import run_pipeline
from bufplan.pipelines.named import ON_MEMREFS, ON_TENSORS
from bufplan.pipelines.source import load
from bufplan.runtime import jit
from bufplan.runtime.target import Target

FORMS = {
    "Tensors": "",
    "Bufferized": "bufferize",
    "Fused and bufferized": "linalg-generalize-named-ops,linalg-fuse-elementwise-ops,cse,bufferize",
}
PIPELINES = (
    "bufferize{frees=false},plan-memory,lower-plan{arena=heap}",
    "bufplan-optimize{arena=heap split=false}",
    "bufplan-optimize{arena=heap}",
)
NEEDED = ("bufferize{frees=false}", "lift-results", "normalize-frees")


def measure(folder, pipeline):
    """The arena is allocated by the program itself here, so the count includes its alignment."""
    main = jit(folder / "model.mlir", pipeline=pipeline)
    error = models.error(folder, main(*models.inputs(folder)))
    assert error <= 1e-4, f"{folder.name} is wrong by {error}"
    return main.last_call


def estimate_over_arena(folder):
    """None where the schedule has no estimate, or the arena no static size."""
    module, options = load(folder / "model.mlir"), f"vector-bits={Target.host().vector_bits}"
    totals = sum((counters for _, counters in run_pipeline(module.operation, f"bufplan-plan{{{options}}}")), Counter())
    return (
        totals["estimated peak"] / totals["arena bytes"] if totals["estimated peak"] and totals["arena bytes"] else None
    )


def table(folders, peers):
    ours = ("Plan only", "`split=false`", "Default", "Default / best", "Estimate / arena")
    models.header("Model", "Stock MLIR", "IREE", "XLA", "Best peer", *ours)
    ratios = []
    for folder in folders:
        uses, known = [measure(folder, pipeline) for pipeline in PIPELINES], peers.get(folder.name, {})
        assert uses[-1].allocations <= 1
        ratios += [[use.peak_bytes / known["best_peer"] for use in uses]] if known else []
        cells = [f"{known[key]:,}" if key in known else "" for key in ("stock_liveness", "iree", "xla", "best_peer")]
        shares = (ratios[-1][-1] if known else None, estimate_over_arena(folder))
        sizes = (f"{use.peak_bytes:,}" for use in uses)
        models.row(folder.name, *cells, *sizes, *("" if share is None else f"{share:.2f}" for share in shares))
    means = (f"{models.geomean(column):.3f} (worst {max(column):.2f})" for column in zip(*ratios))
    print("\nGeometric means over the best peer:", ", ".join(means))


def planned_bytes(source, passes):
    module = load(source)
    return sum(counters["arena bytes"] for _, counters in run_pipeline(module.operation, ",".join(passes)))


def contributions(folders):
    """How much larger the arena gets without each pass, with `split-peak` off."""
    stages = [*ON_TENSORS, *ON_MEMREFS, "plan-memory{borrow-results effort=low}"]
    variants = {
        stage.partition("{")[0]: [s for s in stages if not s.startswith(stage.partition("{")[0])]
        for stage in stages[:-1]
        if stage not in NEEDED
    }
    variants["borrow-results"] = [*stages[:-1], "plan-memory{effort=low}"]
    growth = {name: [] for name in variants}
    for preparation in FORMS.values():
        factors = {name: {} for name in variants}
        for folder in folders:
            module = load(folder / "model.mlir")
            run_pipeline(module.operation, preparation)
            if whole := planned_bytes(module, stages):
                for name, passes in variants.items():
                    factors[name][folder.name] = planned_bytes(module, passes) / whole
        for name, found in factors.items():
            worst = max(found, key=found.get)
            growth[name] += [
                f"{models.geomean(found.values()):.2f}",
                f"{found[worst]:.2f} ({worst})" if found[worst] > 1.005 else "",
            ]
    models.header("Without", *(cell for form in FORMS for cell in (f"{form}: mean", "Most")))
    for name, cells in growth.items():
        models.row(f"`{name}`", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--models", default=models.SHARED / "models")
    parser.add_argument("--passes", action="store_true", help="print what each pass contributes")
    options = parser.parse_args()
    folders = models.folders(options.models, options.names)
    contributions(folders) if options.passes else table(folders, models.peers(options.models))


if __name__ == "__main__":
    main()
