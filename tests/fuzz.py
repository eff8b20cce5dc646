"""Differential testing on generated programs: `python tests/fuzz.py COUNT [FIRST_SEED]`."""

import sys

import programs
from support import STOCK, outcomes, transform

from bufplan.pipelines import BufplanError

ALONE = [
    "buffer-reuse",
    "plan-memory,verify-plan{remarks=false}",
    "split-buffers",
    "rematerialize",
    "remove-dead-writes",
    "assign-layouts",
    "eliminate-copies",
    "in-place",
    "reorder",
    "lift-results",
    "emit-loops{index-width=32}",
    "plan-memory{guard=8},lower-plan{sanitize guard=8}",
    "bufplan-optimize{arena=heap},bufplan-optimize",
]


def check(text, pipelines):
    """Asserts the same results and no new leak. Returns the most allocations that the last pipeline needs."""
    expected, before = outcomes(text, STOCK)
    frees_all = text.count("memref.alloc(") <= text.count("memref.dealloc")
    for pipeline in pipelines:
        results, after = outcomes(text, pipeline)
        assert results == expected, pipeline
        if frees_all and not any(use.leaked_bytes for use in before):
            assert not any(use.leaked_bytes for use in after), pipeline
    return max(use.allocations for use in after)


def check_seed(seed):
    """A third each has no frees, its own, and upstream's. Returns whether one without frees took one allocation."""
    text = programs.generate(seed, frees=seed % 3 == 1)
    if seed % 3 == 2 and "cf." not in text.replace("scf.", ""):  # On `cf` graphs upstream refuses, or aborts.
        text = transform(text, "buffer-deallocation-pipeline")
    allocations = check(text, [ALONE[seed % len(ALONE)], "bufplan-optimize"])
    return allocations <= 1 if seed % 3 == 0 else None


def main(count=5000, first=0):
    single, failed = [], []
    for seed in range(first, first + count):
        try:
            single += [check_seed(seed)]
        except (AssertionError, BufplanError) as error:
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", flush=True)
            failed.append(seed)
    unfreed = len(single) - single.count(None)
    print(
        f"{count} programs, {len(failed)} failed; {single.count(True)} of {unfreed} without deallocs ran on one allocation"
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
