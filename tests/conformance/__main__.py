"""Runs the conformance suites, lists each fault, and prints the tallies."""

import argparse
import csv
import os
import re
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from . import SUITES
from .verdicts import FAULTS, VERDICTS
from .workers import run_all


def read_rows(path):
    return list(csv.reader(path.read_text().splitlines())) if path.exists() else []


def run_suite(suite, options):
    """Its rows. Each op's are saved as they come, so that a run that was stopped can go on."""
    path = options.out_dir / f"{suite}.csv"
    names = [name for name in import_module(f"{__package__}.{suite}").names() if re.search(options.only, name)]
    old = read_rows(path)
    faulty = {name for name, _, verdict, _ in old if verdict in FAULTS}
    stale = faulty.intersection(names) if options.resume else set(names)
    kept = [row for row in old if row[0] not in stale]
    done = {name for name, *_ in kept}
    with path.open("w", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerows(kept)
        for name, rows in run_all(suite, [name for name in names if name not in done], options.workers):
            table.writerows([name, *row] for row in rows)
            for row in (row for row in rows if row.verdict in FAULTS):
                print(f"{suite} {name} {row.variant}: {row.verdict}: {row.message}", flush=True)
    return [row for row in read_rows(path) if row[0] in names]


def main():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression for the names of the ops")
    parser.add_argument("--resume", action="store_true", help="run only the ops that have no rows yet, or a fault")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--out-dir", type=Path, default=Path("build/conformance"))
    options = parser.parse_args()
    options.out_dir.mkdir(parents=True, exist_ok=True)
    results = {suite: run_suite(suite, options) for suite in options.suites}
    print(
        f"\n| Suite | Ops | Accepted | {' | '.join(map(str.title, VERDICTS))} |\n|---|{'---:|' * (2 + len(VERDICTS))}"
    )
    for suite, rows in results.items():
        ops, accepted = ({row[0] for row in rows if row[2] in wanted} for wanted in (VERDICTS, ["right"]))
        counts = Counter(row[2] for row in rows)
        print(
            "|",
            " | ".join([suite, *(f"{n:,}" for n in (len(ops), len(accepted), *map(counts.__getitem__, VERDICTS)))]),
            "|",
        )
    return any(row[2] in FAULTS for rows in results.values() for row in rows)


if __name__ == "__main__":
    sys.exit(main())
