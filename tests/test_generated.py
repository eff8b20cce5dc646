"""Generated programs keep their results. `make fuzz` is the long run."""

import re

import chains
import fuzz
import programs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import STOCK, assert_close, outcomes, transform, without_llvm_optimization

from bufplan.pipelines import BufplanError
from bufplan.pipelines.named import ON_MEMREFS, ON_TENSORS
from bufplan.runtime import jit


@pytest.mark.parametrize("pipeline", [*fuzz.ALONE, "bufplan-optimize"])
@settings(max_examples=4)
@given(text=programs.programs())
def test_each_pass_alone(pipeline, text):
    fuzz.check(text, [pipeline])


@settings(max_examples=8)
@given(programs.programs(features=("branches", "loops", "views", "calls", "dynamic"), frees=False))
def test_after_stock_deallocation(text):
    fuzz.check(transform(text, "buffer-deallocation-pipeline"), ["buffer-reuse", "bufplan-optimize"])


@pytest.mark.parametrize("slack", [0.15, 1])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_chains_of_linalg_ops(slack, seed):
    text, inputs = chains.generate(seed)
    with without_llvm_optimization():
        pipeline = ",".join([*ON_TENSORS, f"split-peak{{slack={slack}}}", *ON_MEMREFS, "plan-memory,verify-plan"])
        assert_close(jit(text, pipeline=pipeline)(*inputs), jit(text, pipeline=STOCK)(*inputs))


def mutants(plan):
    """The plan with one slot moved to where another one is."""
    offsets = list(re.finditer(r'"bufplan.slot".*\boffset = (\d+)', plan))
    for number, match in enumerate(offsets):
        for other in {offsets[(number + step) % len(offsets)][1] for step in (-1, 1)} - {match[1]}:
            yield plan[: match.start(1)] + other + plan[match.end(1) :]


@pytest.mark.parametrize("seed", range(6))
def test_the_checker_rejects_each_mutant_that_changes_a_result(seed):
    text = programs.generate(seed, ("branches", "loops", "graphs", "views", "pointers", "calls"))
    expected, _ = outcomes(text, STOCK)
    rejected = 0
    for mutant in list(mutants(transform(text, "plan-memory")))[:24]:
        try:
            transform(mutant, "verify-plan")
        except BufplanError:
            rejected += 1
        else:
            assert outcomes(mutant, "")[0] == expected
    assert rejected
