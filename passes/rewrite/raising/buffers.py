"""Turns the buffers of a block into tensors, and its linalg ops into ops on those.

    %t = memref.alloc()
    linalg.exp ins(%argument) outs(%t)
    other(%t)

becomes

    %t = linalg.exp ins(bufferization.to_tensor %argument) outs(tensor.empty())
    other(bufferization.to_buffer %t)

An op that stays on memrefs reads the buffer of a tensor. If it writes, it gets a buffer of its own, which is never
written again once a tensor stands for it. The passes on memrefs later remove the copies between the two.
"""

from ....analysis.aliases.apart import MARK_THEM, changes_shared_memory, constant_buffers
from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Block, Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.nests.paths import Leg
from ....analysis.nests.subscripts import LOADS, STORES, indices_of, memref_of
from ....analysis.nests.tensors import Raisable
from ....analysis.sizes.reader import SizeExpressions
from ....analysis.sizes.symbolic import first_checked, sizes_of
from ....base.accesses import WRITE
from ....base.polynomial import Size
from ....dialect.bindings import attribute, collect, listed
from ....dialect.builder import Builder, replace_op
from ....dialect.handles import Value
from ....dialect.locations import add_note
from ....dialect.plan import NOT_RAISED
from ....dialect.structured import pass_on_attributes
from ..frees.heap import mark
from ..shapes.plain_shapes import reshaped_tensor
from ..shapes.size_emitter import PolynomialEmitter, SizeEmitter
from .contents import Box, Contents, Piece


def raise_buffers(function: Function, block: Block) -> tuple[int, list[Op]]:
    """Returns how many go, and the ops to erase. The blocks inside must have been raised."""
    raisable = Raisable(function, block)
    for op in raisable.aliased:
        if any(buffer in function.snapshot.arguments for buffer in raisable.buffers(op, written=True)):
            add_note(op.handle, NOT_RAISED, f"it writes an argument that others may overlap; {MARK_THEM}")
    return len(raisable.own), _Raiser(function, block, raisable).run() if raisable.own else []


def _box(leg: Leg) -> Box:
    return Box(leg.offsets, leg.sizes, leg.steps)


