"""Lets a function rely on what is nearly always so, and keeps it as it was written for the other calls.

    func.func @f(%in, %out) { ... }

becomes

    func.func @f(%in, %out) { scf.if (they do not overlap) { call @f.usual } else { call @f.as_written } }

The arguments of the first are `llvm.noalias`, and it asserts that no loop's upper bound is below its lower one.
"""

from functools import partial, reduce
from itertools import combinations

from ...analysis.aliases.apart import shared_buffers, unaliased_arguments
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function, Program
from ...analysis.nests.reader import accesses_memory
from ...analysis.nests.subscripts import LOOPS, Linearizer
from ...analysis.sizes.expressions import Expr
from ...analysis.sizes.symbolic import sizes_of
from ...base.accesses import WRITE
from ...base.polynomial import is_natural, symbols_of
from ...dialect.bindings import body_of, children, mark_arguments, signature_of
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Value
from ...dialect.plan import FALLBACK, NOALIAS, donations, has_io_in_arena, is_fallback
from ...dialect.types import element_bytes, is_identity
from .._base import Pass, register_pass
from ..rewrite.shapes.size_emitter import SizeEmitter


def _suspects(function: Function) -> list[tuple[ValueId, ValueId]]:
    """The pairs of arguments that must not overlap. Nothing, if a test of those would not be enough."""
    snapshot, points_to, shared = function.snapshot, points_to_of(function), sorted(shared_buffers(function))
    if any(map(points_to.has_hidden_effects, snapshot.ops)) or not set(shared).issubset(snapshot.arguments):
        return []
    types = [snapshot.types[value] for value in shared]
    if not all(is_identity(type_) and element_bytes(type_.element_type) and not type_.memory_space for type_ in types):
        return []
    written, known = {b for op in snapshot.ops for b in points_to.accessed(op, WRITE)}, unaliased_arguments(function)
    return [pair for pair in combinations(shared, 2) if not written.isdisjoint(pair) and known.isdisjoint(pair)]


def _spans(function: Function) -> list[Expr]:
    """Those of loops that only a smallest size of the arguments keeps from being negative, as `n - 2`."""
    algebra, snapshot = sizes_of(function).algebra, function.snapshot
    loops = (Linearizer(function, op).loop(op) for op in snapshot.named(*LOOPS) if accesses_memory(function, op))
    spans = dict.fromkeys(loop.span for loop in loops if loop and len(symbols_of(loop.span)) == 1)
    sizes = {size for buffer in function.allocs for size in sizes_of(function).shape(buffer)}
    doubtful = (span for span in spans if not is_natural(span) and span not in sizes and algebra.known_at_entry(span))
    return [algebra.expressions.compare("sge", algebra.expression(span), 0) for span in doubtful]


def _are_apart(b: Builder, *memrefs: Value) -> Value:
    starts = [*map(b.address, memrefs)]
    sizes = (b.byte_size(own.type, [b.dim(own, d) for d in range(own.type.rank)]) for own in memrefs)
    ends = [*map(b.add, starts, sizes)]
    return b.binary("ori", b.compare("ule", ends[0], starts[1]), b.compare("ule", ends[1], starts[0]))


def _twin(function: Function, suffix: str) -> tuple[str, Operation]:
    b, name = Builder.before(function.handle), function.program.fresh_name(f"{function.name}.{suffix}")
    twin = b.clone(function.handle, {})
    for key, value in {"sym_name": name, "sym_visibility": "private", "no_inline": b.ir.UnitAttr.get()}.items():
        twin.attributes[key] = b.attr(value)
    if "llvm.emit_c_interface" in twin.attributes:
        del twin.attributes["llvm.emit_c_interface"]
    return name, twin


def _version(function: Function, suspects: list[tuple[ValueId, ValueId]], spans: list[Expr]) -> None:
    snapshot, handle = function.snapshot, function.handle
    (usual, first), (as_written, second) = _twin(function, "usual"), _twin(function, "as_written")
    b = Builder.at_start(first)
    second.attributes[FALLBACK] = b.ir.UnitAttr.get()
    apart = {snapshot.arguments.index(value) for pair in suspects for value in pair}
    mark_arguments(first, NOALIAS, dict.fromkeys(apart, b.ir.UnitAttr.get()))
    for condition in map(SizeEmitter(b, [*body_of(first).arguments]), spans):
        b.check(condition, "a loop's bounds are the wrong way round")
    for op in reversed([*children(handle)]):
        op.erase()
    b = Builder(b.ir.InsertionPoint(body_of(handle)), handle.location)
    arguments, results = [*body_of(handle).arguments], signature_of(handle)[1]
    tests = [_are_apart(b, *map(snapshot.values.__getitem__, pair)) for pair in suspects]
    tests += map(SizeEmitter(b, arguments), spans)
    branch = b.op("scf.if", [reduce(partial(b.binary, "andi"), tests)], results, regions=2)
    for region, callee in zip(branch.regions, (usual, as_written)):
        arm = b.inside(b.ir.Block.create_at_start(region))
        arm.op("scf.yield", arm.call(callee, arguments, results).results)
    b.op("func.return", branch.results)


def _may_have_twins(function: Function) -> bool:
    handle = function.handle
    if not function.holds("memref.alloc") or function.program.is_recursive(function) or is_fallback(handle):
        return False
    is_plain = len(function.snapshot.blocks) == 1 and not function.snapshot.has_tensors
    return is_plain and not (points_to_of(function).pinned or donations(handle) or has_io_in_arena(handle))


@register_pass("version-functions")
class VersionFunctions(Pass):
    """Test on entry that memref arguments do not overlap, so that a copy of the function may rely on that."""

    def run(self, program: Program) -> None:
        if program.root.name == "func.func":
            return
        found = [(f, _suspects(f), _spans(f)) for f in program.functions if _may_have_twins(f)]
        for function, suspects, spans in (own for own in found if own[1] or own[2]):
            _version(function, suspects, spans)
            program.statistics["functions versioned"] += 1
        if program.statistics["functions versioned"]:
            program.changed()
