"""Optimize a program, compile it for this CPU, and run it."""

import copy
import re
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..analysis.explain.frames import Leaf
from ..base.errors import BufplanError
from ..base.units import describe_allocations
from ..runtime.host.function import JitFunction, MemoryUse
from ..runtime.host.libraries import load_library
from ..runtime.host.printing import flush_output
from ._common import Parser, command, read_input, write_outputs
from ._costs import Needs, cost_notes
from ._options import add_planning_options, load_extensions
from ._running import Runnable
from ._values import as_argument, describe, difference, encode_results, random_argument, read_values


def _parser() -> Parser:
    parser = Parser("bufplan-run", __doc__)
    parser.add_argument(
        "source", nargs="?", default="-", help="MLIR text or bytecode, or a model; standard input by default"
    )
    parser.option("-e --entry", None, "the function to run; by default main, or the only public one")
    forms = "a literal such as 3, true or [1,2], or an .npy file; an .npz file gives several"
    parser.repeated("--input", "VALUE", f"the next argument: {forms}")
    parser.switch("--random-inputs", "seeded random values for the remaining arguments")
    parser.option("--output", "FILE", "save the results as .npz, or the only one as .npy")
    parser.repeated("--expect", "VALUE", "fail unless the results are these; written like --input")
    share = "for floats, as a share of the largest expected magnitude"
    parser.option("--tolerance", None, share, type=float, default=1e-4)
    parser.option("--repeat", "N", "run N times and print the time", type=int, default=1)
    parser.option("--pipeline", "TEXT", "passes in place of bufplan-optimize; '' runs unplanned")
    parser.switch("--sanitize", "poison and guard slots, report leaks, and compare with the unplanned run")
    parser.switch("--strict-fp", "no reassociation, FMA or approximations")
    parser.option("--threads", "N", "run on N threads", type=int, default=1)
    parser.repeated("--shared-libs -shared-libs", "FILES", "libraries with the external functions, parted by commas")
    kinds = ["void", "f32", "i32", "i64"]
    parser.option("--entry-point-result -entry-point-result", None, "as mlir-runner: print that alone", choices=kinds)
    parser.option("-O", None, "accepted for compatibility: the code is always optimized", choices=list("0123"))
    add_planning_options(parser)
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)")
    return parser


def _call(function: JitFunction, arguments: list[ArrayLike]) -> list[ArrayLike]:
    """The results. The function gets copies of the arrays, if it writes any."""
    results = function(*(copy.deepcopy(arguments) if function._writes_arguments else arguments))
    return list(results) if isinstance(results, tuple) else [] if results is None else [results]


def _compare(results: Sequence[ArrayLike], expected: Sequence[ArrayLike], tolerance: float, what: str) -> None:
    if len(results) != len(expected):
        raise BufplanError(f"there are {len(results)} results, and {len(expected)} values to compare with")
    for position, pair in enumerate(zip(results, expected)):
        if problem := difference(*pair, tolerance):
            raise BufplanError(f"result {position} differs from {what}: {problem}")


def _print_as_mlir_runner(function: JitFunction, results: Sequence[ArrayLike], kind: str) -> None:
    types = [result.type for result in function._signature.results]
    if types != [kind][: kind != "void"]:
        raise BufplanError(f"the entry returns {', '.join(types) or 'nothing'}, not {kind}", function._signature.place)
    for result in results:
        print(format(result, "e") if kind == "f32" else result)


def _leaves_of(arguments: Sequence[ArrayLike]) -> dict[Leaf, int]:
    leaves: dict[Leaf, int] = {}
    for position, array in enumerate(map(np.asarray, arguments)):
        leaves |= {(position, axis): size for axis, size in enumerate(array.shape)}
        if not array.ndim and array.dtype.kind in "biu":
            leaves[position, None] = int(array)
    return leaves


def _print_memory(program: Runnable, function: JitFunction, arguments: list[ArrayLike]) -> list[str]:
    """Prints the peaks, and gives the rest. The arena and the heap are as measured."""
    (before, planned), use = program.costs(_leaves_of(arguments)), function.last_call or MemoryUse(0, 0, 0)
    arena = function.arena_bytes_for(*arguments)
    heap = use.peak_bytes - arena
    cost = replace(
        planned, arena=arena, heap=heap, heap_padding=planned.heap_padding * (heap == planned.heap), doubt=None
    )
    peaks = describe_allocations(before.allocations, before.peak), describe_allocations(use.allocations, cost.peak)
    print("before: {}; after: {}".format(*peaks))
    doubts = [f"before is an estimate: {before.doubt}"] * bool(before.doubt)
    return [*map(str, Needs.of(cost).memories), *cost_notes(cost), *doubts]


@command
def main(argv: list[str]) -> None:
    parser = _parser()
    options = parser.parse(argv)
    if options.repeat < 1:
        parser.error("--repeat takes 1 or more")
    load_extensions(options)
    for path in (path for paths in options.shared_libs for path in paths.split(",") if path):
        load_library(path)
    file = read_input(options.source)
    values, expected = read_values(options.input), read_values(options.expect)
    program = Runnable(file, options)
    function = program.function()
    parameters = function._signature.arguments
    arguments = [*map(as_argument, parameters, values, range(len(values))), *values[len(parameters) :]]
    if options.random_inputs:
        arguments += [random_argument(parameters[i], i) for i in range(len(values), len(parameters))]
    times = []
    for _ in range(options.repeat):
        function.reset()
        start = time.perf_counter()
        results = _call(function, arguments)
        times.append(1000 * (time.perf_counter() - start))

    flush_output()
    leaked, costs = (function.last_call or (0, 0, 0))[2], []
    if options.entry_point_result:
        _print_as_mlir_runner(function, results, options.entry_point_result)
    else:
        for position, result in enumerate(results):
            print(f"result {position}: {describe(result)}")
        costs = _print_memory(program, function, arguments)
    if options.repeat > 1:
        print(f"time: best {min(times):.3f} ms, median {sorted(times)[len(times) // 2]:.3f} ms of {len(times)} calls")
    for line in costs:
        print(line)
    if options.output:
        write_outputs({options.output: encode_results(results, options.output)})
    if options.expect:
        _compare(results, expected, options.tolerance, "--expect")
        print("results are as expected")
    if options.sanitize:
        plain = program.function(is_planned=False)
        _compare(results, _call(plain, arguments), options.tolerance, "the unplanned run")
        if leaked > (plain.last_call or (0, 0, 0))[2]:
            raise BufplanError(f"the run leaks {leaked} bytes, which is more than the unplanned one")
        leaks = f"{leaked} bytes leak, as in the input" if leaked else "no leaks"
        print(f"sanitize: same results as the unplanned run; {leaks}")
