"""The part of the JIT that needs MLIR: a program to LLVM IR, with an interface that Python can call."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate

from ...analysis.aliases.points_to import summary_of
from ...analysis.flow.leftover_tensors import refuse_leftover_tensors
from ...analysis.flow.program import Program
from ...base.accesses import FREE
from ...base.errors import BufplanError
from ...base.layout import descriptor_fields
from ...base.progress import Progress
from ...base.sources import InputFile
from ...dialect.bindings import children, signature_of, symbol_name
from ...dialect.handles import Operation
from ...dialect.plan import donations
from ...importers.formats import load
from ...importers.frameworks import Imported
from ...importers.job import Job
from ...importers.source import new_context
from ...passes._base import registered_passes
from ...passes.plan.lower_plan import LowerPlan
from ...passes.plan.page_weights import PageWeights
from ...passes.rewrite.bufferize.donation import allocate_results_first
from ...pipelines.arguments import Arguments
from ...pipelines.manager import Defaults, Steps, run_pipeline
from ..entries import default_entry, find_entry, prepare_entries
from ..host import heap, marshal
from ..host.function import NativeEntry
from ..host.model import READ_FILE, Description
from ..host.signature import RESET, Signature
from ..llvm.boundary import Boundary
from ..llvm.facts import TargetFacts
from ..llvm.images import Images
from ..llvm.lowering import Linking, lower
from ..llvm.threads import Threads
from ..signatures import read_signature
from ..state import State, drop_new_values
from .options import JitOptions
from .programs import HostProgram


def warm_up() -> None:
    """What a first compile would load on its way."""
    registered_passes()
    for dialect in ("func", "arith", "linalg", "tensor", "memref", "scf", "vector", "llvm"):
        import_module(f"mlir.dialects.{dialect}")


def lower_source(source: object, options: JitOptions, target: TargetFacts, progress: Progress) -> HostProgram:
    arguments, team = Arguments(options.shapes, options.max_shapes, options.donate), Threads(options.threads)
    name = source.name if isinstance(source, InputFile | Imported) else "<string>"
    job = Job(name, new_context(names_weights=True), progress, arguments.shapes)
    root = (module := load(source, job)).operation
    entry = default_entry(root) if options.entry == "main" else options.entry
    entries = [entry] if isinstance(entry, str) else list(entry)
    progress("optimizing")
    prepare_entries(root, entries, arguments)
    machine: Defaults = {"vector_bits": target.vector_bits, "core": target.core}
    plan_entries(root, options.pipeline, machine, team.count, options.page_weights)
    progress("emitting kernels")
    lowered = lower_planned(module.operation, entries, target, options.strict_fp, team, Images("bufplan"))
    return lowered._replace(beside=job.beside)


def _add_boundary(function: Operation, entry: Operation, signature: Signature, state: State) -> str:
    """One that reads the arguments of an entry, or of its query, from an array of words, and writes the results."""
    symbol, (inputs, outputs) = f"__bufplan_call_{symbol_name(function)}", signature_of(function)
    boundary, count = Boundary(function, symbol, 2, 64), len(signature.arguments)
    given, wanted = boundary.arguments
    variables = state.arguments(boundary, boundary.read(given, boundary.pointer), entry)
    lengths = [*map(marshal.word_count, signature.arguments), *[len(descriptor_fields(1))] * len(signature.arenas)]
    places = [boundary.at(given, start, boundary.word) for start in accumulate([1, *lengths])]
    passed = [*map(boundary.read, places, inputs[:count] + inputs[count + len(variables) :])]
    results = boundary.call(symbol_name(function), [*passed[:count], *variables, *passed[count:]], outputs)
    for start, result in zip(accumulate([0, *map(marshal.word_count, signature.results)]), results):
        boundary.write(result, boundary.at(wanted, start, boundary.word))
    return symbol


def _prepare(root: Operation, name: str, state: State) -> NativeEntry:
    drop_new_values(entry := find_entry(root, name))
    signature, function = read_signature(entry), Program(root)[name]
    modes = summary_of(function).modes
    allocate_results_first(function)
    if any(mode & FREE for mode in modes):
        raise BufplanError(f"@{name} frees an argument, which NumPy owns", signature.place)
    called = [name, *(arena.size for arena in signature.arenas if isinstance(arena.size, str))]
    symbols = {own: _add_boundary(find_entry(root, own), entry, signature, state) for own in called}
    return NativeEntry(signature, modes, symbols)


def plan_entries(root: Operation, pipeline: Steps, given: Defaults, threads: int, page_weights: bool) -> None:
    """After `prepare_entries`: all but `lower-plan`, unless the pipeline holds that."""
    defaults = Defaults(arena="arg", share_arena=True, keep_linalg=True, workers=threads)
    defaults.update(given)
    done = {name for name, _ in run_pipeline(root, [PageWeights() if page_weights else (), pipeline], defaults)}
    if page_weights and "read-weights" not in done:
        raise BufplanError("to page weights, the pipeline needs 'read-weights', as 'bufplan-optimize' has it")
    if "bufferize" not in done:
        run_pipeline(root, "bufferize", defaults)
    if "back-up-donations" not in done and any(donations(op) for op in children(root) if op.name == "func.func"):
        run_pipeline(root, "back-up-donations,place-frees")


def lower_planned(
    root: Operation,
    entries: Sequence[str],
    target: TargetFacts,
    strict_fp: bool,
    team: Threads,
    images: Images,
    defaults: Defaults | None = None,
) -> HostProgram:
    run_pipeline(root, LowerPlan(arena="arg"), defaults)
    with root.context, root.location:
        refuse_leftover_tensors(root)
        state = State([find_entry(root, entry) for entry in entries], 64)
        prepared = [_prepare(root, entry, state) for entry in entries]
        symbols = [symbol for entry in prepared for symbol in entry.symbols.values()]
        if state.block:
            state.add_reset(is_zeroed=True)
            symbols.append(RESET)
    lowered = lower(root, symbols, target, strict_fp, team, Linking(images))
    symbols += [heap.CLOSE] * lowered.has_ledger + [READ_FILE] * bool(images.paged.placed)
    description = Description(prepared, lowered.externals, lowered.reasons, lowered.is_threaded, state.block)
    return HostProgram(lowered.text, symbols, description, images)