class _Raiser:
    def __init__(self, function: Function, block: Block, raisable: Raisable) -> None:
        self._function, self._snapshot, self._block, self._raisable = function, function.snapshot, block, raisable
        self._sizes, self._points_to = sizes_of(function), points_to_of(function)
        self._plain = SizeExpressions(function, through_arithmetic=False)
        self._emit = PolynomialEmitter(function, Builder.before(block.ops[0].handle))
        self._contents: dict[ValueId, Contents] = {}
        self._memory: dict[ValueId, Value] = {}
        """For each own buffer that no tensor stands for at present, the memref that has its contents."""

    @property
    def _b(self) -> Builder:
        return self._emit.builder

    def run(self) -> list[Op]:
        gone = [op for op in self._block.ops if op.name == "memref.get_global"]
        own, root_of = self._raisable.own, self._points_to.root.get
        for op in self._block.ops:
            self._emit.move_to(Builder.before(op.handle))
            roots = {root_of(value) for value in (*op.operands, *op.results)}
            if op.traits.view or op.name in ("memref.alloc", "memref.dealloc"):
                is_gone = not own.isdisjoint(roots)
            elif op.name == "memref.dim":
                is_gone = not own.isdisjoint(roots) and self._measure(op)
            else:
                is_gone = op in self._raisable.ops and self._raise(op)
            if is_gone:
                gone.append(op)
            elif not op.traits.view and op.name not in ("memref.alloc", "memref.dealloc"):
                self._keep(op)
        return gone

    def _replace(self, value: ValueId, new: Value) -> None:
        self._snapshot.values[value].replace_all_uses_with(new)
        self._snapshot.values[value] = new

    def _measure(self, op: Op) -> bool:
        size = self._plain.number(op.results[0])
        if is_known := size.name != "value" or size.detail[0] not in (op.results[0], op.operands[0]):
            self._replace(op.results[0], SizeEmitter.inside(self._snapshot, self._b)(size))
        return is_known

    # Tensors

    def _to_tensor(self, buffer: ValueId, memref: Value) -> Value:
        """A constant is one again, so that it can be folded and packed. Arguments that never change come first."""
        function, b = self._function, self._b
        type_ = b.ir.RankedTensorType.get(memref.type.shape, memref.type.element_type)
        constant = constant_buffers(function).get(buffer)
        contents = None if constant is None else attribute(constant, "initial_value")
        if contents is not None and getattr(contents, "type", None) == type_:
            return b.value("arith.constant", [], type_, value=contents)
        if buffer in self._snapshot.arguments and not changes_shared_memory(function):
            b = Builder.before(first_checked(self._snapshot).handle, b.location)
        return b.value("bufferization.to_tensor", [memref], type_, restrict=b.ir.UnitAttr.get())

    def _contents_of(self, buffer: ValueId, is_read: bool = True) -> Contents:
        if buffer not in self._contents:
            is_own, first = buffer in self._raisable.own, None
            memref = self._memory.pop(buffer, None) if is_own else self._snapshot.values[buffer]
            if memref is not None and is_read:
                first = self._to_tensor(buffer, memref)
            shape, element = self._sizes.shape(buffer), self._snapshot.types[buffer].element_type
            self._contents[buffer] = Contents(self._emit, shape, element, first)
        return self._contents[buffer]

    def _read(self, memref: ValueId) -> Value:
        buffer, (first, *others) = self._raisable.path(memref)
        contents = self._contents_of(buffer)
        contents.see_as(first.shape)
        tensor, shape = contents.read(_box(first)), first.sizes
        for leg in others:
            tensor, shape = self._emit.slice(self._reshaped(tensor, shape, leg.shape), *_box(leg)), leg.sizes
        return self._like(self._reshaped(tensor, shape, self._sizes.shape(memref)), memref)

    def _reshaped(self, tensor: Value, old: tuple[Size, ...], new: tuple[Size, ...]) -> Value:
        return tensor if old == new else reshaped_tensor(self._emit, tensor, old, new)

    def _like(self, tensor: Value, memref: ValueId) -> Value:
        type_ = self._snapshot.types[memref]
        return self._b.cast_tensor(tensor, self._b.ir.RankedTensorType.get(type_.shape, type_.element_type))

    def _write(self, memref: ValueId, value: Value, is_fill: bool = False) -> None:
        buffer, (leg,) = self._raisable.path(memref)
        if not is_fill:
            value = self._reshaped(value, self._sizes.shape(memref), leg.sizes)
        self._contents_of(buffer, leg != Leg.whole(leg.shape)).write(Piece(_box(leg), value, is_fill), leg.shape)

    def _raise(self, op: Op) -> bool:
        if op.name in STORES:
            self._write(memref_of(op), op.handle.operands[0], is_fill=True)
        elif op.name in LOADS:
            if self._raisable.path(memref_of(op)).buffer in self._memory:
                return False
            indices = map(SizeEmitter.inside(self._snapshot, self._b), indices_of(op, self._plain))
            operands = [self._read(memref_of(op)), *indices]
            self._replace(op.results[0], self._b.value("tensor.extract", operands, op.handle.result.type))
        else:
            self._raise_linalg(op)
        return True

    def _filler(self, op: Op) -> Value | None:
        structured = self._function.structured[op]
        if not structured.is_fill or len(structured.body) != 1:
            return None
        yielded = structured.body[0].operands[0]
        return op.handle.operands[structured.arguments.index(yielded)] if yielded in structured.arguments else yielded

    def _raise_linalg(self, op: Op) -> None:
        structured, snapshot, b = self._function.structured[op], self._snapshot, self._b
        count, maps = structured.inputs, structured.maps
        outputs = op.operands[count : len(maps)]
        if (filler := self._filler(op)) is not None:
            return self._write(outputs[0], filler, is_fill=True)
        if structured.is_plain_copy and snapshot.is_memref[op.operands[0]]:
            source, target = (self._sizes.shape(value) for value in op.operands[:2])
            # A tensor that stands for another's buffer would change with that.
            if self._raisable.path(op.operands[0]).buffer in self._raisable.own and source == target:
                return self._write(outputs[0], self._read(op.operands[0]))

        def blank(value: ValueId) -> Value:
            sizes, element = map(self._emit, self._sizes.shape(value)), snapshot.types[value].element_type
            return self._like(b.empty([*sizes], element), value)

        def operand(position: int) -> Value:
            value = op.operands[position]
            if not snapshot.is_memref[value]:
                return op.handle.operands[position]
            is_needed = structured.reads(position) or (position >= count and not structured.spans(position))
            return self._read(value) if is_needed else blank(value)

        gathered = {snapshot.values[v]: self._read(v) for v in op.operands[len(maps) :] if snapshot.is_memref[v]}
        operands = [*map(operand, range(len(maps)))]
        # What is updated element by element becomes an input, since only those are fused.
        updated = [i for i in range(count, len(maps)) if structured.reads(i) and structured.spans(i)]
        inputs = [*range(count), *updated]
        inits = [blank(op.operands[i]) if i in updated else operands[i] for i in range(count, len(maps))]
        rows = [*(maps[i] for i in inputs), *maps[count:]]
        new, body, elements = b.generic([operands[i] for i in inputs], inits, rows, structured.loops)
        mapping = dict(zip(structured.arguments[count:], elements[len(inputs) :]))
        mapping |= {structured.arguments[i]: element for i, element in zip(inputs, elements) if structured.body}
        for inner in structured.body:
            body.clone(inner, mapping)
        if structured.body:
            pass_on_attributes(op.handle, new)
        else:
            body.op("linalg.yield", elements[:1])
        for load in collect(new, "memref.load") if gathered else ():
            memref, *indices = listed(load.operands)
            element = Builder.before(load).value("tensor.extract", [gathered[memref], *indices], load.result.type)
            replace_op(load, [element])
        for output, result in zip(outputs, new.results):
            self._write(output, result)

    # Memrefs

    def _materialize(self, tensor: Value, memref: Value) -> None:
        b, unit = self._b, self._b.ir.UnitAttr.get()
        source = b.cast_tensor(tensor, b.ir.RankedTensorType.get(memref.type.shape, memref.type.element_type))
        b.op("bufferization.materialize_in_destination", [source, memref], attributes={"writable": unit})

    def _whole(self, buffer: ValueId) -> Value:
        contents, shape = self._contents_of(buffer), self._sizes.shape(buffer)
        whole = self._reshaped(contents.read(contents.base.box), contents.shape, shape)
        return self._like(whole, buffer)

    def _is_only_shown(self, buffer: ValueId, user: Op, written: set[ValueId]) -> bool:
        """Whether the buffer of its tensor will do for an op that stays."""
        is_read = buffer not in written and user.name != "func.return"
        return is_read and buffer not in self._memory and not self._contents_of(buffer).is_blank

    def _in_memory(self, buffer: ValueId) -> Value:
        if buffer in self._memory:
            return self._memory[buffer]
        b, alloc = self._b, self._function.allocs[buffer].handle
        memref = self._memory[buffer] = b.clone(alloc, {}).result
        mark(memref.owner)
        if buffer in self._contents:
            if not self._contents[buffer].is_blank:
                self._materialize(self._whole(buffer), memref)
            del self._contents[buffer]
        return memref

    def _flush(self, buffer: ValueId) -> None:
        """A deferred buffer gets the pieces that have been written."""
        contents, memref = self._contents[buffer], self._snapshot.values[buffer]
        if contents.pieces and contents.shape != self._sizes.shape(buffer):
            self._materialize(self._whole(buffer), memref)
        elif contents.pieces and contents.is_covered:
            self._materialize(contents.read(contents.base.box), memref)
        else:
            for piece, tensor in [(piece, contents.tensor(piece)) for piece in contents.pieces]:
                self._materialize(tensor, self._emit.subview(memref, *piece.box))

    def _keep(self, op: Op) -> None:
        snapshot, points_to, own = self._snapshot, self._points_to, self._raisable.own
        inside = snapshot.within(op)
        modes = [(v, mode) for inner in inside for v, mode in zip(inner.operands, points_to.modes(inner))]
        written = {points_to.root[value] for value, mode in modes if mode & WRITE and value in points_to.root}
        used = [value for value in snapshot.inputs_of(op) if value in points_to.root]
        touched = dict.fromkeys(points_to.root[value] for value in used)
        is_last = op is self._block.ops[-1]
        flushed = [b for b in self._contents if b in self._raisable.deferred and (is_last or b in touched)]
        shown = {b: self._whole(b) for b in touched if b in own and self._is_only_shown(b, op, written)}
        mapping = {snapshot.values[b]: self._in_memory(b) for b in touched if b in own and b not in shown}
        for buffer in flushed:
            self._flush(buffer)
        for buffer, tensor in shown.items():  # Last, since to put another together may overwrite one of these.
            type_, unit = snapshot.types[buffer], self._b.ir.UnitAttr.get()
            mapping[snapshot.values[buffer]] = self._b.value("bufferization.to_buffer", [tensor], type_, read_only=unit)
        for value in (value for value in used if points_to.root[value] in own):
            self._view_again(value, mapping)
        Builder.remap(op.handle, mapping)
        may_write = written - own or any(map(points_to.has_hidden_effects, inside))
        for buffer in [b for b, contents in self._contents.items() if b not in own]:
            if buffer in flushed or (may_write and not self._contents[buffer].pieces):
                del self._contents[buffer]

    def _view_again(self, view: ValueId, mapping: dict[Value, Value]) -> None:
        if self._snapshot.values[view] not in mapping and (op := self._snapshot.defining_op(view)):
            self._view_again(op.operands[0], mapping)
            self._b.clone(op.handle, mapping)
