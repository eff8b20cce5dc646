"""Writes a group of fused ops as one `linalg.generic`.

    %t = linalg.generic ins(%x) { math.exp }
    %y = linalg.generic ins(%t, %b) { arith.addf }

becomes

    %y = linalg.generic ins(%x, %b) { math.exp; arith.addf }
"""

from collections.abc import Sequence

from ....analysis.flow.ops import ValueId
from ....analysis.flow.program import Function
from ....analysis.tensors.fusion import Fusion, Group, Member, Read
from ....analysis.tensors.loop_space import Subscript, Subscripts
from ....dialect.bindings import attribute
from ....dialect.builder import Builder, Index
from ....dialect.handles import Attribute, Operation, Type, Value
from ....dialect.plan import SUM
from ....dialect.structured import Linear, pass_on_attributes
from ..erasing import erase_unused
from ..shapes.size_emitter import PolynomialEmitter


def write_groups(function: Function, fusion: Fusion) -> None:
    """The producers that nothing needs any more are left for `simplify` to erase."""
    replaced = []
    for group in fusion.groups():
        if values := _GroupWriter(function, fusion, group).write():
            for old, new in values.items():
                old.replace_all_uses_with(new)
            replaced.append(group.root)
            function.program.statistics["producers fused"] += len(group.members) - 1
    erase_unused(replaced)
    function.changed()


