"""Plots memory against run time at several slacks, as build/bench/tradeoff.png."""

import matplotlib.pyplot as plt
import models

from bufplan.pipelines.named import ON_TENSORS, on_memrefs
from bufplan.runtime import jit
from bufplan.runtime.llvm.target import Target

NAMES = ("resnet18", "bert", "train_step")
SLACKS = (0, 0.02, 0.25, 2)
BITS = Target.host().vector_bits

figure, panels = plt.subplots(1, len(NAMES), figsize=(11, 3.4), layout="constrained")
models.header("Model", "Slack", "Bytes", "ms")
for name, panel in zip(NAMES, panels):
    folder = models.MADE / "core" / name
    stages = (
        [*ON_TENSORS, f"split-peak{{slack={slack} target=1 vector-bits={BITS}}}", *on_memrefs()] for slack in SLACKS
    )
    pipelines = ([*passes, "plan-memory{borrow-results}"] for passes in stages)
    functions = [jit(folder / "model.mlir", pipeline=pipeline) for pipeline in pipelines]
    times = [1000 * t for t in models.race(functions, models.inputs(folder))]
    sizes = [function.arena_bytes / 2**20 for function in functions]
    panel.plot(sizes, times, "o-")
    for number, (slack, function, size, time) in enumerate(zip(SLACKS, functions, sizes, times)):
        models.row(name, slack, f"{function.arena_bytes:,}", f"{time:.1f}")
        panel.annotate(
            slack, (size, time), xytext=(0, (-15, 8, -15, 20)[number]), textcoords="offset points", ha="center"
        )
    panel.axvline(
        peer := models.peers(folder)["best_peer"] / 2**20,
        color="gray",
        linestyle="--",
        label="best peer's memory",
    )
    panel.set(
        title=name,
        xlabel="arena, MiB",
        ylabel="ms a call",
        xlim=(0, 1.1 * max(peer, *sizes)),
        ylim=(0, 1.3 * max(times)),
    )
panels[0].legend(loc="lower left")
figure.savefig(models.OUT / "tradeoff.png", dpi=90)
