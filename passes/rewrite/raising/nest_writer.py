"""Writes each statement of a nest as a linalg op on memrefs.

    affine.for %i = 1 to 9 { %b[%i] = %a[%i - 1] + %a[%i + 1] }

becomes

    linalg.generic ins(subview %a[0][8], subview %a[2][8]) outs(subview %b[1][8]) { arith.addf }
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....analysis.flow.ops import ValueId
from ....analysis.flow.program import Function
from ....analysis.nests.statements import Access, Cell, Nest, Refusal, Statement, Term
from ....analysis.nests.subscripts import Loop, Subscript, Subscripts
from ....analysis.sizes.symbolic import sizes_of
from ....base.layout import Layout
from ....base.polynomial import Size, at_most, is_natural, symbols_of, usual
from ....dialect.builder import Builder, replace_op
from ....dialect.handles import Type, Value
from ....dialect.plan import IN_ORDER
from ....dialect.structured import Linear
from ..shapes.size_emitter import PolynomialEmitter, SizeEmitter

_LOOSE = ("fast", "reassoc")
"""With one of these flags, a float op does not mind its order."""


class _Whole(NamedTuple):
    memref: Value
    shape: tuple[Size, ...]


def check_reach(nest: Nest) -> None:
    """A view that is known to reach outside is invalid, though its loops may never run."""
    for access in (own for statement in nest.statements for own in (*statement.loads, *statement.stores)):
        for own, size in zip(access.subscripts or (), access.shape):
            if not access.margins and (at_most(own.first, -1) or at_most(size, own.last)):
                raise Refusal("it reaches outside a buffer")


def write_nest(function: Function, nest: Nest) -> None:
    _NestWriter(function, nest).write()


class _NestWriter:
    def __init__(self, function: Function, nest: Nest) -> None:
        self._nest, self._snapshot, self._sizes = nest, function.snapshot, sizes_of(function)
        self._b = Builder.before(nest.op.handle)
        self._emit, self._given = PolynomialEmitter(function, self._b), SizeEmitter.inside(self._snapshot, self._b)
        self._allocs: list[Value] = []
        self._cells: dict[Cell, Value] = {}
        self._views: dict[object, Value] = {}
        self._margins: dict[tuple[ValueId | Cell, tuple[Size, ...]], tuple[int, ...]] = {}
        self._padded: dict[tuple[ValueId | Cell, tuple[Size, ...]], _Whole] = {}

    def write(self) -> None:
        for loop in dict.fromkeys(loop for statement in self._nest.statements for loop in statement.loops):
            self._check_span(loop)
        self._pad()
        for statement in self._nest.statements:
            self._statement(statement)
        b = self._b
        results = [b.load(self._cells[cell], []) for cell in self._nest.results]
        for alloc in self._allocs:
            b.op("memref.dealloc", [alloc])
        for old, new in zip(self._nest.op.results, results):
            self._snapshot.values[old].replace_all_uses_with(new)
            self._snapshot.values[old] = new  # A later nest may use it.
        replace_op(self._nest.op.handle, results)
        for op in self._nest.private:
            op.handle.erase()

    def _check_span(self, loop: Loop) -> None:
        """Its trips are counted by a difference, which wraps round if the bounds are any two integers."""
        if loop.lower != 0 and any(symbol.least is None for symbol in symbols_of(loop.span)):
            b, lower, span = self._b, self._emit(loop.lower), self._emit(loop.span)
            runs, is_positive = b.compare("slt", lower, b.add(lower, span)), b.compare("sgt", span, 0)
            b.check(b.compare("eq", runs, is_positive), "the bounds of this loop are too far apart")

    def _alloc(self, shape: Sequence[Size], element: Type) -> Value:
        static, dynamic = self._b.static_and_dynamic([*map(self._emit, shape)])
        self._allocs.append(self._b.alloc(self._b.ir.MemRefType.get(static, element), dynamic))
        return self._allocs[-1]

    def _memory(self, access: Access) -> Value:
        """In the shape of the access."""
        memory = access.memory
        if isinstance(memory, Cell):
            if memory not in self._cells:
                self._b.location = memory.location
                self._cells[memory] = self._alloc(access.shape, memory.element)
            return self._cells[memory]
        if access.shape == self._sizes.shape(memory):
            return self._snapshot.values[memory]
        if (key := (memory, access.shape)) not in self._views:
            self._views[key] = self._emit.view(self._snapshot.values[memory], Layout.dense(access.shape))
        return self._views[key]

    def _pad(self) -> None:
        """A load that a condition keeps inside reads a copy with a border of zeros, which the condition then drops."""
        reaching: dict[tuple[ValueId | Cell, tuple[Size, ...]], list[Access]] = {}
        for load in (load for statement in self._nest.statements for load in statement.loads if load.margins):
            reaching.setdefault((load.memory, load.shape), []).append(load)
        for key, loads in reaching.items():
            source, inner = self._memory(loads[0]), loads[0].shape
            sides = ([*map(max, zip(*margins))] for margins in zip(*(load.margins for load in loads)))
            lows, highs = zip(*sides)
            shape = tuple(low + size + high for low, size, high in zip(lows, inner, highs))
            padded = self._alloc(shape, element := source.type.element_type)
            zero = self._b.zero(element)
            self._b.generic([], [padded], [range(len(shape))], len(shape))[1].op("linalg.yield", [zero])
            self._b.op("memref.copy", [source, self._emit.subview(padded, lows, inner, [1] * len(shape))])
            self._margins[key], self._padded[key] = lows, _Whole(padded, shape)

    def _operand(self, access: Access, loops: Sequence[Loop]) -> tuple[Value, list[Linear]]:
        """Just what it reaches, so that a subscript which is one counter tells the trips of its loop."""
        subscripts: Subscripts = access.subscripts or ()
        whole = (
            self._padded[access.memory, access.shape] if access.margins else _Whole(self._memory(access), access.shape)
        )
        shifts = self._margins[access.memory, access.shape] if access.margins else [0] * len(subscripts)
        offsets, sizes, steps, row = [], [], [], []
        for own, shift in zip(subscripts, shifts):
            is_single = len(own.terms) == 1
            offsets.append(own.offset + shift)
            sizes.append(own.terms[0][0].trips if is_single else self._extent(own))
            steps.append(own.terms[0][1] if is_single else 1)
            row.append(Linear(0, tuple((loops.index(loop), 1 if is_single else usual(c)) for loop, c in own.terms)))
        if not any(offsets) and tuple(sizes) == whole.shape and all(step == 1 for step in steps):
            return whole.memref, row
        if (key := (whole.memref, *offsets, *sizes, *steps)) not in self._views:
            self._views[key] = self._emit.subview(whole.memref, offsets, sizes, steps)
        return self._views[key], row

    def _extent(self, subscript: Subscript) -> Size:
        extent, algebra = subscript.last + 1 - subscript.offset, self._sizes.algebra
        return extent if is_natural(extent) else algebra.natural(algebra.expression(extent), usual(extent))

    def _statement(self, statement: Statement) -> None:
        b, loops = self._b, [loop for loop in statement.loops if loop.trips != 1]
        written = {(store.memory, store.subscripts): store for store in statement.stores}
        others = (load for load in statement.loads if (load.memory, load.subscripts) not in written)
        reads = {(load.memory, load.shape, load.subscripts): load for load in others if load.subscripts is not None}
        inputs = [self._operand(load, loops) for load in reads.values()]
        outputs = [self._operand(store, loops) for store in statement.stores]
        b.location = next(iter(statement.stores)).op.location
        told = {subscript.loop for _, row in (*inputs, *outputs) for subscript in row}
        if untold := [number for number in range(len(loops)) if number not in told]:  # As a pooling has its window.
            window = self._alloc([loops[number].trips for number in untold], b.integer(8))
            inputs.append((window, [Linear(0, ((number, 1),)) for number in untold]))
        values = {term: self._given(term.given) for term in statement.terms if term.given}
        gathered = {load: self._memory(load) for load in statement.loads if load.subscripts is None}
        views, rows = zip(*inputs, *outputs)
        _, body, elements = b.generic(views[: len(inputs)], views[len(inputs) :], rows, len(loops))
        read, old = dict(zip(reads, elements)), dict(zip(statement.stores, elements[len(inputs) :]))

        def loaded(term: Term, load: Access) -> Value:
            if load in gathered:
                return body.load(gathered[load], [values[index] for index in term.operands])
            if (store := written.get((load.memory, load.subscripts))) is None:
                return read[load.memory, load.shape, load.subscripts or ()]
            return old[store] if load.time < store.time else values[statement.stores[store]]

        for term in (term for term in statement.terms if term not in values):
            body.location = b.location if term.location is None else term.location
            if term.load:
                values[term] = loaded(term, term.load)
            elif term.counter:
                number = loops.index(term.counter) if term.counter in loops else None
                values[term] = (
                    body.constant(0) if number is None else body.value("linalg.index", [], b.index, dim=number)
                )
            else:
                values |= zip([term], _computed(body, term, [values[operand] for operand in term.operands]))
        body.op("linalg.yield", [values[term] for term in statement.stores.values()])


def _computed(body: Builder, term: Term, operands: list[Value]) -> Sequence[Value]:
    attributes = dict(term.attributes)
    flags = str(attributes.get("fastmath", "")).removeprefix("#arith.fastmath")
    if "fastmath" in attributes and not any(flag in flags for flag in _LOOSE):
        attributes[IN_ORDER] = body.ir.UnitAttr.get()
    return body.op(term.name, operands, [] if term.type is None else [term.type], attributes).results
