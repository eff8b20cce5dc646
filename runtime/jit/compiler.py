"""Compiles MLIR for the host CPU, to functions that take NumPy arrays."""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import Any

import llvmlite.binding as llvm

from ...analysis.aliases.points_to import summary_of
from ...analysis.flow.leftover_tensors import refuse_leftover_tensors
from ...analysis.flow.program import Program
from ...base.accesses import FREE
from ...base.calls import Flattener
from ...base.errors import BufplanError
from ...base.interrupts import passing_interrupts
from ...base.layout import descriptor_fields
from ...dialect.bindings import children, signature_of
from ...dialect.handles import Operation
from ...dialect.plan import donations
from ...importers.formats import flattener_of, load
from ...passes.plan.lower_plan import LowerPlan
from ...passes.rewrite.bufferize.donation import allocate_results_first
from ...pipelines.arguments import Arguments, Key, Shapes
from ...pipelines.manager import Defaults, Steps, run_pipeline
from ..entries import default_entry, find_entry, prepare_entries, read_signature
from ..host import heap, marshal
from ..host.function import JitFunction, NativeCode, NativeEntry
from ..host.printing import printers
from ..llvm.boundary import Boundary
from ..llvm.codegen import Lowered, emit_object, lower, optimize
from ..llvm.target import Target
from ..llvm.threads import Threads, openmp_symbols
from .libraries import address_of


@passing_interrupts()
def jit(
    source: object,
    entry: str | Sequence[str] = "main",
    pipeline: Steps = "bufplan-optimize",
    *,
    strict_fp: bool = False,
    progress: Callable[[str], object] = lambda stage: None,
    shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    donate: bool | Collection[Key] = False,
    threads: int = 1,
) -> Any:
    """Compiles the function `entry` of `source`: MLIR text, the Path of a model, or an object, which is left
    unchanged: an `ir.Module`, PyTorch's `ExportedProgram`, or JAX's `Lowered`.

    Several entries give a dict of functions, which share their constants and one arena. `pipeline` runs first; whatever
    tensors it leaves are bufferized. `progress` is told of each stage. Each call runs on `threads` threads.
    """
    if not isinstance(donate, bool | Collection) or isinstance(donate, str):
        raise BufplanError(f"donate takes True, False or a list of positions or names, not {donate!r}")
    arguments = Arguments(shapes or {}, max_shapes or {}, donate)
    module = load(source, progress=progress, shapes=arguments.shapes)
    entry = default_entry(module.operation) if entry == "main" else entry
    entries = [entry] if isinstance(entry, str) else list(entry)
    root, team = module.operation, Threads(threads)
    progress("optimizing")
    prepare_entries(root, entries, arguments)
    plan_entries(root, pipeline, {}, threads)
    functions = compile_planned(root, entries, strict_fp, progress, {}, team, flattener_of(source))
    return functions[entry] if isinstance(entry, str) else functions


def _add_boundary(root: Operation, name: str, counts: tuple[list[int], list[int]]) -> str:
    """A function that reads the arguments of `name` from one array of words, and writes its results to another."""
    function, symbol = find_entry(root, name), f"__bufplan_call_{name}"
    boundary, (inputs, outputs) = Boundary(function, symbol, 2, 64), signature_of(function)
    sides = zip(boundary.arguments, counts)
    read, written = ([boundary.at(base, i, boundary.word) for i in accumulate([0, *n])] for base, n in sides)
    for at, result in zip(written, boundary.call(name, [*map(boundary.read, read, inputs)], outputs)):
        boundary.write(result, at)
    return symbol


def _link(
    module: llvm.ModuleRef, target: Target, entries: list[str], lowered: Lowered, place: str
) -> llvm.ResourceTracker:
    """Loads the code into this process. Indexing the result gives the address of an entry."""
    with contextlib.suppress(OSError):  # It has the arithmetic that hardware lacks, as on `f128`.
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    symbols = {name: data.ctypes.data for name, data in lowered.data.items()}
    symbols |= openmp_symbols() if lowered.is_threaded else {}
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and not value.name.startswith("llvm.") and value.name not in symbols:
            symbols[value.name] = address_of(value.name, lowered.externals.get(value.name, place))
    builder = llvm.JITLibraryBuilder().add_object_img(emit_object(module, target)).add_current_process()
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    for name in entries:
        builder.export_symbol(name)
    try:
        # JITLink keeps code and constants together. The older linker may put them out of reach, and then aborts.
        return builder.link(llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True), "program")
    except RuntimeError:
        raise BufplanError("the code needs a helper of the compiler's runtime that this process lacks", place) from None


def _prepare(root: Operation, entry: str) -> NativeEntry:
    signature, function = read_signature(find_entry(root, entry)), Program(root)[entry]
    modes = summary_of(function).modes
    allocate_results_first(function)
    if any(mode & FREE for mode in modes):
        raise BufplanError(f"@{entry} frees an argument, which NumPy owns", signature.place)
    inputs = [*map(marshal.word_count, signature.arguments), *[len(descriptor_fields(1))] * len(signature.arenas)]
    symbols = {entry: _add_boundary(root, entry, (inputs, [*map(marshal.word_count, signature.results)]))}
    queries = [arena.size for arena in signature.arenas if isinstance(arena.size, str)]
    return NativeEntry(
        signature, modes, symbols | {query: _add_boundary(root, query, (inputs, [1])) for query in queries}
    )


def plan_entries(root: Operation, pipeline: Steps, given: Defaults, threads: int) -> None:
    """After `prepare_entries`: all but `lower-plan`, unless the pipeline holds that."""
    defaults = Defaults(arena="arg", vector_bits=Target.host().vector_bits, share_arena=True, workers=threads)
    defaults.update(given)
    done = {name for name, _ in run_pipeline(root, pipeline, defaults)}
    if "bufferize" not in done:
        run_pipeline(root, "bufferize", defaults)
    if "back-up-donations" not in done and any(donations(op) for op in children(root) if op.name == "func.func"):
        run_pipeline(root, "back-up-donations,place-frees")


def compile_planned(
    root: Operation,
    entries: Sequence[str],
    strict_fp: bool,
    progress: Callable[[str], object],
    defaults: Defaults,
    team: Threads,
    flatten: Flattener | None = None,
) -> dict[str, JitFunction]:
    target = Target.host()
    run_pipeline(root, LowerPlan(arena="arg"), defaults)
    with root.context, root.location:
        refuse_leftover_tensors(root)
        prepared = [_prepare(root, entry) for entry in entries]
    symbols = [symbol for entry in prepared for symbol in entry.symbols.values()]
    progress("emitting kernels")
    lowered = lower(root, symbols, target, strict_fp, team, in_process=True)
    progress("generating machine code")
    symbols += [heap.CLOSE] * lowered.has_ledger
    library = _link(optimize(lowered.text, target, symbols), target, symbols, lowered, prepared[0].signature.place)
    addresses, prints = {name: library[name] for name in symbols}, not printers().keys().isdisjoint(lowered.externals)
    code = NativeCode(addresses, lowered.reasons, prints, library, lowered.data, threading.local())
    return {entry.signature.name: JitFunction(entry, code, flatten) for entry in prepared}
