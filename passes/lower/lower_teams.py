"""OpenMP leaves the size of a team to its runtime. Ours has one thread, which hands plain loops to the JIT's threads.

    omp.parallel { omp.wsloop { omp.loop_nest (%i) = (0) to (4) step (1) { ... } } }

becomes

    scf.parallel (%i) = (0) to (4) step (1) { ... }
"""

from collections.abc import Sequence

from ...analysis.flow.program import Program
from ...base.errors import BufplanError
from ...dialect.bindings import attribute, body_of, children, collect, listed, ops_in, symbol_name
from ...dialect.builder import Builder
from ...dialect.handles import BlockHandle, Operation, Value
from ...dialect.types import is_scalar
from .._base import Pass, register_pass

_REGIONS = (
    *("omp.parallel", "omp.wsloop", "omp.simd", "omp.sections", "omp.section", "omp.single", "omp.master"),
    *("omp.critical", "omp.taskgroup", "omp.task"),
)
_WAITS = ("omp.barrier", "omp.taskwait", "omp.taskyield", "omp.flush")
_DECLARATIONS = ("omp.declare_reduction", "omp.critical.declare", "omp.private")
_COUNT = 3  # The segment of a team's operands that has its number of threads.
_SHARED_OUT = ("arith.", "omp.wsloop", "omp.sections", "omp.single", "omp.master", "omp.terminator", *_WAITS)
_INITIALIZER, _COMBINER = 1, 2  # The regions of a declared reduction.


def _evaluate(b: Builder, block: BlockHandle, arguments: Sequence[Value]) -> Value:
    *ops, end = ops_in(block)
    mapping = dict(zip(block.arguments, arguments))
    for op in ops:
        b.clone(op, mapping)
    return mapping[end.operands[0]]


def _dissolve(op: Operation) -> None:
    for inner in ops_in(body_of(op)):
        if inner.name != "omp.terminator":
            inner.move_before(op)
    op.erase()


def _reduce(op: Operation, declarations: dict[str, Operation]) -> None:
    """The thread has a variable of its own, which is combined with the shared one at the end."""
    for name, argument, shared in zip(attribute(op, "reduction_syms") or (), body_of(op).arguments, _variables(op)):
        declaration, b, behind = declarations[name.value], Builder.before(op), Builder.after(op)
        type_, function = declaration.attributes["type"].value, _function_of(op)
        entry = Builder.at_start(function)
        one = entry.value("llvm.mlir.constant", [], word := b.integer(32), value=b.ir.IntegerAttr.get(word, 1))
        own = entry.value("llvm.alloca", [one], argument.type, elem_type=type_)
        initializer, combiner = (declaration.regions[i].blocks[0] for i in (_INITIALIZER, _COMBINER))
        b.op("llvm.store", [_evaluate(b, initializer, [b.value("llvm.load", [shared], type_)]), own])
        both = [behind.value("llvm.load", [variable], type_) for variable in (shared, own)]
        behind.op("llvm.store", [_evaluate(behind, combiner, both), shared])
        argument.replace_all_uses_with(own)


def _variables(op: Operation) -> list[Value]:
    """Those that its clauses name."""
    return [value for value in op.operands if not is_scalar(value.type)]


def _function_of(op: Operation) -> Operation:
    while op.name != "func.func" and op.parent is not None:
        op = op.parent
    return op


def _may_run_at_once(nest: Operation) -> bool:
    """Its trips must not wait for each other, nor share what each thread of the team had to itself."""
    loop, team = nest.parent, nest.parent and nest.parent.parent
    if not loop or not team or (loop.name, team.name) != ("omp.wsloop", "omp.parallel"):
        return False
    inside = {op.name for own in ops_in(body_of(nest))[:-1] for op in collect(own, bool)}
    waits = any(name.startswith("omp.") or ".call" in name for name in inside)
    owned = (value for op in ops_in(body_of(team)) for value in op.results)
    has_own_memory = not all(is_scalar(value.type) for value in owned)
    return not (waits or has_own_memory or len(body_of(loop).arguments) or len(body_of(team).arguments))


def _trips(b: Builder, bounds: Sequence[Value], is_inclusive: bool) -> Value:
    """A step may be negative."""
    lower, upper, step = bounds
    distance = b.binary("subi", upper, lower)
    trips = b.add(b.binary("floordivsi", distance, step), 1) if is_inclusive else b.binary("ceildivsi", distance, step)
    return b.binary("maxsi", trips, 0)


def _lower_nest(nest: Operation) -> None:
    variables, outside, is_parallel = listed(body_of(nest).arguments), Builder.before(nest), _may_run_at_once(nest)
    bounds = [outside.cast_index(value, outside.index) for value in nest.operands]
    rank, is_inclusive = len(variables), attribute(nest, "loop_inclusive") is not None
    firsts, steps = bounds[:rank], bounds[2 * rank :]
    counts = [_trips(outside, bounds[d::rank], is_inclusive) for d in range(rank)]

    def level(b: Builder, d: int) -> None:
        def trip(inner: Builder, counter: Value, _: object = None) -> None:
            value = inner.materialize(inner.add(firsts[d], inner.mul(counter, steps[d])))
            mapping[variables[d]] = inner.cast_index(value, variables[d].type)
            level(inner, d + 1)

        if d == rank:
            for op in ops_in(body_of(nest))[:-1]:
                b.clone(op, mapping)
        elif is_parallel and not d:
            b.parallel(counts[d], trip)
        else:
            b.loop(0, counts[d], 1, trip)

    mapping: dict[Value, Value] = {}
    level(outside, 0)
    nest.erase()


def _why_not(op: Operation) -> str | None:
    if op.name in (*_WAITS, *_DECLARATIONS, "omp.terminator", "omp.yield"):
        return None
    if op.name not in (*_REGIONS, "omp.loop_nest") or len(op.regions[0].blocks) != 1:
        return "only loops, sections, tasks, critical regions and barriers can, each with one block"
    reductions = len(attribute(op, "reduction_syms") or ())
    has_others = len(body_of(op).arguments) != reductions or (op.name != "omp.task" and _variables(op)[reductions:])
    if op.name != "omp.loop_nest" and (has_others or any(attribute(op, "reduction_byref") or ())):
        return "it has private or linear variables, or reduces by reference"
    has_count = op.name == "omp.parallel" and op.attributes["operandSegmentSizes"][_COUNT]
    if has_count and not all(own.name.startswith(_SHARED_OUT) for own in ops_in(body_of(op))):
        return "it asks for a number of threads that each have work of their own, and its team will have one"
    return None


@register_pass("lower-teams")
class LowerTeams(Pass):
    """Run each OpenMP team on one thread. Its plain work-sharing loops become `scf.parallel`."""

    def run(self, program: Program) -> None:
        if not (ops := collect(program.root, lambda name: name.startswith("omp."))):
            return
        for op in ops:
            if reason := _why_not(op):
                raise BufplanError(f"'{op.name}' cannot run here: {reason}", op.location)
        declarations = {symbol_name(op): op for op in children(program.root) if op.name in _DECLARATIONS}
        for nest in collect(program.root, "omp.loop_nest"):
            _lower_nest(nest)
        for op in collect(program.root, *_REGIONS):
            _reduce(op, declarations)
            _dissolve(op)
        for op in [*collect(program.root, *_WAITS), *declarations.values()]:
            op.erase()
        program.changed()
