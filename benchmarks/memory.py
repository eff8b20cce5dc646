"""Temporary memory of each model beside its peers, as counted by the allocator during a call."""

import models

from bufplan.runtime import jit


def measure(folder):
    """The arena is allocated by the program itself here, so the count includes its alignment."""
    main = jit(folder / "model.mlir", pipeline="bufplan-optimize{arena=heap}")
    error = models.error(folder, main(*models.inputs(folder)))
    assert error <= 1e-4, f"{folder.name} is wrong by {error}"
    assert main.last_call.allocations <= 1
    return main.last_call.peak_bytes


def table(folders):
    models.header("Model", "Stock MLIR", "IREE", "XLA", "bufplan", "Over the best peer", *models.COUNTS[1:])
    static = []
    for folder, ours in zip(folders, models.side_by_side(measure, folders)):
        peers, ratios = models.peers(folder), models.over_the_best_peer(folder, ours)
        static += [ratios] * (not models.is_dynamic(folder))
        stock = min((size for peer, size in peers.items() if peer.startswith("stock")), default=None)
        cells = (f"{size:,}" if size else "" for size in (stock, peers.get("iree"), peers.get("xla"), ours))
        models.row(folder.name, *cells, *(f"{share:.2f}" for share in ratios))
    models.row("geometric mean", *[""] * 4, *(f"{models.geomean(column):.2f}" for column in zip(*static)))


if __name__ == "__main__":
    table(models.folders(models.parser(__doc__).parse_args()))
