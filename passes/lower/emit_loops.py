from dataclasses import dataclass
from typing import Literal

from ...analysis.overlap import Hazards
from ...analysis.program import Program
from ...dialect.bindings import Value, collect
from ...dialect.builder import Builder
from ...dialect.structured import Structured
from ...dialect.types import is_memref
from ...kernels.loop_emitter import counting_builder, emit_nest, stride_keys
from ...kernels.memref_ops import structured_ops
from .._base import Pass, option, register_pass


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


def emit_loops(op: Structured, hazards: Hazards, index_width: int) -> None:
    operands, start = list(op.op.operands), Builder.before(op.op)
    builder = counting_builder(start.point, start.location, [v for v in operands if is_memref(v.type)], index_width)

    def body(counting: Builder, indices: list[Value]) -> None:
        b = Builder(counting.point, counting.location)
        subscripts = [
            [b.materialize(b.dot((indices[d] for d, _ in s.terms), (c for _, c in s.terms), s.constant)) for s in map_]
            for map_ in op.maps
        ]
        elements = {
            i: b.load(operand, subscripts[i]) if is_memref(operand.type) else operand
            for i, operand in enumerate(operands)
            if op.reads(i)
        }
        mapping = {argument: elements[i] for i, argument in enumerate(op.arguments) if i in elements}
        for inner in op.body[:-1]:
            if inner.name == "linalg.index":
                mapping[inner.result] = indices[inner.attributes["dim"].value]
            else:
                copy = b.clone(inner, mapping)
                for index in collect(copy, "linalg.index".__eq__) if len(copy.regions) else ():
                    index.result.replace_all_uses_with(indices[index.attributes["dim"].value])
                    index.erase()
        yielded = [mapping.get(value, value) for value in op.body[-1].operands] if op.body else [elements[0]]
        for i, value in enumerate(yielded, op.inputs):
            b.store(value, operands[i], subscripts[i])

    sizes = [builder.dim(operands[o], d) for o, d in map(op.size_source, range(op.loops))]
    emit_nest(builder, sizes, loop_order(op, hazards), body)
    op.op.erase()


@register_pass("emit-loops")
@dataclass(frozen=True)
class EmitLoops(Pass):
    """Turn linalg ops and copies on memrefs into scalar loops, nested in the order of their layout."""

    index_width: Literal[32, 64] = option(64, "bits in a loop counter")

    def run(self, program: Program) -> None:
        for op, hazards in structured_ops(program):
            emit_loops(op, hazards, self.index_width)
            program.statistics["loop nests"] += 1
        program.changed()
