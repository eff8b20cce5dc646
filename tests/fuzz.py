"""Differential testing on generated programs of several kinds, on all cores."""

import argparse
import gc
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

import byte_layers
import chain_checks
import images
import layered
import nests
import numpy as np
import orders
import paging
import programs
import tensor_programs
import transposed
import weighted
from stock import STOCK
from support import INPUTS, llvm_for, outcomes, threads_for_any_work, transform

from bufplan.runtime import jit
from bufplan.runtime.jit.compiler import warm_up

ALONE = [
    "buffer-reuse",
    "plan-memory,verify-plan",
    "split-buffers",
    "rematerialize",
    "remove-dead-writes",
    "assign-layouts",
    "eliminate-copies",
    "in-place",
    "reorder",
    "lift-results",
    "remove-unreachable,inline-calls",
    "spill-allocas{arrays},size-reallocs,recompute-elements,shrink-buffers",
    "version-functions,resolve-views,raise-loops,raise-buffers,bufplan-optimize{raise-loops=false}",
    "place-frees",
    "check-shapes,legalize-layouts,spill-allocas,legalize-stack",
    "plan-memory{workers=3},verify-plan",
    "bufplan-reuse",
    "emit-loops{index-width=32}",
    "plan-memory{guard=8},lower-plan{sanitize guard=8}",
    "bufplan-optimize{arena=heap},bufplan-optimize",
]
ON_TENSORS = [
    "bufferize",
    "simplify",
    "fuse-elementwise",
    "narrow-factors{core=vnni},fuse-sums,transpose-factors,lay-out-weights,pack-weights,widen-once",
    "fuse-elementwise,sink-updates",
    "reorder",
    "rematerialize",
    "split-peak{slack=3}",
    "fuse-elementwise,split-peak{slack=3},bufplan-optimize{split=false}",
    "bufferize,buffer-reuse",
    "bufferize,bufplan-optimize",
    "bufplan-reuse",
    "bufplan-plan,lower-plan{sanitize}",
    "bufplan-optimize{arena=heap},bufplan-optimize",
]
MANY_PATHS = [(flag, n, 7**k % 2**62) for flag in (False, True) for n in (0, 1, 4, 5) for k in range(20, 52)]
BATCH = 200
ALIGNMENT_SLACK = 32  # Bytes. Slots are aligned to 8 there, and some buffers have odd sizes.


def check(text, pipelines):
    """Asserts the same results and no new leak."""
    expected, before = outcomes(text, STOCK)
    frees_all = text.count("memref.alloc(") <= text.count("memref.dealloc")
    for pipeline in pipelines:
        results, after = outcomes(text, pipeline)
        assert results == expected, pipeline
        if frees_all and not any(use.leaked_bytes for use in before):
            assert not any(use.leaked_bytes for use in after), pipeline


def check_memref_seed(seed):
    """A third each has no frees, its own, and upstream's."""
    text = programs.generate(seed, frees=seed % 3 == 1)
    if seed % 3 == 2 and "cf." not in text.replace("scf.", ""):  # On `cf` graphs upstream refuses, or aborts.
        text = transform(text, "buffer-deallocation-pipeline")
    check(text, [ALONE[seed % len(ALONE)], "bufplan-optimize"])


def peaks_of_seed(seed):
    """The highest peak as written and as optimized. Every other program frees each buffer as early as can be."""
    text = programs.with_seed_argument(programs.generate(seed, frees=True))
    text = transform(text, "place-frees") if seed % 2 else text
    expected, before = outcomes(text, STOCK, MANY_PATHS)
    results, after = outcomes(text, "bufplan-optimize{alignment=8}", MANY_PATHS)
    assert results == expected
    return max(use.peak_bytes for use in before), max(use.peak_bytes for use in after)


def check_peak_seed(seed):
    """It also fails where the worst path is one that no input can take, so each failure needs a look."""
    before, after = peaks_of_seed(seed)
    assert after <= before + ALIGNMENT_SLACK, f"the peak grows from {before} to {after}"


def check_tensors(program, pipelines, threads=1):
    """Asserts NumPy's results, unchanged arguments and no leak."""
    for pipeline in pipelines:
        with llvm_for(program.text):
            main = jit(program.text, pipeline=pipeline, threads=threads)
        for flag, n in INPUTS:
            arguments, untouched = program.arguments(flag, n), program.arguments(flag, n)
            results = main(*arguments)
            got = [*(results if isinstance(results, tuple) else [results]), *arguments]
            for a, b in zip(got, [*program.results(*untouched), *untouched], strict=True):
                assert np.array_equal(a, b), f"{pipeline} on ({flag}, {n})"
            assert not main.last_call.leaked_bytes, f"{pipeline} leaks on ({flag}, {n})"


def check_tensor_seed(seed):
    check_tensors(tensor_programs.generate(seed), [ON_TENSORS[seed % len(ON_TENSORS)], "bufplan-optimize"])


def check_cuts_seed(seed):
    program = tensor_programs.generate(seed, tensor_programs.CUTS)
    check_tensors(program, [ON_TENSORS[seed % len(ON_TENSORS)], "bufplan-optimize"])


