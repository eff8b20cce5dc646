"""The small programs that trip buffer reuse. Each one's header has its results and the memory that it needs."""

import re

import pytest
from stock import STOCK
from support import INPUTS, ROOT, listed, outcomes, transform

from bufplan.runtime import jit

CASES = sorted((ROOT / "tests" / "cases").glob("*.mlir"))
ONE_ALLOCATION = {"loop_local", "loop_carried_alloc", "exclusive_branches", "dynamic_sizes"}
NO_LIMIT = {"recursion"}
each_case = pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)


@each_case
def test_results_stay_and_nothing_new_leaks(path):
    text = path.read_text()
    _, before = outcomes(text, STOCK)
    once = transform(text, "bufplan-optimize")
    assert "bufplan." not in once
    for program in (transform(text, "buffer-reuse"), once, transform(once, "bufplan-optimize")):
        results, after = outcomes(program, "")
        assert results == listed(text)
        assert all(new.leaked_bytes <= old.leaked_bytes for new, old in zip(after, before))


@each_case
def test_memory(path):
    text = path.read_text()
    variants = (
        [text]
        if "memref.dealloc" in text or path.stem == "stored_in_memory"
        else [text, transform(text, "buffer-deallocation-pipeline")]
    )
    for program in variants:
        main = jit(program)
        for arguments, expected in zip(INPUTS, listed(text), strict=True):
            assert main(*arguments) == expected
            if path.stem not in NO_LIMIT:
                assert main.last_call.peak_bytes <= int(re.search(r"max-bytes: (\d+)", text)[1]) + 256
            if path.stem in ONE_ALLOCATION:
                assert main.last_call.allocations == 1
