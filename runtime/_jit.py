"""Compiles MLIR for the host CPU and calls it with NumPy arrays."""

from __future__ import annotations

import array
import contextlib
import ctypes
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import ArrayLike

from ..analysis.leftover_tensors import refuse_leftover_tensors
from ..analysis.program import Program
from ..dialect.bindings import children, signature_of
from ..dialect.errors import BufplanError
from ..dialect.handles import Module, Operation
from ..dialect.interrupts import passing_interrupts
from ..dialect.layout import descriptor_fields
from ..dialect.plan import donations
from ..dialect.semantics import FREE, WRITE
from ..importers.formats import Flattener, flattener_of, load
from ..passes.rewrite.donation import allocate_results_first
from ..pipelines.arguments import Arguments, Key, Shapes
from ..pipelines.manager import run_pipeline
from ..pipelines.source import Source
from . import heap, marshal
from .boundary import Boundary
from .codegen import Lowered, emit_object, lower, optimize
from .libraries import address_of
from .printing import printers
from .signature import Signature, default_entry, find_entry, prepare_entries
from .stack import stack_limit
from .target import Target
from .threads import Threads, openmp_symbols

_Native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_Close = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class MemoryUse(NamedTuple):
    """What one call took from the allocator, apart from its results. An arena counts as one allocation."""

    allocations: int
    peak_bytes: int
    leaked_bytes: int


_PLANNING = ("bufplan-optimize", "bufplan-plan", "fit-memory")
_PLACING = ("bufplan-optimize", "bufplan-plan", "plan-memory")
_SCHEDULING = (*_PLANNING, "bufplan-reuse", "split-peak")


