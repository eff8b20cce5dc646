"""Whether a linalg op on memrefs writes bytes that another of its iterations accesses."""

from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import Size, at_most, is_natural
from ...dialect.bindings import attribute, children, collect, constant_of, defining_op, symbol_name
from ...dialect.handles import Operation, Value
from ...dialect.plan import WAS_SLOT, arena_argument
from ...dialect.structured import Structured
from ...dialect.traits import traits_of
from ...dialect.types import element_bytes, is_identity, is_memref, is_tensor, layout_of, static_layout
from ..flow.ops import ValueId
from ..flow.program import Function, Program
from ..sizes.offsets import reach_of
from ..sizes.symbolic import sizes_of
from .points_to import points_to_of


class Overlap(Enum):
    NONE = "the two share no bytes, or each element only within one iteration"
    UNKNOWN = "only their run-time addresses tell"
    LIKELY = "their static layouts meet"


class Hazards(NamedTuple):
    """The iterations of an op may be reordered if it has none."""

    certain: bool
    """Whether the op must run in its written order."""
    suspects: list[tuple[int, int]]
    """The (output, other operand) pairs whose overlap is unknown."""
    callers_duty: bool
    """Whether each such pair is two arguments from outside, which the op's parallel loops declare independent."""


def base_of(memref: Value) -> tuple[Value, int]:
    """A memref, and a byte count, whose sum is the pointer from which `memref` counts its offset."""
    shift = 0
    while op := defining_op(memref):
        if op.name == "memref.view" and (step := constant_of(op.operands[1])) is not None:
            shift += int(step)
        elif not traits_of(op.name).view:
            break
        memref = op.operands[0]
    return memref, shift


def _global_name(memref: Value) -> str | None:
    op = defining_op(memref)
    return op.attributes["name"].value if op is not None and op.name == "memref.get_global" else None


def _same_pointer(a: Value, b: Value) -> bool:
    return a == b or (_global_name(a) is not None and _global_name(a) == _global_name(b))


def count_alike(a: Value, b: Value) -> bool:
    """Whether the offsets of two views count the same elements from the same address."""
    (a_base, a_shift), (b_base, b_shift) = base_of(a), base_of(b)
    return _same_pointer(a_base, b_base) and a_shift == b_shift and a.type.element_type == b.type.element_type


def _may_meet(a: Value, a_part: Layout[Size] | None, b: Value, b_part: Layout[Size] | None) -> bool:
    """For parts of two views that count from one pointer."""
    if a_part is None or b_part is None:
        return True
    if count_alike(a, b):
        return a_part.meets(b_part)
    # How wide an index is depends on the target, so its bytes are taken to start as early and end as late as may be.
    spans = []
    for view, part in ((a, a_part), (b, b_part)):
        least, most, shift = *(element_bytes(view.type.element_type, width) for width in (16, 64)), base_of(view)[1]
        if least is None or most is None or not all(map(is_natural, part.strides)):
            return True
        spans.append((shift + least * part.offset, shift + most * part.end))
    (a_start, a_stop), (b_start, b_stop) = spans
    return not (at_most(a_stop, b_start) or at_most(b_stop, a_start))


def _layout(function: Function | None, memref: Value) -> Layout[Size] | None:
    return static_layout(memref.type) if function is None else sizes_of(function).layout(function.snapshot.ids[memref])


def _never_meet(function: Function | None, a: Value, b: Value) -> bool:
    """For two views that count from one pointer."""
    return not (
        _may_meet(a, _layout(function, a), b, _layout(function, b)) and _may_meet(a, reach_of(a), b, reach_of(b))
    )


def _slot_under(memref: Value) -> Value | None:
    """The view that `lower-plan` made of a slot, where it has marked them."""
    op = defining_op(memref)
    while op is not None and traits_of(op.name).view:
        op = defining_op(op.operands[0])
    return op.result if op is not None and op.name == "memref.view" and attribute(op, WAS_SLOT) is not None else None


def _are_two_slots(user: Operation, a: Value, b: Value) -> bool:
    """A plan gives different bytes to the slots that one op uses."""
    first, second = _slot_under(a), _slot_under(b)
    if first is None or second is None or first == second:
        return False
    return {a, b}.issubset(user.operands) and first.owner.operands[0] == second.owner.operands[0]


def _is_declared_parallel(op: Structured, output: int) -> bool:
    """Whether the loops that move through an output are. They are in any op that does not list its kinds of loop."""
    kinds = attribute(op.op, "iterator_types")
    loops = (loop for subscript in op.maps[output] for loop, _ in subscript.terms)
    return kinds is None or all("parallel" in str(kinds[loop]) for loop in loops)


