"""Generated programs keep their results. `make fuzz` is the long run."""

import contextlib
import multiprocessing
from unittest import mock

import chains
import fuzz
import nests
import numpy as np
import programs
import pytest
import tensor_programs
from hypothesis import given, settings
from hypothesis import strategies as st
from stock import STOCK
from support import assert_close, transform, without_llvm_optimization

from bufplan.analysis.tensors import fusion
from bufplan.dialect.structured import Structured
from bufplan.passes._base import run_upstream
from bufplan.passes.rewrite import cloning
from bufplan.passes.rewrite.bufferize import one_shot
from bufplan.passes.rewrite.shapes import folds
from bufplan.pipelines.named import ON_TENSORS, on_memrefs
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
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_chains_of_linalg_ops(slack, seed):
    text, (inputs, *_) = chains.generate(seed)
    with without_llvm_optimization():
        pipeline = [*ON_TENSORS, f"split-peak{{slack={slack}}}", *on_memrefs(), "plan-memory,verify-plan"]
        assert_close(jit(text, pipeline=pipeline)(*inputs), jit(text, pipeline=STOCK)(*inputs))


def test_products_with_constant_weights():
    assert sum(map(fuzz.check_weights_seed, range(12))) >= 4


def test_repeated_layers():
    assert sum(map(fuzz.CHECKS["layers"], range(10))) >= 4


def test_paged_weights():
    assert sum(map(fuzz.CHECKS["paging"], range(12))) >= 8


@pytest.mark.parametrize("seed", range(2 * len(fuzz.ON_TENSORS)))
def test_tensor_programs(seed):
    fuzz.check_tensor_seed(seed)


@pytest.mark.parametrize("seed", [0, 1, 21, 26])
def test_slices_of_dynamic_tensors_at_each_boundary(seed):
    fuzz.check_cuts_seed(seed)


@pytest.mark.parametrize("first", range(0, 16, 4))
def test_programs_that_donate(first):
    assert sum(map(fuzz.check_donation_seed, range(first, first + 4)))


@pytest.mark.parametrize("seed", range(4))
def test_the_oracle_agrees_with_stock_mlir(seed):
    """On the part of the language about which upstream's passes are right."""
    program = tensor_programs.generate(seed, ("branches",))
    stock = "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries}"
    main = jit(program.text, pipeline=f"{stock},convert-linalg-to-loops")
    arguments = program.arguments(True, 5)
    results = main(*program.arguments(True, 5))
    for got, expected in zip(
        results if isinstance(results, tuple) else [results], program.results(*arguments), strict=True
    ):
        np.testing.assert_array_equal(got, expected)


def canonicalize(program):
    run_upstream(program, "canonicalize")


def spans_any_output(self, operand, spans=Structured.spans):
    return operand >= self.inputs or spans(self, operand)


OLD_FAULTS = {
    "all of canonicalize": (folds, "fold_upstream", canonicalize, ("dynamic", "loops"), 13),
    "a partial write loses its init": (one_shot, "_protect_partial_writes", lambda *_: None, ("partial",), 1),
    "each op writes all its output": (Structured, "spans", spans_any_output, ("partial",), 1),
    "a fill is cloned anywhere": (cloning, "_open_place", lambda user, producer: user, ("forall",), 2),
    "tensors ignore their buffers": (fusion, "is_tensor_barrier", lambda *_: False, ("buffers",), 16),
    "a loop writes into what it yields": (one_shot, "pass_a_copy", lambda *_: None, ("loops",), 72),
}
"""Each ends with the seed to try first, which only saves time."""


@pytest.mark.parametrize(("owner", "name", "fault", "features", "likely"), OLD_FAULTS.values(), ids=OLD_FAULTS)
def test_the_generator_finds_a_fault_that_is_put_back(owner, name, fault, features, likely):
    def check(seed, faulty):
        with mock.patch.object(owner, name, fault) if faulty else contextlib.nullcontext():
            fuzz.check_tensors(tensor_programs.generate(seed, features), ["bufferize", "bufplan-optimize"])

    def fails(seed, faulty):
        """In a process of its own, which the fault may kill."""
        process = multiprocessing.get_context("fork").Process(target=check, args=(seed, faulty))
        process.start()
        process.join()
        return process.exitcode != 0

    found = next((seed for seed in (likely, *range(100)) if fails(seed, faulty=True)), None)
    assert found is not None and not fails(found, faulty=False)


@pytest.mark.parametrize("seed", [*range(24), 9980])
def test_loop_nests_on_memrefs(seed):
    nests.check_nests(seed)


def test_many_of_those_nests_are_raised():
    total, raised = np.sum([nests.count_raised(seed) for seed in range(100)], 0)
    assert raised > total / 2
