"""Optimize a program, compile it for this CPU, and run it."""

import copy
import re
import time
from collections.abc import Sequence

from numpy.typing import ArrayLike

from ..dialect.errors import BufplanError
from ..dialect.units import describe_allocations
from ..importers.formats import read_module
from ..pipelines.source import new_context
from ..pipelines.trials import unoptimized_temporaries
from ..runtime._jit import JitFunction, compile_entries
from ._common import Parser, command, progress, read_input, write_outputs
from ._options import add_planning_options, arguments_of, load_extensions, planning_options
from ._values import as_argument, describe, difference, encode_results, random_argument, read_values

_GUARD = 64  # Bytes: a whole vector that is stored past the end stays inside.


def _parser() -> Parser:
    parser = Parser("bufplan-run", __doc__)
    parser.add_argument(
        "source", nargs="?", default="-", help="MLIR text or bytecode, or a .tflite model; standard input by default"
    )
    parser.option("-e --entry", None, "the function to run", default="main")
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


@command
def main(argv: list[str]) -> None:
    parser = _parser()
    options = parser.parse(argv)
    if options.repeat < 1:
        parser.error("--repeat takes 1 or more")
    load_extensions(options)
    data, name = read_input(options.source)
    values, expected = read_values(options.input), read_values(options.expect)
    defaults = dict.fromkeys(("bufplan-optimize", "bufplan-plan"), planning_options(options))
    if options.sanitize:
        defaults |= {"plan-memory": f"guard={_GUARD}", "lower-plan": f"sanitize guard={_GUARD}"}

    def build(pipeline: str) -> JitFunction:
        module = read_module(data, name, new_context(options.allow_unregistered_dialect))
        with progress() as show:
            settings = options.strict_fp, show, defaults, arguments_of(options), options.threads
            return compile_entries(module, [options.entry], pipeline, *settings)[options.entry]

    function = build("bufplan-optimize" if options.pipeline is None else options.pipeline)
    parameters = function._signature.arguments
    arguments = [*map(as_argument, parameters, values, range(len(values))), *values[len(parameters) :]]
    if options.random_inputs:
        arguments += [random_argument(parameters[i], i) for i in range(len(values), len(parameters))]
    times = []
    for _ in range(options.repeat):
        start = time.perf_counter()
        results = _call(function, arguments)
        times.append(1000 * (time.perf_counter() - start))

    for position, result in enumerate(results):
        print(f"result {position}: {describe(result)}")
    source = read_module(data, name, new_context(options.allow_unregistered_dialect))
    count, peak, leaked = function.last_call or (0, 0, 0)
    before = unoptimized_temporaries(source.operation)
    print(f"before: {before}; after: {describe_allocations(count, peak)}")
    if options.repeat > 1:
        print(f"time: best {min(times):.3f} ms, median {sorted(times)[len(times) // 2]:.3f} ms of {len(times)} calls")
    if options.output:
        write_outputs({options.output: encode_results(results, options.output)})
    if options.expect:
        _compare(results, expected, options.tolerance, "--expect")
        print("results are as expected")
    if options.sanitize:
        plain = build("")
        _compare(results, _call(plain, arguments), options.tolerance, "the unplanned run")
        if leaked > (plain.last_call or (0, 0, 0))[2]:
            raise BufplanError(f"the run leaks {leaked} bytes, which is more than the unplanned one")
        leaks = f"{leaked} bytes leak, as in the input" if leaked else "no leaks"
        print(f"sanitize: same results as the unplanned run; {leaks}")
