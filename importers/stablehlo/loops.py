"""StableHLO has only `while`. One that counts, as those of `scan` and `fori_loop` do, says so as an `scf.for`.

    scf.while (%i = 0) { scf.condition(%i < 8) } do { ...; scf.yield %i + 1 }

becomes

    scf.for %i = 0 to 8 { ... }
"""

from typing import NamedTuple

from ...dialect.bindings import body_of, collect, constant_of, defining_op, listed, ops_in
from ...dialect.builder import PREDICATES, Builder, replace_op
from ...dialect.handles import Operation, Value
from ...dialect.traits import traits_of

_MOST = 1 << 31  # What an index holds on any target.


class _Counter(NamedTuple):
    position: int
    values: range


def _number(value: Value) -> int | None:
    """The converter takes a scalar out of a constant tensor."""
    op = defining_op(value)
    if op and op.name == "tensor.extract" and len(op.operands) == 1:
        source = defining_op(op.operands[0])
        return source.attributes["value"][0] if source and source.name == "arith.constant" else None
    return None if (number := constant_of(value)) is None else int(number)


def _counter(loop: Operation) -> _Counter | None:
    before, body = body_of(loop), loop.regions[1].blocks[0]
    (*ops, end), states = ops_in(before), listed(before.arguments)
    test = defining_op(end.operands[0])
    is_idle = all(traits_of(op.name).pure or traits_of(op.name).blank for op in ops)
    if not is_idle or test is None or test.name != "arith.cmpi" or listed(end.operands)[1:] != states:
        return None
    counter, limit = test.operands
    if PREDICATES[test.attributes["predicate"].value] != "slt" or counter not in states:
        return None
    position = states.index(counter)
    step = defining_op(ops_in(body)[-1].operands[position])
    if step is None or step.name != "arith.addi" or step.operands[0] != body.arguments[position]:
        return None
    first, stop, stride = map(_number, (loop.operands[position], limit, step.operands[1]))
    if first is None or stop is None or stride != 1 or not 0 <= first < stop < _MOST:
        return None
    return _Counter(position, range(first, stop))


def _count(loop: Operation, counter: _Counter) -> None:
    (position, values), body, outside = counter, loop.regions[1].blocks[0], Builder.before(loop)
    type_, (*ops, end) = body.arguments[position].type, ops_in(body)

    def others(states: list[Value]) -> list[Value]:
        return states[:position] + states[position + 1 :]

    def trip(b: Builder, index: Value, states: list[Value]) -> list[Value]:
        mapping = dict(zip(others(listed(body.arguments)), states))
        mapping[body.arguments[position]] = b.cast_index(index, type_)
        for op in ops:
            b.clone(op, mapping)
        return [mapping.get(value, value) for value in others(listed(end.operands))]

    results = outside.loop(values.start, values.stop, 1, trip, others(listed(loop.operands)))
    results.insert(position, outside.constant(values.stop, type_))
    replace_op(loop, results)


def count_loops(root: Operation) -> None:
    for loop in collect(root, "scf.while"):  # Inner ones come first.
        if counter := _counter(loop):
            _count(loop, counter)
