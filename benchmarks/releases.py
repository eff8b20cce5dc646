"""Memory, run time and compile time of this checkout beside those of another revision, on the same models.

Each revision runs in a process of its own, and the two take turns.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import models

TURNS = 5


def serve(folder):
    """Prints the compile time and the bytes, and then the best time of a few calls for each line of input."""
    from bufplan.runtime import jit

    start, arguments = time.perf_counter(), models.inputs(folder)
    main = jit(folder / "model.mlir")
    seconds = time.perf_counter() - start
    assert models.error(folder, main(*arguments)) <= 1e-4
    print(seconds, main.last_call.peak_bytes, flush=True)
    for _ in sys.stdin:
        print(*models.race([main], arguments, 0.1), flush=True)


def numbers(server):
    return [float(word) for word in server.stdout.readline().split()]


def compare(folder, trees):
    """For each tree: bytes, seconds a call, and seconds to compile."""
    servers, starts = [], []
    for tree in trees:
        command = [sys.executable, __file__, "--serve", folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        servers.append(subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(tree)}, **pipes))
        starts.append(numbers(servers[-1]))
    times = [[] for _ in servers]
    for _ in range(TURNS):
        for server, found in zip(servers, times):
            print(file=server.stdin, flush=True)
            found += numbers(server)
    for server in servers:
        server.communicate()
    return [(size, min(found), seconds) for (seconds, size), found in zip(starts, times)]


def main():
    parser = models.parser(__doc__)
    parser.add_argument("--revision", default="394437a", help="by default, the first release")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    if subprocess.run(["git", "cat-file", "-e", options.revision], cwd=models.ROOT).returncode:
        return print(f"{models.NOT_RUN}: this clone does not have {options.revision}")
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        archive = subprocess.Popen(["git", "archive", options.revision], cwd=models.ROOT, stdout=subprocess.PIPE)
        with tarfile.open(fileobj=archive.stdout, mode="r|") as files:
            files.extractall(Path(old, "bufplan"))
        Path(new, "bufplan").symlink_to(models.ROOT)
        models.header("Model", "Memory", "Run time", "Source to callable", "Source to callable, s")
        rows, over_peers = [], []
        for folder in models.folders(options):
            before, after = compare(folder, [old, new])
            rows.append([a / b for a, b in zip(after, before)])
            over_peers += [models.over_the_best_peer(folder, before[0])] * (not models.is_dynamic(folder))
            models.row(folder.name, *(f"{ratio:.2f}" for ratio in rows[-1]), f"{after[-1]:.1f}")
        models.row("geometric mean", *(f"{models.geomean(column):.2f}" for column in zip(*rows)), "")
        models.header("Over the best peer", *models.COUNTS)
        models.row(options.revision, *(f"{models.geomean(column):.2f}" for column in zip(*over_peers)))


if __name__ == "__main__":
    main()
