"""Scalar loops in the place of linalg ops.

    linalg.exp ins(%a) outs(%b)

becomes

    scf.for %i = 0 to %n { memref.store exp(%a[%i]), %b[%i] }
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from ...analysis.aliases.overlap import Hazards, Overlaps, structured_ops
from ...analysis.flow.program import Program
from ...dialect.bindings import body_of, collect, constant_of, defining_op, ir_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from ...dialect.structured import Structured
from ...dialect.traits import traits_of
from ...dialect.types import is_memref
from ...kernels.loop_emitter import LoopEmitter, stride_keys
from .._base import Pass, option, register_pass
from ..rewrite.linalg.sum_loops import expand_sums


def loop_order(op: Structured, hazards: Hazards) -> list[int]:
    """Major to minor in the first output. Reductions keep their order, and go outside loops with smaller strides."""
    if not op.is_pure or hazards.certain or (hazards.suspects and not hazards.callers_duty):
        return list(range(op.loops))
    strides = [[0] * op.loops for _ in op.maps]
    for row, map_, operand in zip(strides, op.maps, op.op.operands):
        for subscript, stride in zip(map_, stride_keys(operand) if map_ else ()):
            for loop, coefficient in subscript.terms:
                row[loop] += coefficient * stride
    outputs = op.maps[op.inputs :]
    parallel = [d for d in range(op.loops) if all(any(s.loop == d for s in map_) for map_ in outputs)]
    order = sorted(parallel, key=lambda d: -strides[op.inputs][d])
    earliest = 0
    for loop in (d for d in range(op.loops) if d not in parallel):
        at = len(order)
        while at > earliest and max(row[order[at - 1]] for row in strides) < max(row[loop] for row in strides):
            at -= 1
        order.insert(at, loop)
        earliest = at + 1
    return order


def _hoist(load: Operation, loops: int) -> None:
    """Out of the innermost of so many loops, as far as its indices allow. LLVM cannot tell that no store changes it."""
    _, *indices = load.operands
    constants = [op for op in map(defining_op, indices) if op and op.name == "arith.constant"]
    varying = [index for index in indices if constant_of(index) is None]
    for _ in range(loops):
        loop = load.parent
        if loop is None or any(_is_made_in(loop, index) for index in varying):
            return
        for op in [*(constant for constant in constants if constant.parent == loop), load]:
            op.move_before(loop)


def _is_made_in(loop: Operation, value: Value) -> bool:
    maker = defining_op(value)
    return value.owner == body_of(loop) if maker is None else maker.parent == loop


def _emit_iteration(op: Structured, unchanging: list[int], indices: list[Value]) -> None:
    b, operands = Builder.here(ir_of(op.op)), list(op.op.operands)
    places = [[subscript.at(b, indices) for subscript in map_] for map_ in op.maps]
    elements = {i: b.load(v, places[i]) if is_memref(v.type) else v for i, v in enumerate(operands) if op.reads(i)}
    for load in filter(None, (defining_op(elements[i]) for i in unchanging)):
        _hoist(load, op.loops)
    mapping = {argument: elements[i] for i, argument in enumerate(op.arguments) if i in elements}
    copies = [b.clone(inner, mapping) for inner in op.body[:-1]]
    yielded = [mapping.get(value, value) for value in op.body[-1].operands] if op.body else [elements[0]]
    for i, value in enumerate(yielded, op.inputs):
        b.store(value, operands[i], places[i])
    holders = [copy for copy in copies if copy.name == "linalg.index" or len(copy.regions)]
    for counter in [counter for holder in holders for counter in collect(holder, "linalg.index")]:
        replace_op(counter, [indices[counter.attributes["dim"].value]])


def _lookup_indices(op: Structured, hazards: Hazards) -> list[int]:
    """The inputs of an op that looks into a table, and cannot change them. With those hoisted, rows are vectorized."""
    kinds = [traits_of(step.name) for step in op.body if not traits_of(step.name).pure]
    only_looks = any(kind.reads_only for kind in kinds) and all(kind.reads_only or kind.asserts for kind in kinds)
    if not only_looks or hazards.certain or hazards.suspects:
        return []
    return [i for i in range(op.inputs) if op.reads(i) and op.covers(i) and is_memref(op.op.operands[i].type)]


def emit_loops(op: Structured, hazards: Hazards, index_width: int) -> None:
    operands = list(op.op.operands)
    memrefs = [value for value in operands if is_memref(value.type)]
    extents = [(operands[operand], dimension) for operand, dimension in map(op.form.size_source, range(op.loops))]
    emitter = LoopEmitter(*memrefs, index_width=index_width, extents=extents, order=loop_order(op, hazards))
    with Builder.before(op.op).point, op.op.location:
        emitter.emit(partial(_emit_iteration, op, _lookup_indices(op, hazards)))
    op.op.erase()


@register_pass("emit-loops")
@dataclass(frozen=True)
class EmitLoops(Pass):
    """Turn linalg ops and copies on memrefs into scalar loops, nested in the order of their layout."""

    index_width: Literal[32, 64] = option(64, "bits in a loop counter")
    trust_parallel: bool = option(
        True, "take two arguments of an entry not to overlap in an op that is declared parallel"
    )

    def run(self, program: Program) -> None:
        if expand_sums(program.root):
            program.changed()
        overlaps = Overlaps(program)
        for op, hazards in [(op, overlaps.hazards(op)) for op in structured_ops(program.root)]:
            trusted = hazards._replace(callers_duty=hazards.callers_duty and self.trust_parallel)
            emit_loops(op, trusted, self.index_width)
            program.statistics["loop nests"] += 1
        program.changed()
