"""Lets a function rely on what is nearly always so, and keeps it as it was written for the other calls.

    func.func @f(%in, %out) { ... }

becomes

    func.func @f(%in, %out) { scf.if (they do not overlap) { call @f.usual } else { call @f.as_written } }

The arguments of the first are `llvm.noalias`, and it asserts that no loop's upper bound is below its lower one.
An argument that stands for a pointer of C comes in the shape of the part that is used, with its true size beside it.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain, combinations
from typing import NamedTuple, cast

from ...analysis.aliases.apart import shared_buffers, unaliased_arguments
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function, Program
from ...analysis.nests.extents import shape_in_use
from ...analysis.nests.reader import accesses_memory
from ...analysis.nests.subscripts import ANY_LOOP, Linearizer
from ...analysis.sizes.expressions import Expr, in_order
from ...analysis.sizes.symbolic import sizes_of
from ...base.accesses import WRITE
from ...base.polynomial import Size, is_natural, symbols_of
from ...dialect.bindings import body_of, children, ir_of, listed, mark_arguments, signature_of, types_of
from ...dialect.builder import Builder, Index, replace_op, uses_of
from ...dialect.handles import Operation, Type, Value
from ...dialect.plan import (
    DONATED,
    FALLBACK,
    MAX_SHAPE,
    NOALIAS,
    STREAMED,
    has_io_in_arena,
    is_fallback,
    marked_positions,
)
from ...dialect.types import element_bytes, is_identity
from .._base import Pass, register_pass
from ..rewrite.shapes.size_emitter import SizeEmitter
from ..rewrite.signatures import append_argument


class _Usual(NamedTuple):
    apart: list[tuple[ValueId, ValueId]]
    conditions: list[Expr]
    shapes: dict[int, list[Expr]]
    """By the position of the argument."""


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


def _spans(function: Function) -> list[Size]:
    """Those of loops that only a smallest size of the arguments keeps from being negative, as `n - 2`."""
    algebra, snapshot = sizes_of(function).algebra, function.snapshot
    nests = (op for op in snapshot.named(*ANY_LOOP) if accesses_memory(function, op))
    loops = (loop for op in nests for loop in Linearizer(function, op).loops(op))
    spans = dict.fromkeys(loop.span for loop in loops if len(symbols_of(loop.span)) == 1)
    return [span for span in spans if not is_natural(span) and algebra.known_at_entry(span)]


def _usual(function: Function) -> _Usual | None:
    """Unless it is None, the function's sizes are left as they are in such a call."""
    sizes, spans = sizes_of(function), _spans(function)
    algebra, asserted = sizes.algebra, {size for buffer in function.allocs for size in sizes.shape(buffer)}
    conditions = [algebra.expressions.compare("sge", algebra.expression(span), 0) for span in spans]
    for condition in conditions:
        algebra.learn(condition)
    found = enumerate(shape_in_use(function, argument) for argument in function.snapshot.arguments)
    shapes = {argument: [*map(algebra.expression, shape)] for argument, shape in found if shape}
    needed = in_order([*conditions, *chain(*shapes.values())])
    measured = {expr.detail[0] for expr in needed if expr.name == "argument"}
    shapes = {argument: shape for argument, shape in shapes.items() if argument not in measured}
    usual = _Usual(_suspects(function), conditions, shapes)
    if usual.apart or shapes or not asserted.issuperset(spans):
        return usual
    if conditions:
        function.changed()  # Its sizes have assumed them.
    return None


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


def _seen_as(b: Builder, memref: Value, type_: Type, sizes: Sequence[Index]) -> Value:
    strides = [reduce(b.mul, sizes[d + 1 :], cast(Index, 1)) for d in range(len(sizes))]
    return b.strided_view(memref, type_, 0, sizes, strides)


def _holds(b: Builder, memref: Value, sizes: Sequence[Value]) -> Value:
    """It divides, since a product may wrap around."""
    rows = b.dim(memref, 0)
    if len(sizes) > memref.type.rank:
        rows = b.binary("divui", rows, b.binary("maxui", sizes[1], 1))
    return b.compare("ule", sizes[0], rows)


