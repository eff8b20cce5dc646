"""Memref IR to LLVM IR, as text. That takes MLIR, but not yet LLVM."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from ...analysis.aliases.weight_uses import global_weights
from ...analysis.flow.program import Program
from ...base.errors import BufplanError, place_of
from ...dialect.bindings import attribute, children, collect, has_body, ir_of, symbol_name
from ...dialect.builder import Builder
from ...dialect.handles import Operation
from ...pipelines.manager import run_pipeline
from ...pipelines.named import ToLLVM
from ..host.heap import ALLOCATE, FREE
from .constants import move_out
from .extrema import expand_extrema
from .facts import TELLS_ITS_FRAME, TargetFacts
from .failures import Failures
from .images import Images
from .library import library_text
from .reads import lower_reads, lower_streams
from .threads import Parts, Threads
from .x87 import round_each_result

_REFERENCES = {
    **{"func.call": "callee", "func.constant": "value", "memref.get_global": "name"},
    **{"llvm.call": "callee", "llvm.mlir.addressof": "global_name"},
}
"""The ops that name a function or a global, each with its attribute."""
_DECLARATION = re.compile(r"^declare [^@\n]*@([\w.]+)\(.*", re.MULTILINE)
_DEFINITION = re.compile(r"^define [^@\n]*@([\w.]+)\(", re.MULTILINE)


class Linking(NamedTuple):
    """What the code will be part of."""

    images: Images
    """They get its data."""
    in_process: bool = True
    """Whether it calls our allocator, and reads paged weights from our own file."""
    given_weights: Collection[str] = ()
    """The entries whose callers bring the paged weights."""


@dataclass
class Lowered:
    text: str
    """LLVM IR. Each entry has one more argument: a pointer to an i32 that is zero, and gets the status."""
    reasons: list[tuple[str, str]]
    externals: dict[str, str]
    """The place where each external function is declared."""
    is_threaded: bool
    has_ledger: bool
    """Whether it holds `heap.ll`."""


def _rename_definitions(root: Operation, entries: Collection[str]) -> None:
    """A user's function or global may be named like a symbol of the C library, which the code must still reach."""
    names = {}
    for op in children(root):
        is_defined = has_body(op) if op.name.endswith(".func") else "initial_value" in op.attributes
        if is_defined and (name := symbol_name(op)) not in entries:
            names[name] = f"own.{name}"
            op.attributes["sym_name"] = ir_of(op).StringAttr.get(names[name])
    for op in collect(root, *_REFERENCES):
        if (symbol := attribute(op, _REFERENCES[op.name])) is not None and symbol.value in names:
            op.attributes[_REFERENCES[op.name]] = ir_of(op).FlatSymbolRefAttr.get(names[symbol.value])


def _ask_for_frames(root: Operation) -> None:
    ir = ir_of(root)
    wanted = ir.ArrayAttr.get([*map(ir.StringAttr.get, TELLS_ITS_FRAME)])
    for op in (op for op in children(root) if op.name == "llvm.func" and has_body(op)):
        op.attributes["passthrough"] = ir.ArrayAttr.get([*(attribute(op, "passthrough") or ()), wanted])


def _freeze_conversions(root: Operation) -> None:
    """A float that its integer cannot hold gives poison, and LLVM may drop the check of an index that is made of it."""
    for op in collect(root, "llvm.fptosi", "llvm.fptoui"):
        frozen = Builder.after(op).op("llvm.freeze", op.results, [op.result.type])
        op.result.replace_all_uses_except(frozen.result, frozen)


def lower(
    root: Operation, entries: Collection[str], target: TargetFacts, strict_fp: bool, threads: Threads, linking: Linking
) -> Lowered:
    from mlir.dialects.llvm import translate_module_to_llvmir

    in_process, images, width = linking.in_process, linking.images, target.pointer_width
    options = ToLLVM(target.vector_bits, target.core, strict_fp=strict_fp, pointer_width=width)
    with root.context, root.location:
        _rename_definitions(root, entries)
        run_pipeline(root, "symbol-dce")
        weights = global_weights(program := Program(root))
        paged = lower_reads(program, weights, images.paged, linking.given_weights, width)
        has_streams = not in_process and lower_streams(program, width)  # Python passes an array, which is copied.
        run_pipeline(root, options.to_parallel_loops(threads.count))
        parts = Parts(root, threads.count)
        run_pipeline(root, options.to_loops())
        failures = Failures(root, entries, in_process)
        to_llvm = options.to_llvm("use-generic-functions" if in_process else "")
        run_pipeline(root, to_llvm, verify=False)  # It is verified once, below.
        # Translating anything else would crash.
        foreign = collect(root, lambda name: not name.startswith("llvm."))[:-1]
        for op in sorted(foreign, key=lambda op: op.name.startswith(("builtin.", "func."))):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        failures.thread_status()
        parts.spread()
        _freeze_conversions(root)
        if not target.has_ieee_extrema:
            expand_extrema(root)
        if target.uses_x87:
            round_each_result(root)
        if not in_process:
            _ask_for_frames(root)
        move_out(root, images, [*weights], paged, width, is_near=not in_process)
    declarations = (op for op in children(root) if op.name == "llvm.func" and not has_body(op))
    externals = {symbol_name(op): place_of(op.location) for op in declarations}
    try:
        root.verify()
        text = translate_module_to_llvmir(root)
        text = _with_threads(text, threads) if parts.names else text
        uses_heap = in_process and not externals.keys().isdisjoint((ALLOCATE, FREE))
        text = _joined(text, library_text("heap.ll")) if uses_heap else text
        text = _with_reader(text, width, in_process) if paged or has_streams else text
        return Lowered(text, failures.reasons, externals, bool(parts.names), uses_heap)
    except (ir_of(root).MLIRError, ValueError, RuntimeError) as error:
        raise BufplanError(f"cannot translate to LLVM IR: {error}", root.location) from None


def _with_threads(text: str, threads: Threads) -> str:
    """Defines the function that spreads the parts of a loop."""
    own, on_openmp = library_text("threads.ll").split("; A parallel-for on OpenMP's runtime.")
    if threads.parallel_for:
        own = own.replace("@bufplan.parallel_for", f"@{threads.parallel_for}")
    else:
        own = _DECLARATION.sub("", own) + on_openmp.replace("THREADS", str(threads.count))
    return _joined(text, own)


def _with_reader(text: str, pointer_width: int, in_process: bool) -> str:
    own, of_files = library_text("reads.ll").split("; The function of a source that is a file.")
    return _joined(text, own.replace("WORD", f"i{pointer_width}") + of_files * in_process)


def _joined(text: str, library: str) -> str:
    """Each function is declared or defined once."""
    declared, defined = set(_DECLARATION.findall(text)), set(_DEFINITION.findall(library))
    text = _DECLARATION.sub(lambda line: "" if line[1] in defined else line[0], text)
    return text + _DECLARATION.sub(lambda line: "" if line[1] in declared else line[0], library)
