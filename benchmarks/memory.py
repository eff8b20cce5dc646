"""Temporary memory of each model beside its peers, as counted by the allocator during a call."""

from collections import Counter

import models

from bufplan.importers.source import load
from bufplan.passes.plan.plan_memory import PlanMemory
from bufplan.pipelines.manager import run_pipeline
from bufplan.pipelines.named import ON_TENSORS, on_memrefs
from bufplan.runtime import jit
from bufplan.runtime.llvm.target import Target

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
NEEDED = ("bufferize", "lift-results", "normalize-frees")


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


def measure_all(folder):
    uses = [measure(folder, pipeline) for pipeline in PIPELINES]
    assert uses[-1].allocations <= 1
    return [use.peak_bytes for use in uses], estimate_over_arena(folder)


def table(folders):
    ours = ("Plan only", "`split=false`", "Default", "Over the best peer", *models.COUNTS[1:], "Estimate / arena")
    models.header("Model", "Stock MLIR", "IREE", "XLA", *ours)
    static = []
    for folder, (sizes, estimate) in zip(folders, models.side_by_side(measure_all, folders)):
        peers, ratios = models.peers(folder), models.over_the_best_peer(folder, sizes[-1])
        static += [ratios] * (not models.is_dynamic(folder))
        stock = min((size for peer, size in peers.items() if peer.startswith("stock")), default=None)
        cells = (f"{size:,}" if size else "" for size in (stock, peers.get("iree"), peers.get("xla"), *sizes))
        models.row(folder.name, *cells, *(f"{share:.2f}" if share else "" for share in (*ratios, estimate)))
    models.row("geometric mean", *[""] * 6, *(f"{models.geomean(column):.2f}" for column in zip(*static)), "")


def planned_bytes(source, passes):
    module = load(source)
    return sum(counters["arena bytes"] for _, counters in run_pipeline(module.operation, passes))


def growths(folder):
    """By form and pass: how much larger the arena gets without it, with `split-peak` off."""
    stages, plan = [*ON_TENSORS, *on_memrefs()], PlanMemory(effort="low", borrow_results=True)
    names = (stage.pass_name for stage in stages if stage.pass_name not in NEEDED)
    variants = {name: [*(stage for stage in stages if stage.pass_name != name), plan] for name in names}
    variants["borrow-results"] = [*stages, PlanMemory(effort="low")]
    found = {}
    for form, preparation in FORMS.items():
        module = load(folder / "model.mlir")
        run_pipeline(module.operation, preparation)
        whole = planned_bytes(module, [*stages, plan])
        found[form] = {name: planned_bytes(module, passes) / whole for name, passes in variants.items()}
    return found


def contributions(folders):
    static = [folder for folder in folders if not models.is_dynamic(folder)]
    found = dict(zip(static, models.side_by_side(growths, static)))
    models.header("Without", *(cell for form in FORMS for cell in (f"{form}: mean", "Most")))
    for name in found[static[0]]["Tensors"]:
        cells = []
        for form in FORMS:
            factors = {folder.name: own[form][name] for folder, own in found.items()}
            worst = max(factors, key=factors.get)
            most = f"{factors[worst]:.2f} ({worst})" if factors[worst] > 1.005 else ""
            cells += f"{models.geomean(factors.values()):.2f}", most
        models.row(f"`{name}`", *cells)


def main():
    parser = models.parser(__doc__)
    parser.add_argument("--passes", action="store_true", help="print what each pass contributes")
    options = parser.parse_args()
    (contributions if options.passes else table)(models.folders(options))


if __name__ == "__main__":
    main()