def check_weights_seed(seed):
    """Returns whether any weights were packed."""
    text, x, expected = weighted.generate(seed)
    packing = f"pack-weights{{vector-bits={(128, 256, 512)[seed % 3]}}}"
    for pipeline in (packing, "bufplan-optimize"):
        assert np.array_equal(jit(text, pipeline=pipeline)(x), expected), pipeline
    assert np.array_equal(jit(text, page_weights=True)(x), expected)
    return transform(text, packing) != transform(text, "")


def check_threads_seed(seed):
    with threads_for_any_work():
        check_tensors(tensor_programs.generate(seed), ["bufplan-optimize"], threads=2 + seed % 5)


def check_order_seed(seed):
    text = programs.generate(seed, frees=True)
    plan = transform(text, f"{('plan-memory', 'bufplan-plan')[seed % 2]}{{ordering=dependency}},verify-plan")
    expected, _ = outcomes(text, STOCK)
    for order in range(2):
        assert outcomes(orders.shuffled(plan, order), f"lower-plan,{STOCK}")[0] == expected


def check_donation_seed(seed):
    """Returns how many results lay in their arguments. One that is not donated stays as it was."""
    program, shared = tensor_programs.generate(seed, donates=True), 0
    pipeline = ("bufplan-optimize", "bufferize", "bufplan-optimize{split=false}", "split-peak{slack=3}")[seed % 4]
    with llvm_for(program.text):
        main = jit(program.text, pipeline=pipeline, donate=True)
    for flag, n in INPUTS:
        arguments, untouched = program.arguments(flag, n), program.arguments(flag, n)
        results, kept = main(*arguments), [i for i in range(len(arguments)) if i not in main._signature.donations]
        got, expected = (
            [*results, *(arguments[i] for i in kept)],
            [*program.results(*untouched), *(untouched[i] for i in kept)],
        )
        assert all(np.array_equal(a, b) for a, b in zip(got, expected, strict=True)), f"{pipeline} on ({flag}, {n})"
        assert not main.last_call.leaked_bytes, f"{pipeline} leaks on ({flag}, {n})"
        shared += sum(np.shares_memory(result, argument) for result in results for argument in arguments)
    return shared


CHECKS = {
    "tensor": check_tensor_seed,
    "cuts": check_cuts_seed,
    "donation": check_donation_seed,
    "memref": check_memref_seed,
    "band": chain_checks.check_any_schedule,
    "peak": check_peak_seed,
    "weights": check_weights_seed,
    "paging": paging.check_paging,
    "threads": check_threads_seed,
    "order": check_order_seed,
    "io": chain_checks.check_chain,
    "stream": chain_checks.check_stream,
    "transposed": transposed.check_transposed,
    "bytes": byte_layers.check_bytes,
    "images": images.check_images,
    "layers": layered.check_layers,
    "nests": nests.check_nests,
}


def failure(kind, seed):
    try:
        CHECKS[kind](seed)
    except Exception as error:
        return f"{kind} seed {seed}: {traceback.format_exception_only(error)[-1][:300].strip()}"
    return None


def failures(kind, seeds, workers=None):
    """A miscompiled program may kill its process. Then each seed that had not finished runs again, alone."""
    with ProcessPoolExecutor(workers) as pool:
        runs = {seed: pool.submit(failure, kind, seed) for seed in seeds}
    for seed, run in runs.items():
        if not run.exception():
            yield from filter(None, [run.result()])
        elif len(seeds) > 1:
            yield from failures(kind, [seed], 1)
        else:
            yield f"{kind} seed {seed}: the process died"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensor", type=int, default=3000, metavar="COUNT")
    parser.add_argument("--cuts", type=int, default=1000, metavar="COUNT")
    parser.add_argument("--donation", type=int, default=1000, metavar="COUNT")
    parser.add_argument("--memref", type=int, default=2000, metavar="COUNT")
    parser.add_argument("--band", type=int, default=1000, metavar="COUNT")
    parser.add_argument("--io", type=int, default=500, metavar="COUNT")
    parser.add_argument("--stream", type=int, default=500, metavar="COUNT")
    parser.add_argument("--transposed", type=int, default=500, metavar="COUNT")
    parser.add_argument("--images", type=int, default=500, metavar="COUNT")
    parser.add_argument("--bytes", type=int, default=500, metavar="COUNT")
    parser.add_argument("--layers", type=int, default=500, metavar="COUNT")
    parser.add_argument("--nests", type=int, default=2000, metavar="COUNT")
    parser.add_argument("--weights", type=int, default=500, metavar="COUNT")
    parser.add_argument("--paging", type=int, default=1000, metavar="COUNT")
    parser.add_argument("--threads", type=int, default=500, metavar="COUNT")
    parser.add_argument("--order", type=int, default=500, metavar="COUNT")
    parser.add_argument("--peak", type=int, default=0, metavar="COUNT")
    parser.add_argument("--only", choices=CHECKS, nargs="+", default=CHECKS)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    os.environ["BUFPLAN_CACHE_SIZE"] = "0"
    warm_up()  # Once, and not in each batch.
    gc.freeze()
    gc.set_threshold(100_000)
    total = 0
    for kind in options.only:
        seeds, failed = range(options.first_seed, options.first_seed + getattr(options, kind)), 0
        for start in range(0, len(seeds), BATCH):
            for line in failures(kind, seeds[start : start + BATCH], options.workers):
                print(line, flush=True)
                failed += 1
        print(f"{len(seeds)} {kind} programs, {failed} failed", flush=True)
        total += failed
    return bool(total)


if __name__ == "__main__":
    sys.exit(main())