class Overlaps:
    def __init__(self, program: Program) -> None:
        self._program = program
        tops = children(program.root) if program.root.name != "func.func" else ()
        constants = (op for op in tops if op.name == "memref.global" and attribute(op, "constant") is not None)
        self._constants = set(map(symbol_name, constants))
        self._arguments: dict[tuple[str, int, int], bool] = {}

    @cached_property
    def _functions(self) -> dict[Operation, Function]:
        return {function.handle: function for function in self._program.functions}

    def hazards(self, op: Structured) -> Hazards:
        operands, function = list(op.op.operands), self._function_around(op.op)
        outputs = range(op.inputs, len(operands))
        accessed = [i for i, value in enumerate(operands) if is_memref(value.type) and (i in outputs or op.reads(i))]
        pairs = [(output, other) for output in outputs for other in accessed if other < output]
        found = {pair: self._between(function, op, *pair) for pair in pairs}
        certain = Overlap.LIKELY in found.values() or any(self._may_repeat_elements(op, o) for o in outputs)
        suspects = [pair for pair, overlap in found.items() if overlap is Overlap.UNKNOWN]
        from_outside = (function and self._are_two_arguments(function, operands[x], operands[y]) for x, y in suspects)
        return Hazards(certain, suspects, all(from_outside) and all(_is_declared_parallel(op, o) for o in outputs))

    def _are_two_arguments(self, function: Function, a: Value, b: Value) -> bool:
        first, second = (points_to_of(function).buffers(function.snapshot.ids[value]) for value in (a, b))
        are_arguments = first.union(second).issubset(function.snapshot.arguments)
        return are_arguments and first.isdisjoint(second) and self._program.is_entry(function)

    def _function_around(self, op: Operation | None) -> Function | None:
        while op is not None and op not in self._functions:
            op = op.parent
        return None if op is None else self._functions[op]

    @staticmethod
    def _may_repeat_elements(op: Structured, output: int) -> bool:
        """Whether two subscripts of an output may be one address. Loops that are declared parallel promise not."""
        type_ = op.op.operands[output].type
        if (layout := layout_of(type_)) and layout.static:
            return not layout.is_injective()
        if layout and 0 in layout.strides and 0 not in layout.sizes:
            return True
        return not is_identity(type_) and not _is_declared_parallel(op, output)

    def _between(self, function: Function | None, op: Structured, output: int, other: int) -> Overlap:
        written, touched = op.op.operands[output], op.op.operands[other]
        if _same_pointer(base_of(written)[0], base_of(touched)[0]):
            walks = [self._walk(function, op, operand) for operand in (output, other)]
            same_walk = walks[0] is not None and walks[0] == walks[1] and count_alike(written, touched)
            if op.spans(output) and (same_walk or (written == touched and op.maps[output] == op.maps[other])):
                return Overlap.NONE
            if not _may_meet(written, walks[0], touched, walks[1]):
                return Overlap.NONE
            if all(walk and walk.static for walk in walks):
                return Overlap.LIKELY
        return Overlap.NONE if self.are_apart([op.op], written, touched) else Overlap.UNKNOWN

    @staticmethod
    def _walk(function: Function | None, op: Structured, operand: int) -> Layout[Size] | None:
        if (layout := _layout(function, op.op.operands[operand])) is None:
            return None
        if function is None:
            return op.over_loops(operand, layout, op.sizes) if min(op.sizes, default=0) >= 0 else None
        operands = [function.snapshot.ids[value] for value in op.op.operands]
        return op.over_loops(operand, layout, sizes_of(function).trips(operands, op))

    def are_apart(self, users: Sequence[Operation], written: Value, other: Value) -> bool:
        """Whether two memrefs surely share no byte while some ops run, which follow each other."""
        if any(_are_two_slots(user, written, other) for user in users):
            return True
        function = self._function_around(users[0])
        return function is not None and self._apart(function, written, other)

    def _apart(self, function: Function, a: Value, b: Value) -> bool:
        """Whether two memrefs, one of which is written, surely share no byte."""
        if _same_pointer(base_of(a)[0], base_of(b)[0]):
            return _never_meet(function, a, b)
        ids, buffers = function.snapshot.ids, points_to_of(function).buffers
        pairs = list(product(buffers(ids[a]), buffers(ids[b])))
        return bool(pairs) and all(self._distinct(function, x, y) or self._distinct(function, y, x) for x, y in pairs)

    def _distinct(self, function: Function, x: ValueId, y: ValueId) -> bool:
        """Whether what we know of the buffer `x` shows that it is not `y`."""
        snapshot = function.snapshot
        makers = [snapshot.defining_op(buffer) for buffer in (x, y)]
        is_fresh = [maker is not None and maker.traits.fresh for maker in makers]
        x_global, y_global = (_global_name(snapshot.values[buffer]) for buffer in (x, y))
        if x == y:
            return False
        if is_fresh[0]:
            return x not in points_to_of(function).captured or is_fresh[1] or bool(y_global) or y in snapshot.arguments
        if x_global:
            return x_global in self._constants or (y_global is not None and x_global != y_global)
        if x not in snapshot.arguments or not (y_global or y in snapshot.arguments):
            return False
        position = snapshot.arguments.index(x)
        if arena_argument(function.handle, position) or x in points_to_of(function).donated:
            return True
        return not y_global and self._apart_in_all_calls(function, position, snapshot.arguments.index(y))

    def _apart_in_all_calls(self, function: Function, i: int, j: int) -> bool:
        key = function.name, min(i, j), max(i, j)
        if key not in self._arguments:
            calls = ((f, call) for f in self._program.callers(function, direct=True) for call in f.calls[function.name])
            are_apart = (self._apart(caller, call.operands[i], call.operands[j]) for caller, call in calls)
            self._arguments[key] = self._program.is_internal(function) and all(are_apart)
        return self._arguments[key]


def _is_on_memrefs(op: Structured) -> bool:
    types = [value.type for value in op.op.operands]
    return all(map(is_memref, types[op.inputs :])) and not any(map(is_tensor, types))


def structured_ops(root: Operation) -> list[Structured]:
    """The linalg ops and copies on memrefs."""
    found = map(Structured.of, collect(root, lambda name: traits_of(name).structured))
    return [op for op in found if op and _is_on_memrefs(op)]
