"""The solver on the public instances, beside SuperMalloc."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models
import omnimalloc

from bufplan.planning import solve
from bufplan.planning.packing.table import read_table

CHALLENGING = sorted((models.SHARED / "packing" / "challenging").glob("*.csv"))


def command_seconds(*arguments):
    """The CPU time of bufplan-solve, process start included, and what it says."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [Path(sys.executable).with_name("bufplan-solve"), *arguments], capture_output=True, text=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stderr


def rewritten(path, form):
    header, *rows = (line.split(",") for line in path.read_text().split())
    if "shuffled" in form:
        random.Random(0).shuffle(rows)
    if "reversed" in form:
        end = max(int(row[2]) for row in rows)
        rows = [(name, str(end - int(upper)), str(end - int(lower)), size) for name, lower, upper, size in rows]
    return "\n".join(map(",".join, [header, *rows]))


def within_capacity():
    command_seconds("--input", CHALLENGING[0])  # Warms the cache.
    models.header("All 11 within 1,048,576", "CPU s")
    with tempfile.TemporaryDirectory() as folder:
        for form in ("as given", "shuffled", "reversed", "shuffled and reversed"):
            total = 0
            for path in CHALLENGING:
                Path(folder, "in.csv").write_text(rewritten(path, form))
                total += command_seconds("--input", f"{folder}/in.csv", "--capacity", "1048576", "--validate")[0]
            models.row(form, f"{total:.1f}")


def to_the_bound():
    """Both run in this process, after a first call that loads them."""
    models.header("Instance", "Bound", "Height", "CPU s", "SuperMalloc height", "SuperMalloc CPU s")
    for number, path in enumerate([CHALLENGING[0], *(path for path in CHALLENGING if path.name[0] not in "DJ")]):
        buffers = read_table(path.read_text()).buffers
        allocations = tuple(
            omnimalloc.Allocation(i, b.size, b.pieces[0].lower, b.pieces[0].upper) for i, b in enumerate(buffers)
        )
        start = time.process_time()
        ours = solve(buffers, effort="high")
        middle = time.process_time()
        theirs = omnimalloc.allocators.SupermallocAllocator(timeout=20, num_threads=12).allocate(allocations)
        seconds = middle - start, time.process_time() - middle
        if number:
            models.row(
                path.name[0],
                ours.lower_bound,
                ours.height,
                f"{seconds[0]:.2f}",
                max(a.offset + a.size for a in theirs),
                f"{seconds[1]:.2f}",
            )


def large():
    models.header("Instance", "Above the bound", "CPU s")
    for path in sorted((models.SHARED / "packing" / "large").glob("*.csv")):
        seconds, verdict = command_seconds("--input", path)
        height, bound = (int(part.split()[-1]) for part in verdict.split(",")[:2])
        models.row(path.stem, f"{height / bound - 1:.2%}", f"{seconds:.1f}")


for section in (within_capacity, to_the_bound, large):
    section()
    print()
