"""Lets a loop keep its state in one buffer, where each trip would make a new one.

    scf.for iter_args(%old) { %new = memref.alloc(); ...; scf.yield %new }

becomes

    scf.for iter_args(%old) { %new = memref.alloc(); ...; memref.copy %new, %old; scf.yield %old }

A trip first copies its new buffer back into the old one. Where coalescing cannot remove that copy, it is undone: two
buffers that take turns need no more memory, and less time.
"""

import contextlib
from collections.abc import Iterator

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.lifetimes.storage import states_of
from ....analysis.sizes.symbolic import sizes_of
from ....dialect.bindings import attribute
from ....dialect.builder import Builder

_WRITE_BACK = "bufplan.write_back"


def _is_new(function: Function, value: ValueId, end: Op) -> bool:
    """Whether a trip makes the buffer under a value, and hands it on in no other way."""
    root = points_to_of(function).root[value]
    alloc, others = function.allocs.get(root), list(end.operands)
    if value in others:
        others.remove(value)
    is_shared = any(root in points_to_of(function).buffers(other) for other in others)
    return alloc is not None and alloc.block is end.block and not is_shared


def _write_back(function: Function) -> bool:
    snapshot, points_to, found = function.snapshot, points_to_of(function), False
    for loop in (loop for loop in snapshot.named("scf.for") if loop.results):
        body = loop.regions[0][0]
        end = body.ops[-1]
        for state in states_of(function, body):
            position = body.arguments.index(state) - 1
            new, is_handed_on = end.operands[position], any(points_to.root.get(v) == state for v in end.operands)
            if (
                not is_handed_on
                and _is_new(function, new, end)
                and sizes_of(function).shape(new) == sizes_of(function).shape(state)
            ):
                b, found = Builder.before(end.handle), True
                b.op("memref.copy", [snapshot.values[new], snapshot.values[state]], attributes={_WRITE_BACK: position})
                end.handle.operands[position] = snapshot.values[state]
    if found:
        function.changed()
    return found


def _undo(function: Function) -> None:
    snapshot, handed_on = function.snapshot, set()
    for copy in snapshot.named("memref.copy"):
        if (position := attribute(copy.handle, _WRITE_BACK)) is None:
            continue
        del copy.handle.attributes[_WRITE_BACK]
        (new, state), end = copy.operands, copy.block.ops[-1]
        root = points_to_of(function).root[new]
        if _is_new(function, new, end) and root not in handed_on and snapshot.types[new] == snapshot.types[state]:
            handed_on.add(root)
            end.handle.operands[position.value] = snapshot.values[new]
            copy.handle.erase()
    function.changed()


@contextlib.contextmanager
def write_backs(function: Function) -> Iterator[None]:
    found = _write_back(function)
    yield
    if found:
        _undo(function)