def _rely_on(usual: _Usual, twin: Operation) -> None:
    b, arguments = Builder.at_start(twin), listed(body_of(twin).arguments)
    apart = {value for pair in usual.apart for value in pair}  # The arguments are the first values.
    mark_arguments(twin, NOALIAS, dict.fromkeys(apart, b.ir.UnitAttr.get()))
    emit, unknown, flat = SizeEmitter(b, arguments), b.ir.ShapedType.get_dynamic_size(), []
    for position, shape in usual.shapes.items():
        argument, static = arguments[position], [unknown if n.constant is None else n.constant for n in shape]
        rows = append_argument(twin, b.index)
        for op in [user for user, _ in uses_of(argument) if user.name == "memref.dim"]:
            replace_op(op, [rows])
        flat.append((argument, argument.type, uses_of(argument)))
        if len(shape) > argument.type.rank:
            mark_arguments(twin, MAX_SHAPE, {position: None})
        argument.set_type(b.ir.MemRefType.get(static, argument.type.element_type))
        for d in (d for d, size in enumerate(static) if size == unknown):
            b.check(b.compare("eq", b.dim(argument, d), emit(shape[d])), "an argument has another size than is used")
    for condition in map(emit, usual.conditions):
        b.check(condition, "a loop's bounds are the wrong way round")
    for argument, type_, uses in flat:
        sizes = [b.dim(argument, d) for d in range(argument.type.rank)]
        view = _seen_as(b, argument, type_, sizes if len(sizes) == type_.rank else [b.mul(*sizes)])
        for user, operand in uses:
            user.operands[operand] = view
    inputs, results = types_of(body_of(twin).arguments), signature_of(twin)[1]
    twin.attributes["function_type"] = b.attr(b.ir.FunctionType.get(inputs, results))


def _version(function: Function, usual: _Usual) -> None:
    handle = function.handle
    (fast, first), (as_written, second) = _twin(function, "usual"), _twin(function, "as_written")
    _rely_on(usual, first)
    for op in reversed([*children(handle)]):
        op.erase()
    b = Builder(ir_of(handle).InsertionPoint(body_of(handle)), handle.location)
    second.attributes[FALLBACK] = b.ir.UnitAttr.get()
    arguments, results = listed(body_of(handle).arguments), signature_of(handle)[1]
    emit = SizeEmitter(b, arguments)
    shapes = {position: [*map(emit, shape)] for position, shape in usual.shapes.items()}
    tests = [_are_apart(b, arguments[x], arguments[y]) for x, y in usual.apart]
    tests += [*map(emit, usual.conditions), *(_holds(b, arguments[i], sizes) for i, sizes in shapes.items())]
    branch = b.op("scf.if", [reduce(partial(b.binary, "andi"), tests)], results, regions=2)
    then, otherwise = (b.inside(b.ir.Block.create_at_start(region)) for region in branch.regions)
    parts = [
        _seen_as(then, arguments[i], type_, shapes[i]) if i in shapes else arguments[i]
        for i, type_ in enumerate(signature_of(first)[0][: len(arguments)])
    ]
    parts += (then.materialize(then.dim(arguments[i], 0)) for i in shapes)
    then.op("scf.yield", then.call(fast, parts, results).results)
    otherwise.op("scf.yield", otherwise.call(as_written, arguments, results).results)
    b.op("func.return", branch.results)


def _may_have_twins(function: Function) -> bool:
    handle = function.handle
    if not function.holds("memref.alloc") or function.program.is_recursive(function) or is_fallback(handle):
        return False
    is_plain = len(function.snapshot.blocks) == 1 and not function.snapshot.has_tensors
    return is_plain and not (
        points_to_of(function).pinned or marked_positions(handle, DONATED, STREAMED) or has_io_in_arena(handle)
    )


@register_pass("version-functions")
class VersionFunctions(Pass):
    """Test on entry that memref arguments do not overlap, so that a copy of the function may rely on that."""

    def run(self, program: Program) -> None:
        if program.root.name == "func.func":
            return
        found = [(function, _usual(function)) for function in program.functions if _may_have_twins(function)]
        for function, usual in found:
            if usual:
                _version(function, usual)
                program.statistics["functions versioned"] += 1
        if program.statistics["functions versioned"]:
            program.changed()
