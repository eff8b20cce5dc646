"""`bufplan.sum` to upstream ops, and back.

    linalg.generic ["parallel", "reduction"] { narrow("bufplan.sum"(%start, %term)) }

becomes

    linalg.generic ["parallel"] { narrow(scf.for iter_args(%sum = %start) { arith.addi %sum, %term }) }

In upstream's form, the linalg op has only its parallel loops. Its reductions are a nest of `scf.for` in its body, which
loads the terms. Every flow lowers that rightly, and `emit-kernels` reads the one op out of it again.
"""

from typing import cast

from ....base.errors import BufplanError
from ....dialect.bindings import attribute, body_of, collect, constant_of, defining_op, has_uses
from ....dialect.builder import Builder
from ....dialect.handles import Operation, Value
from ....dialect.loops import for_bounds
from ....dialect.plan import SUM
from ....dialect.structured import Linear, Structured, pass_on_attributes
from ....dialect.traits import traits_of
from ....dialect.types import is_memref

_MARK = "narrowed_sum"
"""On the outermost loop. It only says where to look: the loops themselves are checked."""


class _Expansion:
    def __init__(self, op: Structured, total: Operation) -> None:
        self._op, self._total, self._operands = op, total, list(op.op.operands)
        parallel = sorted(s.loop for s in op.maps[-1] if s.loop is not None)
        self._number = {loop: position for position, loop in enumerate(parallel)}
        self._reductions = [loop for loop in range(op.loops) if loop not in self._number]

    def write(self) -> None:
        op, b = self._op, Builder.before(self._op.op)
        outer = [i for i, map_ in enumerate(op.maps) if all(d in self._number for s in map_ for d, _ in s.terms)]
        maps = [
            [Linear(s.constant, tuple((self._number[d], c) for d, c in s.terms)) for s in op.maps[i]] for i in outer
        ]
        *inputs, output = (self._operands[i] for i in outer)
        new, body, elements = b.generic(inputs, [output], maps, len(self._number))
        indices = {loop: body.value("linalg.index", [], b.index, dim=d) for loop, d in self._number.items()}
        known = {op.arguments[i]: element for i, element in zip(outer, elements)}
        start = self._compute(body, self._total.operands[0], known, indices)
        known[self._total.result] = self._loops(body, self._reductions, start, known, indices)
        if self._reductions:
            cast(Operation, defining_op(known[self._total.result])).attributes[_MARK] = b.ir.UnitAttr.get()
        body.op("linalg.yield", [self._compute(body, op.body[-1].operands[0], known, indices)])
        pass_on_attributes(op.op, new)
        op.op.erase()

    def _loops(
        self, b: Builder, loops: list[int], start: Value, known: dict[Value, Value], indices: dict[int, Value]
    ) -> Value:
        if not loops:
            return b.binary("addi", start, self._compute(b, self._total.operands[1], dict(known), indices))

        def trip(inner: Builder, index: Value, carried: list[Value]) -> list[Value]:
            return [self._loops(inner, loops[1:], carried[0], known, indices | {loops[0]: index})]

        operand, dimension = self._op.form.size_source(loops[0])
        return b.loop(0, b.dim(self._operands[operand], dimension), 1, trip, [start])[0]

    def _compute(self, b: Builder, value: Value, known: dict[Value, Value], indices: dict[int, Value]) -> Value:
        """Copies the ops of the body that a value needs, and that are not `known` yet."""
        op = self._op
        operands, needed = op.needed_for([value], known)
        try:
            for i in (i for i in operands if op.arguments[i] not in known):
                known[op.arguments[i]] = b.load(self._operands[i], [s.at(b, indices) for s in op.maps[i]])
            for inner in needed:
                if inner.name == "linalg.index":
                    known[inner.result] = indices[inner.attributes["dim"].value]
                else:
                    b.clone(inner, known)
        except KeyError:
            raise BufplanError(f"only the term of a '{SUM}' may depend on a reduction", op.op.location) from None
        return known.get(value, value)


def expand_sums(root: Operation) -> int:
    """Those on memrefs. Returns how many there were."""
    count = 0
    for total in collect(root, SUM):
        op = Structured.of(cast(Operation, total.parent))
        has_one = op is not None and len(collect(op.op, SUM)) == 1 and len(op.maps) == op.inputs + 1
        if op is None or not has_one or not op.is_pure or op.reads(op.inputs) or not op.covers(op.inputs):
            raise BufplanError(f"a '{SUM}' stands alone in a pure linalg op with one unread output", total.location)
        if not len(op.op.results):
            _Expansion(op, total).write()
            count += 1
    return count


