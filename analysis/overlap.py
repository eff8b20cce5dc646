"""Whether a linalg op on memrefs writes bytes that another of its iterations accesses."""

from enum import Enum
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ..dialect.bindings import attribute, children, collect, constant_of, defining_op, symbol_name
from ..dialect.handles import Operation, Value
from ..dialect.layout import Layout, Size, at_most, layout_of, static_layout
from ..dialect.plan import arena_argument
from ..dialect.structured import Structured
from ..dialect.traits import traits_of
from ..dialect.types import element_bytes, is_identity, is_memref, is_tensor
from .offsets import moving_layout, reach_of
from .program import Function, Program
from .snapshot import ValueId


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


def _static_overlap(a: Value, a_part: Layout[Size] | None, b: Value, b_part: Layout[Size] | None) -> Overlap:
    """For parts of two views that count from one pointer."""
    if a_part is None or b_part is None:
        return Overlap.UNKNOWN
    shifts, elements = [base_of(view)[1] for view in (a, b)], [view.type.element_type for view in (a, b)]
    if shifts[0] == shifts[1] and elements[0] == elements[1]:
        return Overlap.LIKELY if a_part.meets(b_part) else Overlap.NONE
    # How wide an index is depends on the target, so its bytes are taken to start as early and end as late as may be.
    spans = []
    for shift, element, part in zip(shifts, elements, (a_part, b_part)):
        least, most = element_bytes(element, 16), element_bytes(element, 64)
        if least is None or most is None:
            return Overlap.UNKNOWN
        spans.append((shift + least * part.offset, shift + most * part.end))
    (a_start, a_stop), (b_start, b_stop) = spans
    return Overlap.NONE if at_most(a_stop, b_start) or at_most(b_stop, a_start) else Overlap.LIKELY


def _never_meet(a: Value, b: Value) -> bool:
    """For two views that count from one pointer."""
    return _static_overlap(a, reach_of(a), b, reach_of(b)) is Overlap.NONE


def common_frame(a: Value, b: Value) -> tuple[Layout[int], Layout[int]] | None:
    """The layouts of two views from one address, if they are known to count the same elements from there."""
    (a_base, a_shift), (b_base, b_shift) = base_of(a), base_of(b)
    if not _same_pointer(a_base, b_base) or a_shift != b_shift or a.type.element_type != b.type.element_type:
        return None
    a_moving, b_moving = moving_layout(a), moving_layout(b)
    if a_moving and b_moving:
        return (a_moving[0], b_moving[0]) if a_moving[1] == b_moving[1] else None
    a_layout, b_layout = static_layout(a.type), static_layout(b.type)
    return (a_layout, b_layout) if a_layout and b_layout else None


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
        first, second = (function.points_to.buffers(function.snapshot.ids[value]) for value in (a, b))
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
        if not _same_pointer(base_of(written)[0], base_of(touched)[0]):
            return Overlap.NONE if function and self._apart(function, written, touched) else Overlap.UNKNOWN
        layouts = common_frame(written, touched)
        same_walk = layouts is not None and op.over_loops(output, layouts[0]) == op.over_loops(other, layouts[1])
        if op.spans(output) and (same_walk or (written == touched and op.maps[output] == op.maps[other])):
            return Overlap.NONE
        fixed = static_layout(written.type), static_layout(touched.type)
        if fixed[0] and fixed[1]:
            return _static_overlap(written, op.over_loops(output, fixed[0]), touched, op.over_loops(other, fixed[1]))
        return Overlap.NONE if _never_meet(written, touched) else Overlap.UNKNOWN

    def are_apart(self, user: Operation, written: Value, other: Value) -> bool:
        """Whether two memrefs surely share no byte where an op runs."""
        function = self._function_around(user)
        return function is not None and self._apart(function, written, other)

    def _apart(self, function: Function, a: Value, b: Value) -> bool:
        """Whether two memrefs, one of which is written, surely share no byte."""
        if _same_pointer(base_of(a)[0], base_of(b)[0]):
            return _never_meet(a, b)
        ids, buffers = function.snapshot.ids, function.points_to.buffers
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
            return x not in function.points_to.captured or is_fresh[1] or bool(y_global) or y in snapshot.arguments
        if x_global:
            return x_global in self._constants or (y_global is not None and x_global != y_global)
        if x not in snapshot.arguments or not (y_global or y in snapshot.arguments):
            return False
        position = snapshot.arguments.index(x)
        if arena_argument(function.handle, position):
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