class _GroupWriter:
    """Each dimension of each operand gets one loop at most: operands are expanded, and results collapsed again."""

    def __init__(self, function: Function, fusion: Fusion, group: Group) -> None:
        self._function, self._fusion, self._group = function, fusion, group
        self._snapshot, self._space = function.snapshot, group.space
        self._root = function.structured[group.root]
        self._loops = group.space.loops
        self._b = Builder.before(group.root.handle)
        self._emit_size = PolynomialEmitter(function, self._b)
        leaves = group.leaves
        self._splats = {leaf: splat for leaf in leaves if (splat := self._splat(leaf.value)) is not None}
        self._leaves = [leaf for leaf in leaves if leaf not in self._splats]

    def _splat(self, value: ValueId) -> Attribute | None:
        maker, ir = self._snapshot.defining_op(value), self._b.ir
        if maker is None or maker.name != "arith.constant":
            return None
        elements = attribute(maker.handle, "value")
        is_dense = isinstance(elements, ir.DenseIntElementsAttr | ir.DenseFPElementsAttr)
        return elements.get_splat_value() if elements is not None and is_dense and elements.is_splat else None

    def write(self) -> dict[Value, Value]:
        """The values that stand for the root's needed results. There are none if the root is as good as it is."""
        outputs, root = self._group.outputs, self._group.root.handle
        old = [root.results[position - self._root.inputs] for position in outputs]
        if self._only_forwards():
            new = [self._expanded(self._leaves[0])]
        elif self._gains():
            new = self._fused()
        else:
            return {}
        return {o: self._collapsed(n, subscripts, o.type) for o, n, subscripts in zip(old, new, outputs.values())}

    def _fused(self) -> list[Value]:
        outputs = [(self._init(position, at), at) for position, at in self._group.outputs.items()]
        inputs = [(self._expanded(leaf), leaf.subscripts) for leaf in self._leaves]
        sized = {loop for _, subscripts in (*inputs, *outputs) for loop in self._swept(subscripts)}
        if unsized := tuple((loop,) for loop in self._loops if loop not in sized):
            inputs.append((self._shaped_like(unsized), unsized))
        op, inner, arguments = self._generic(inputs, outputs, self._loops)
        self._emit_size.move_to(Builder.before(op))  # The body may need sizes too.
        inner.op("linalg.yield", self._body(inner, arguments[: len(self._leaves)], arguments[len(inputs) :]))
        pass_on_attributes(self._group.root.handle, op)
        return list(op.results)

    def _only_forwards(self) -> bool:
        """Whether the group copies one tensor as it is. Where buffers may change, such a copy keeps the old value."""
        copies = all(self._function.structured[member.op].is_copy for member in self._group.members)
        if not copies or len(self._leaves) != 1 or self._fusion.has_barriers:
            return False
        (written,) = self._group.outputs.values()
        return self._dimensions(self._leaves[0].subscripts) == self._dimensions(written)

    def _gains(self) -> bool:
        group = self._group
        became_static = any(old < 0 and isinstance(new, int) for old, new in zip(self._root.sizes, self._space.sizes))
        lost_outputs = len(group.outputs) < len(group.root.results)
        return len(group.members) > 1 or bool(self._splats) or became_static or lost_outputs

    def _swept(self, subscripts: Subscripts) -> list[int]:
        return [loop for s in self._space.current(subscripts) if not isinstance(s, Linear) for loop in s]

    def _dimensions(self, subscripts: Subscripts) -> list[Subscript]:
        """The subscripts after expansion."""
        return [part for parts in self._groups(subscripts) for part in parts]

    def _groups(self, subscripts: Subscripts) -> list[list[Subscript]]:
        current = self._space.current(subscripts)
        return [[s] if isinstance(s, Linear) or not s else [(loop,) for loop in s] for s in current]

    def _size(self, subscript: Subscript, otherwise: int) -> int:
        static = None if isinstance(subscript, Linear) else self._space.static_size(subscript)
        return otherwise if static is None else static

    def _tensor_type(self, shape: Sequence[int], element: Type) -> Type:
        return self._b.ir.RankedTensorType.get(list(shape), element)

    def _types(self, subscripts: Subscripts, like: Type) -> tuple[Type, Type]:
        """The collapsed and the expanded type, as static as the loops allow."""
        dynamic = self._b.ir.ShapedType.get_dynamic_size()
        collapsed, expanded = [], []
        for whole, parts, size in zip(self._space.current(subscripts), self._groups(subscripts), like.shape):
            known = size if len(parts) == 1 else dynamic
            collapsed.append(self._size(whole, known))
            expanded += [self._size(part, known) for part in parts]
        return self._tensor_type(collapsed, like.element_type), self._tensor_type(expanded, like.element_type)

    def _dynamic_sizes(self, subscripts: Subscripts, type_: Type, source: Value) -> list[Value]:
        parts = [(d, part) for d, group in enumerate(self._groups(subscripts)) for part in group]
        dynamic = ((d, part) for (d, part), size in zip(parts, type_.shape) if size < 0)
        sizes = (self._b.dim(source, d) if isinstance(s, Linear) else self._trips(s[0]) for d, s in dynamic)
        return [*map(self._b.materialize, sizes)]

    def _reassociation(self, subscripts: Subscripts) -> list[int]:
        return [len(parts) for parts in self._groups(subscripts)]

    def _trimmed(self, value: Value, subscripts: Subscripts) -> Value:
        """A window may be left with one loop, and a dimension with such a subscript must end where the loop does."""
        loops = [subscript.loop if isinstance(subscript, Linear) else None for subscript in subscripts]
        ends = {d: loop for d, loop in enumerate(loops) if loop is not None}
        if all(self._space.sizes[loop] == value.type.shape[d] for d, loop in ends.items()):
            return value
        sizes = [self._trips(ends[d]) if d in ends else self._b.dim(value, d) for d in range(len(loops))]
        return self._b.leading_part(value, sizes)

    def _trips(self, loop: int) -> Index:
        return self._emit_size(self._space.sizes[loop])

    def _expanded(self, read: Read) -> Value:
        value = self._trimmed(self._snapshot.values[read.value], read.subscripts)
        collapsed, expanded = self._types(read.subscripts, value.type)
        value = self._b.cast_tensor(value, collapsed)
        if collapsed == expanded:
            return value
        sizes = self._dynamic_sizes(read.subscripts, expanded, value)
        return self._b.expand_shape(value, self._reassociation(read.subscripts), expanded, sizes)

    def _collapsed(self, value: Value, subscripts: Subscripts, wanted: Type) -> Value:
        return self._b.cast_tensor(self._b.collapse_shape(value, self._reassociation(subscripts)), wanted)

    def _empty(self, subscripts: Subscripts, element: Type) -> Value:
        sweeps = (s for s in self._dimensions(subscripts) if not isinstance(s, Linear))  # An output has no others.
        return self._b.empty([self._trips(sweep[0]) if sweep else 1 for sweep in sweeps], element)

    def _shaped_like(self, subscripts: Subscripts) -> Value:
        """A tensor that nothing reads. A constant takes no room in the arena."""
        b, sizes = self._b, [self._size(subscript, -1) for subscript in subscripts]
        if min(sizes) < 0:
            return self._empty(subscripts, b.integer(8))
        type_ = self._tensor_type(sizes, b.integer(8))
        zeros = b.ir.DenseElementsAttr.get_splat(type_, b.ir.IntegerAttr.get(b.integer(8), 0))
        return b.value("arith.constant", [], type_, value=zeros)

    def _init(self, position: int, subscripts: Subscripts) -> Value:
        """An empty or filled init is made anew in its expanded shape, where later passes know it for what it is."""
        init = self._group.root.operands[position]
        maker, element = self._snapshot.defining_op(init), self._snapshot.types[init].element_type
        if maker and maker.traits.blank:
            return self._empty(subscripts, element)
        fill = self._function.structured.get(maker) if maker else None
        if maker is None or fill is None or not fill.is_fill:
            return self._expanded(Read(init, subscripts))
        op, inner, _ = self._generic([], [(self._empty(subscripts, element), subscripts)], self._swept(subscripts))
        inner.op("linalg.yield", self._copy_body(inner, Member(maker, [], {}, fill.body[:-1]), {}))
        return op.result

    def _generic(
        self, inputs: list[tuple[Value, Subscripts]], outputs: list[tuple[Value, Subscripts]], loops: Sequence[int]
    ) -> tuple[Operation, Builder, list[Value]]:
        number = {loop: f"d{position}" for position, loop in enumerate(loops)}

        def text(subscript: Subscript) -> str:
            if isinstance(subscript, Linear):
                return " + ".join([*(f"{number[loop]} * {w}" for loop, w in subscript.terms), str(subscript.constant)])
            return number[subscript[0]] if subscript else "0"

        rows = [[text(part) for part in self._dimensions(subscripts)] for _, subscripts in (*inputs, *outputs)]
        return self._b.generic([v for v, _ in inputs], [v for v, _ in outputs], rows, len(loops))

    def _body(self, b: Builder, inputs: list[Value], outputs: list[Value]) -> list[Value]:
        elements: dict[Read | Member, Value] = dict(zip(self._leaves, inputs))
        for leaf, splat in self._splats.items():
            elements[leaf] = b.value("arith.constant", [], splat.type, value=splat)
        yielded: list[Value] = []
        for member in reversed(self._group.members):
            arguments = {position: elements[read.origin] for position, read in member.reads.items()}
            if member.op is self._group.root:
                arguments.update(zip(self._group.outputs, outputs))
            yielded = self._copy_body(b, member, arguments)
            elements[member] = yielded[0]
        return [yielded[position - self._root.inputs] for position in self._group.outputs]

    def _copy_body(self, b: Builder, member: Member, arguments: dict[int, Value]) -> list[Value]:
        """What a member yields, given the elements of the tensors that it reads."""
        structured, operands = self._function.structured[member.op], member.op.handle.operands
        mapping = {argument: arguments.get(i, operands[i]) for i, argument in enumerate(structured.arguments)}
        for op in member.body:
            if op.name == "linalg.index":
                mapping[op.result] = b.materialize(self._index(b, member.loops[op.attributes["dim"].value]))
            elif member.is_sum and structured.arguments[-1] in list(op.operands):
                parts = sorted(op.operands, key=lambda operand: operand != structured.arguments[-1])
                mapping[op.result] = b.value(SUM, [mapping.get(part, part) for part in parts])
            else:
                b.clone(op, mapping)
        return [mapping.get(value, value) for value in structured.body[-1].operands]

    def _index(self, b: Builder, subscript: Subscript) -> Index:
        def counter(loop: int) -> Value:
            return b.value("linalg.index", [], b.index, dim=self._loops.index(loop))

        if isinstance(subscript, Linear):
            return b.dot((counter(d) for d, _ in subscript.terms), (w for _, w in subscript.terms), subscript.constant)
        index: Index = 0
        for loop in self._space.flat(subscript):
            index = b.add(b.mul(index, self._trips(loop)), counter(loop))
        return index