@passing_interrupts()
def jit(
    source: Source | Any,
    entry: str | Sequence[str] = "main",
    pipeline: str = "bufplan-optimize",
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
    functions = compile_entries(module, entries, pipeline, strict_fp, progress, {}, arguments, threads)
    for function in functions.values():
        function._flatten = flattener_of(source)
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


class _Entry(NamedTuple):
    """What a call needs to know of a compiled function."""

    signature: Signature
    modes: Sequence[int]
    symbols: dict[str, str]
    """For the function and its queries of arena sizes, the symbols of their boundaries."""


class _Code(NamedTuple):
    """What the entries of one module share."""

    library: llvm.ResourceTracker
    lowered: Lowered
    thread: threading.local
    """Holds each thread's arenas."""


def _prepare(root: Operation, entry: str) -> _Entry:
    signature, function = Signature.of(find_entry(root, entry)), Program(root)[entry]
    modes = function.summary.modes
    allocate_results_first(function)
    if any(mode & FREE for mode in modes):
        raise BufplanError(f"@{entry} frees an argument, which NumPy owns", signature.place)
    inputs = [*map(marshal.word_count, signature.arguments), *[len(descriptor_fields(1))] * len(signature.arenas)]
    symbols = {entry: _add_boundary(root, entry, (inputs, [*map(marshal.word_count, signature.results)]))}
    queries = [arena.size for arena in signature.arenas if isinstance(arena.size, str)]
    return _Entry(signature, modes, symbols | {query: _add_boundary(root, query, (inputs, [1])) for query in queries})


def plan_entries(root: Operation, pipeline: str, defaults: dict[str, str], threads: int) -> None:
    """After `prepare_entries`: all but `lower-plan`, unless the pipeline holds that."""
    own = {"lower-plan": "arena=arg"} | dict.fromkeys(_SCHEDULING, f"vector-bits={Target.host().vector_bits}")
    own |= {name: f"{own[name]} share-arena" for name in _PLANNING}
    own |= {name: f"{own.get(name, '')} workers={threads}" for name in _PLACING}
    defaults = defaults | {name: f"{options} {defaults.get(name, '')}" for name, options in own.items()}
    done = {name for name, _ in run_pipeline(root, pipeline, defaults)}
    if "bufferize" not in done:
        run_pipeline(root, "bufferize", defaults)
    if "back-up-donations" not in done and any(donations(op) for op in children(root) if op.name == "func.func"):
        run_pipeline(root, "back-up-donations,place-frees")


def compile_entries(
    module: Module,
    entries: Sequence[str],
    pipeline: str,
    strict_fp: bool,
    progress: Callable[[str], object],
    defaults: dict[str, str],
    arguments: Arguments,
    threads: int = 1,
) -> dict[str, JitFunction]:
    root, team = module.operation, Threads(threads)
    progress("optimizing")
    prepare_entries(root, entries, arguments)
    plan_entries(root, pipeline, defaults, threads)
    return compile_planned(root, entries, strict_fp, progress, defaults.get("lower-plan", ""), team)


def compile_planned(
    root: Operation,
    entries: Sequence[str],
    strict_fp: bool,
    progress: Callable[[str], object],
    lowering: str,
    team: Threads,
) -> dict[str, JitFunction]:
    """`lowering` holds options of `lower-plan`."""
    target = Target.host()
    run_pipeline(root, f"lower-plan{{arena=arg {lowering}}}")
    with root.context, root.location:
        refuse_leftover_tensors(root)
        prepared = [_prepare(root, entry) for entry in entries]
    symbols = [symbol for entry in prepared for symbol in entry.symbols.values()]
    progress("emitting kernels")
    lowered = lower(root, symbols, target, strict_fp, team, in_process=True)
    progress("generating machine code")
    symbols += [heap.CLOSE] * lowered.has_ledger
    library = _link(optimize(lowered.text, target, symbols), target, symbols, lowered, prepared[0].signature.place)
    code = _Code(library, lowered, threading.local())
    return {entry.signature.name: JitFunction._of(entry, code) for entry in prepared}


class JitFunction:
    """A compiled function. Threads may call it at once: each has its own arena, kept between calls."""

    def __init__(
        self,
        module: Module,
        entry: str,
        pipeline: str,
        strict_fp: bool,
        progress: Callable[[str], object],
        defaults: dict[str, str],
    ) -> None:
        """Use `jit`."""
        compiled = compile_entries(module, [entry], pipeline, strict_fp, progress, defaults, Arguments())[entry]
        self._bind(compiled._entry, compiled._code)

    @classmethod
    def _of(cls, entry: _Entry, code: _Code) -> JitFunction:
        function = cls.__new__(cls)
        function._bind(entry, code)
        return function

    def _bind(self, entry: _Entry, code: _Code) -> None:
        self._entry, self._code, self._signature, self._modes = entry, code, entry.signature, entry.modes
        self._writes_arguments = any(mode & WRITE for mode in self._modes)
        written = (i for i in range(len(entry.signature.arguments)) if self._modes[i] & WRITE)
        self._written = {*written, *entry.signature.donations}
        self._result_words = [*map(marshal.word_count, self._signature.results)]
        self._native = {name: _Native(code.library[symbol]) for name, symbol in entry.symbols.items()}
        self._close = _Close(code.library[heap.CLOSE]) if code.lowered.has_ledger else lambda ledger: None
        prints = not printers().keys().isdisjoint(code.lowered.externals)
        self._around_native = passing_interrupts if prints else contextlib.nullcontext
        self._thread = threading.local()
        self._flatten: Flattener | None = None

    @property
    def arena_bytes(self) -> int | None:
        """The size of the arena; None if it depends on the arguments."""
        sizes = [arena.size for arena in self._signature.arenas]
        return None if any(isinstance(size, str) for size in sizes) else sum(map(int, sizes))

    def arena_bytes_for(self, /, *arguments: Any, **named: Any) -> int:
        """The size of the arena for arguments of these shapes and scalar values."""
        return sum(
            self._arena_sizes(
                [word for argument in self._pack(self._in_order(arguments, named)) for word in argument.words]
            )
        )

    @property
    def last_call(self) -> MemoryUse | None:
        """The memory use of this thread's last call."""
        return getattr(self._thread, "use", None)

    def _pack(self, arguments: Sequence[ArrayLike]) -> list[marshal.Argument]:
        signature = self._signature
        if len(arguments) != len(signature.arguments):
            message = f"@{signature.name} takes {len(signature.arguments)} arguments, and got {len(arguments)}"
            raise BufplanError(message, signature.place)
        packed = []
        for position, (parameter, value) in enumerate(zip(signature.arguments, arguments)):
            try:
                packed.append(marshal.pack(parameter, value, self._modes[position]))
            except (ValueError, OverflowError, MemoryError) as error:
                raise self._bad_argument(position, error) from None
        return packed

    def _separate(self, arguments: Sequence[ArrayLike], packed: list[marshal.Argument]) -> None:
        """Copies each tensor that a write would change. Refuses any other overlap that would not show as it should."""
        signature = self._signature
        arrays = {i: np.asarray(value) for i, value in enumerate(arguments) if signature.arguments[i].shape is not None}
        for position in signature.donations:
            repeats = marshal.repeats_elements(arrays[position]) and marshal.REPEATS
            if problem := marshal.why_not_writable(arguments[position], arrays[position]) or repeats:
                raise self._bad_argument(position, f"it is donated, but {problem}")
        for written, other in marshal.overlapping_pairs(arrays, self._written):
            if written in signature.donations:
                raise self._bad_argument(written, f"it is donated, but it overlaps argument {other}")
            if signature.arguments[other].is_value and other not in signature.donations:
                packed[other] = marshal.pack(signature.arguments[other], arrays[other].copy(), self._modes[other])
            elif copied := [i for i in (written, other) if not np.may_share_memory(packed[i].used, arrays[i])]:
                problem = f"argument {copied[0]} must be copied to have the layout of its type"
                raise self._bad_argument(written, f"it is written and overlaps argument {other}, but {problem}")

    def _bad_argument(self, position: int, error: Exception | str) -> BufplanError:
        return BufplanError(f"argument {position} of @{self._signature.name}: {error}", self._signature.place)

    def _invoke(self, name: str, words: list[int], count: int) -> tuple[np.ndarray, heap.Traffic]:
        """All that a call has allocated is freed if it fails, or if it is interrupted."""
        inputs, outputs, thread = array.array("q", words), np.zeros(count, np.int64), self._code.thread.__dict__
        ledger = heap.Ledger(thread.get("stack_limit") or thread.setdefault("stack_limit", stack_limit()))
        has_ended = False
        try:
            with self._around_native():
                self._native[name](inputs.buffer_info()[0], outputs.ctypes.data, ctypes.addressof(ledger))
            has_ended = not ledger.status
        finally:
            self._close(ctypes.addressof(ledger))
            traffic = heap.Traffic.of(ledger)
            for address in () if has_ended else traffic.held:
                heap.release(address)
        if ledger.status:
            place, message = self._code.lowered.reasons[ledger.status - 1]
            raise BufplanError(f"assertion failed: {message}", place)
        return outputs, traffic

    def _arena_sizes(self, words: list[int]) -> list[int]:
        sizes = (arena.size for arena in self._signature.arenas)
        return [size if isinstance(size, int) else int(self._invoke(size, words, 1)[0][0]) for size in sizes]

    def _arena_words(self, sizes: list[int]) -> list[int]:
        kept, words = self._code.thread.__dict__.setdefault("arenas", {}), []
        for i, (arena, size) in enumerate(zip(self._signature.arenas, sizes)):
            if i not in kept or not 0 <= size <= kept[i].size - arena.alignment:
                try:
                    kept[i] = np.empty(size % (1 << 64) + arena.alignment, np.uint8)
                except (MemoryError, ValueError):
                    message = f"out of memory for an arena of {size % (1 << 64)} bytes"
                    raise BufplanError(message, self._signature.place) from None
            start = kept[i].ctypes.data
            words += [start, start + -start % arena.alignment, 0, size, 1]
        return words

    def _in_order(self, given: Sequence[Any], named: Mapping[str, Any]) -> Sequence[ArrayLike]:
        signature = self._signature
        try:
            given, named = (given, named) if self._flatten is None else self._flatten(given, named)
        except ValueError as error:
            raise BufplanError(f"cannot call @{signature.name}: {error}", signature.place) from None
        names = [parameter.name for parameter in signature.arguments[len(given) :]] if named else []
        if set(names) != named.keys():
            message = f"@{signature.name} still needs {names} by name, and got {list(named)}"
            raise BufplanError(message, signature.place)
        return [*given, *(named[name or ""] for name in names)]

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        signature, arguments = self._signature, tuple(self._in_order(arguments, named))
        packed = self._pack(arguments)
        if self._written:
            self._separate(arguments, packed)
        words = [*chain.from_iterable(argument.words for argument in packed)]
        sizes = self._arena_sizes(words)
        outputs, traffic = self._invoke(signature.name, words + self._arena_words(sizes), sum(self._result_words))
        parts = np.split(outputs, list(accumulate(self._result_words)))
        returned = {int(part[0]) for part, result in zip(parts, signature.results) if result.shape is not None}
        blocks = {address: marshal.Block(address) for address in returned if address in traffic.held}
        aliases = {result: np.asarray(arguments[i]) for result, i in signature.aliases.items()}
        results = tuple(
            aliases[i] if i in aliases else marshal.unpack(result, part, blocks)
            for i, (result, part) in enumerate(zip(signature.results, parts))
        )
        for position, argument in enumerate(packed) if self._writes_arguments else ():
            try:
                argument.write_back()
            except ValueError as error:
                raise self._bad_argument(position, error) from None
        count, peak, leaked = traffic.without(blocks)
        self._thread.use = MemoryUse(count + len(sizes), peak + sum(sizes), leaked)
        if traffic.bad_frees:
            message = f"@{signature.name} freed memory twice, or memory that it did not allocate"
            raise BufplanError(message, signature.place)
        return results[0] if len(results) == 1 else results or None
