"""The solver on public instances, beside SuperMalloc."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import downloads
import models
import omnimalloc

from bufplan.planning import solve
from bufplan.planning.packing.table import read_table

CAPACITY = 1_048_576


def challenging(letter):
    return downloads.CHALLENGING[letter].fetch(f"{letter}.{CAPACITY}.csv")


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
    models.header(f"All 11 within {CAPACITY:,}", "CPU s")
    with models.unless_unavailable("in any form"), tempfile.TemporaryDirectory() as folder:
        paths = [*map(challenging, downloads.CHALLENGING)]
        command_seconds("--input", paths[0])  # Warms the cache.
        for form in ("as given", "shuffled", "reversed", "shuffled and reversed"):
            total = 0
            for path in paths:
                Path(folder, "in.csv").write_text(rewritten(path, form))
                total += command_seconds("--input", f"{folder}/in.csv", "--capacity", str(CAPACITY), "--validate")[0]
            models.row(form, f"{total:.1f}")


def both_solvers(path):
    buffers = read_table(path.read_text()).buffers
    allocations = tuple(
        omnimalloc.Allocation(i, b.size, b.pieces[0].lower, b.pieces[0].upper) for i, b in enumerate(buffers)
    )
    start = time.process_time()
    ours = solve(buffers, effort="high")
    middle = time.process_time()
    theirs = omnimalloc.allocators.SupermallocAllocator(timeout=20, num_threads=12).allocate(allocations)
    end, height = time.process_time(), max(a.offset + a.size for a in theirs)
    return f"{ours.lower_bound:,}", f"{ours.height:,}", f"{middle - start:.2f}", f"{height:,}", f"{end - middle:.2f}"


def to_the_bound():
    models.header("Instance", "Bound", "Height", "CPU s", "SuperMalloc height", "SuperMalloc CPU s")
    for number, letter in enumerate(downloads.CHALLENGING):
        with models.unless_unavailable(letter):
            if number == 0:
                both_solvers(challenging(letter))  # Loads them.
            models.row(letter, *both_solvers(challenging(letter)))


def large():
    models.header("Instance", "Above the bound", "CPU s")
    for name, published in downloads.LARGE.items():
        with models.unless_unavailable(name):
            seconds, verdict = command_seconds("--input", published.fetch(f"{name}.csv"))
            height, bound = (int(part.split()[-1]) for part in verdict.split(",")[:2])
            models.row(name, f"{height / bound - 1:.2%}", f"{seconds:.1f}")


if __name__ == "__main__":
    within_capacity()
    to_the_bound()
    large()