def _trips(loop: Operation) -> int:
    """Zero unless it counts from zero to a constant, one by one."""
    values = bounds.static if (bounds := for_bounds(loop)) else None
    return len(values) if values and (values.start, values.step) == (0, 1) else 0


def _nest(outermost: Operation) -> list[Operation] | None:
    """The loops, if each counts from zero to a constant, and only hands one value to the next."""
    loops = [outermost]
    while True:
        loop, body = loops[-1], body_of(loops[-1])
        if not _trips(loop) or len(loop.results) != 1:
            return None
        last = defining_op(list(body.operations)[-1].operands[0])
        users = [use.owner.operation for use in body.arguments[1].uses]
        if last is None or users != [last] or len(list(last.result.uses)) != 1:
            return None
        if last.name != "scf.for":
            return loops if last.name == "arith.addi" else None
        loops.append(last)


def _subscript(index: Value, counters: dict[Value, int]) -> Linear | None:
    if index in counters:
        return Linear(0, ((counters[index], 1),))
    if (number := constant_of(index)) is not None:
        return Linear(int(number), ())
    op = defining_op(index)
    if op is None or op.name not in ("arith.addi", "arith.muli"):
        return None
    left, right = (_subscript(operand, counters) for operand in op.operands)
    if left is None or right is None:
        return None
    if op.name == "arith.addi":
        return Linear(left.constant + right.constant, left.terms + right.terms)
    scaled = Linear(left.constant * right.constant, tuple((d, c * right.constant) for d, c in left.terms))
    return scaled if not right.terms and right.constant > 0 else None


def _contract(op: Structured, loops: list[Operation]) -> bool:
    ops = [inner for inner in collect(op.op, bool)[:-1] if inner.name not in ("scf.for", "scf.yield")]
    counters = {inner.result: inner.attributes["dim"].value for inner in ops if inner.name == "linalg.index"}
    counters |= {body_of(loop).arguments[0]: number for number, loop in enumerate(loops, op.loops)}
    loads = [inner for inner in ops if inner.name == "memref.load"]
    is_pure = all(inner in loads or (traits_of(inner.name).pure and not len(inner.regions)) for inner in ops)
    if not is_pure or len(collect(op.op, "scf.for")) != len(loops):
        return False
    sizes = (*op.sizes, *map(_trips, loops))
    maps = []
    for load in loads:
        memref, *indices = load.operands
        map_ = tuple(filter(None, (_subscript(index, counters) for index in indices)))
        fit = (s.loop is None or sizes[s.loop] == size for s, size in zip(map_, memref.type.shape))
        if len(map_) < len(indices) or not all(fit):
            return False
        maps.append(map_)
    b, operands = Builder.before(op.op), list(op.op.operands)
    extents = b.value("ub.poison", [], b.ir.MemRefType.get(sizes[op.loops :], b.integer(8)))  # Only its shape matters.
    maps.append(tuple(Linear(0, ((loop, 1),)) for loop in range(op.loops, len(sizes))))
    inputs = [*(load.operands[0] for load in loads), extents, *operands[:-1]]
    new, body, elements = b.generic(inputs, operands[-1:], [*maps, *op.maps], len(sizes))
    mapping = dict(zip((load.result for load in loads), elements)) | dict(zip(op.arguments, elements[len(maps) :]))
    mapping |= {index: body.value("linalg.index", [], b.index, dim=loop) for index, loop in counters.items()}
    carried = body_of(loops[-1]).arguments[1]
    for inner in (inner for inner in ops if not len(inner.results) or inner.results[0] not in mapping):
        if carried in list(inner.operands):
            parts = loops[0].operands[3], next(operand for operand in inner.operands if operand != carried)
            mapping[loops[0].result] = body.value(SUM, [mapping.get(part, part) for part in parts])
        else:
            body.clone(inner, mapping)
    for inner in reversed(list(body_of(new).operations)[:-1]):
        if not any(map(has_uses, inner.results)):
            inner.operation.erase()
    pass_on_attributes(op.op, new)
    op.op.erase()
    return True


def contract_sums(root: Operation) -> int:
    """Undoes `expand_sums`, where the loops are still as it wrote them. Returns how often."""
    count = 0
    for outermost in [loop for loop in collect(root, "scf.for") if attribute(loop, _MARK) is not None]:
        op, loops = Structured.of(cast(Operation, outermost.parent)), _nest(outermost)
        if op is not None and loops is not None and len(op.maps) == op.inputs + 1 and op.is_elementwise:
            is_plain = is_memref(op.op.operands[op.inputs].type) and not op.reads(op.inputs)
            count += is_plain and _contract(op, loops)
    return count
