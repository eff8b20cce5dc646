"""Reads a block of tensor ops as the graph that the scheduler works on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import Size, is_natural, terms_of
from ...dialect.bindings import attribute, body_of, has_uses, int_attribute
from ...dialect.constants import is_weight
from ...dialect.plan import LAYERS, STREAMED, SUM, has_io_in_arena, marked_positions, pages_weights
from ...dialect.state import positions_outside_the_arena
from ...dialect.structured import Structured
from ...dialect.types import element_bytes
from ...planning.graph.nodes import LONGER, Graph, Node, Operand, Task, Tensor
from ..aliases.dependences import effects_of
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .updates import donated_chains, has_writable_buffers, in_contested_buffers, updates_in

_LONG_TO_SHORT = 32  # A short call is this many times shorter than a typical one.
_SHRINKS = 8  # About how much less of its largest tensor a schedule keeps at once.


class TaskBody(NamedTuple):
    """What a task does in an iteration: the body of a linalg op, or with no op, it stores a scalar."""

    op: Structured | None
    scalar: ValueId | None = None


class TensorView(NamedTuple):
    tensor: Tensor
    layout: Layout[Size]


def runs_layers(op: Op) -> bool:
    return op.name == "scf.for" and attribute(op.handle, LAYERS) is not None


class TensorGraph:
    """Of one block. What it takes from outside costs it nothing, but for what a loop carries or the arena holds."""

    def __init__(self, function: Function, block: Block, peaks: Mapping[Block, int]) -> None:
        """`peaks` has the bytes of the blocks inside it."""
        self._function, self._snapshot, self._sizes = function, function.snapshot, sizes_of(function)
        self.block, self._peaks = block, peaks
        self.views: dict[ValueId, TensorView] = {}
        """For each dense, ranked tensor."""
        self.roots: dict[Tensor, ValueId] = {}
        self.tensors: dict[ValueId, Tensor] = {}
        self.starts: set[ValueId] = set()
        """The empty tensors, and the fills that are part of the one node whose output they start."""
        self._fills: dict[ValueId, Op] = {}
        self._pages_weights = pages_weights(function.program.root)
        self._streamed = {self._snapshot.arguments[i] for i in marked_positions(function.handle, STREAMED)}
        self._has_buffers = has_writable_buffers(function)
        self.bodies = {op: op.regions[0][0] for op in block.ops if runs_layers(op)}
        """Those of the loops over layers."""
        blocks, chains = [block, *self.bodies.values()], donated_chains(function)
        self._updates = {op: values for own in blocks for op, values in updates_in(function, own).items()}
        self._in_arguments = {op for chain in chains.values() for op, _ in chain}
        """The updates of donated arguments. They stay as they are, for bufferization to run in place."""
        self._free = {*chains, *(operand for chain in chains.values() for _, operand in chain)}
        self._contested = {value for own in blocks for value in in_contested_buffers(function, own)}
        is_loop = block.parent is not None and block.parent.name == "scf.for"
        in_arena = block.parent is None and has_io_in_arena(function.handle)
        outside = positions_outside_the_arena(function.handle) if in_arena else []
        arguments = tuple(
            self._define(argument, is_temporary=is_loop or (in_arena and position not in outside))
            for position, argument in enumerate(block.arguments)
        )
        if block.parent:
            for op in block.ops:
                for value in self._snapshot.inputs_of(op):
                    self._take_from_outside(value)
        nodes = [node for op in block.ops for node in self._nodes(op)]
        self._weigh_for_other_lengths({node.output for node in nodes if node.tasks})
        if block.parent or in_arena:
            nodes = [Node(None, arguments), *nodes, Node(None, ())]
        if written := self._written_out():
            nodes[-1] = replace(nodes[-1], wholes=(*nodes[-1].wholes, *written))
        self.graph = Graph(nodes)

    def _written_out(self) -> list[Tensor]:
        """What is copied to a memref that outlives the block is a result too: coalescing will put it there."""
        points_to, found = points_to_of(self._function), []
        for op in (op for op in self.block.ops if op.name == "bufferization.materialize_in_destination"):
            source, target = op.operands
            if target in points_to.root and source in self.views:
                buffer, (tensor, layout) = points_to.root[target], self.views[source]
                is_outer = buffer in self.block.arguments or self._snapshot.block_of(buffer) is not self.block
                if layout.count == tensor.count and (is_outer or buffer in points_to.returned):
                    tensor.is_lent = not is_outer
                    found.append(tensor)
        return found

    def _nodes(self, op: Op) -> list[Node]:
        """A loop over layers is its body, between two barriers. What it takes from outside lives until the second."""
        if (body := self.bodies.get(op)) is None:
            return [node] if (node := self._read(op)) else []
        (index, *states), end, count = body.arguments, body.ops[-1], int_attribute(op.handle, LAYERS)
        self._define(index)
        firsts = tuple(self.tensors[op.initial_value(position)] for position in range(len(states)))
        entry = Node(op, tuple(map(self._define, states)), wholes=firsts, is_barrier=True, overwrites=firsts)
        inside = [replace(node, trips=count) for own in body.ops[:-1] if (node := self._read(own))]
        lasts = tuple(self.tensors[value] for value in end.operands)
        outer = [self.tensors[v] for v in self._snapshot.inputs_of(op)[len(op.operands) :] if v in self.tensors]
        results = tuple(map(self._define, op.results))
        return [entry, *inside, Node(end, results, wholes=(*lasts, *outer), is_barrier=True, overwrites=lasts)]

    def _weigh_for_other_lengths(self, in_tiles: set[Tensor]) -> None:
        """What does not grow with the arguments fills a short call, and what grows fastest a long one.

        Only what can be made `in_tiles` counts as in a short call. Or one more such tensor would outweigh all growth.
        """
        temporaries = [tensor for tensor in self.roots if tensor.bytes]
        growing = {
            t for t in temporaries if not isinstance(t.count, int) and not self._sizes.algebra.is_bounded(t.count)
        }
        for tensor in growing:
            tensor.degree = len(terms_of(tensor.count)[0][0])
            tensor.bytes *= LONGER ** (tensor.degree - 1)
        if growing and (fixed := [tensor for tensor in temporaries if tensor in in_tiles and tensor not in growing]):
            weight = 1 + _SHRINKS * max(t.bytes for t in growing) // max(t.bytes for t in fixed)
            for tensor in fixed:
                tensor.weight = min(weight, _LONG_TO_SHORT)
                tensor.bytes *= tensor.weight

    def _take_from_outside(self, value: ValueId) -> None:
        maker, owner = self._snapshot.maker(value), self.block.parent
        if value in self.tensors or (maker and owner and (maker is owner or owner.encloses(maker))):
            return
        if (op := self._snapshot.defining_op(value)) and op.traits.view and self._snapshot.is_tensor[value]:
            self._take_from_outside(op.operands[0])
        if not op or not self._read_view(op):
            self._define(value, is_temporary=False)

    def _read_view(self, op: Op) -> bool:
        """Makes a reshape or a slice part of its users, if strides can express it."""
        if not op.traits.view or op.operands[0] not in self.views or self._shape(op.results[0]) is None:
            return False
        tensor, source = self.views[op.operands[0]]
        layout = self._sizes.view_of(source, op)
        if layout is None or not all(stride and is_natural(stride) for stride in layout.strides):
            return False
        self.tensors[op.results[0]], self.views[op.results[0]] = tensor, TensorView(tensor, layout)
        return True

    def _shape(self, value: ValueId) -> tuple[Size, ...] | None:
        if not self._snapshot.is_tensor[value] or self._snapshot.shape(value) is None:
            return None
        shape, type_ = self._sizes.shape(value), self._snapshot.types[value]
        has_elements = all(size > 0 for size in shape if isinstance(size, int))
        return shape if has_elements and type_.encoding is None and element_bytes(type_.element_type) else None

    def _define(self, value: ValueId, is_temporary: bool = True) -> Tensor:
        type_, shape = self._snapshot.types[value], self._shape(value)
        takes_room = is_temporary and self._snapshot.is_tensor[value] and value not in self._free
        size = self._sizes.typical_bytes(value) if takes_room else 0
        element = type_ if shape is None else type_.element_type
        tensor = self.tensors[value] = Tensor(shape or (), element, element_bytes(element) or 1, size)
        tensor.is_contested, tensor.is_streamed = value in self._contested, value in self._streamed
        tensor.is_paged = tensor.is_streamed or self._is_paged(value)
        self.roots[tensor] = value
        if shape is not None:
            self.views[value] = TensorView(tensor, Layout(0, shape, tensor.strides))
        return tensor

    def _is_paged(self, value: ValueId) -> bool:
        op = self._snapshot.defining_op(value) if self._pages_weights else None
        return op is not None and op.name == "arith.constant" and is_weight(attribute(op.handle, "value"))

    def _read(self, op: Op) -> Node | None:
        """None for an op that is part of its users."""
        result = op.results[0] if len(op.results) == 1 else None
        shape = None if result is None else self._shape(result)
        is_read_only = op.name == "bufferization.to_tensor" and "writable" not in op.handle.attributes
        is_given = op.traits.blank or op.name == "arith.constant" or is_read_only
        if result is not None and is_given and not self._snapshot.is_memref[result]:
            self._define(result, is_temporary=False)
            self.starts.update(op.results if op.traits.blank else ())
            return None
        if self._read_view(op):
            return None
        if self._only_picks(op):
            for value in op.results:
                self._define(value, is_temporary=False)
            return None
        if result is not None and shape is not None and self._is_absorbed_fill(op):
            self._fills[result] = op
            self.starts.add(result)
            self._define(result, is_temporary=False)
            return None
        outputs = tuple(self._define(value, op.name != "bufferization.to_tensor") for value in op.results)
        inside = self._snapshot.within(op)
        is_barrier = effects_of(self._function).holds_tensor_barrier(op)
        is_movable = shape is not None and not is_barrier and op not in self._in_arguments and result not in self._free
        tasks, wholes = self._tasks(op, outputs[0]) if is_movable else ([], [])
        if not tasks:
            wholes = self._snapshot.inputs_of(op)
        used = tuple(self.tensors[value] for value in wholes if value in self.tensors)
        asserts = any(inner.side_effects for inner in inside)
        may_trap = any(inner.body_may_trap or (inner.traits.may_trap and not inner.traits.view) for inner in inside)
        updated = tuple(self.tensors[value] for value in sorted(self._updates.get(op, ())) if not tasks)
        scratch = max((self._peaks.get(block, 0) for region in op.regions for block in region), default=0)
        inner_own = sum(tensor.bytes for tensor in outputs)  # The blocks' peaks count them too.
        return Node(
            op, outputs, tuple(tasks), used, is_barrier, asserts, may_trap, updated, max(scratch - inner_own, 0)
        )

    def _only_picks(self, op: Op) -> bool:
        """Whether it chooses among tensors that are whole anyway, and take no room here."""
        blocks = [block for region in op.regions for block in region]
        if not op.traits.chooses or not op.results or any(len(block.ops) > 1 for block in blocks):
            return False
        picked = (value for block in blocks for value in block.ops[0].operands)
        return all(self._snapshot.is_memref[v] or (v in self.views and not self.tensors[v].bytes) for v in picked)

    def _is_nest(self, op: Op) -> bool:
        """Whether it is a linalg op with one result, whose tiles can each be written as a loop nest."""
        structured, snapshot = self._function.structured.get(op), self._snapshot
        if structured is None or len(op.results) != 1 or not structured.covers(structured.inputs):
            return False
        own = op.operands[: len(structured.maps)]
        is_dense = all(self._shape(value) is not None or not hasattr(snapshot.types[value], "shape") for value in own)
        return is_dense and not any(snapshot.is_memref[value] for value in op.operands)

    def _may_move_its_result(self, op: Op) -> bool:
        """Where tensors stand for buffers, an init may be the one in which the user expects the result."""
        return not self._has_buffers or op.destination(0) in self.starts

    def _is_absorbed_fill(self, op: Op) -> bool:
        """Whether it only starts the output of the one op that uses it."""
        result, users = op.results[0], self._snapshot.users[op.results[0]]
        if len(users) != 1 or users[0].block is not op.block or not (self._is_nest(op) and self._is_nest(users[0])):
            return False
        structured = self._function.structured[op]
        is_plain = structured.is_fill and not any(value in self.views for value in op.operands[: structured.inputs])
        only_starts = users[0].operands.count(result) == 1 and users[0].destination(0) == result
        is_kept = users[0] in self._in_arguments or users[0].results[0] in self._free
        return is_plain and only_starts and not is_kept and self._may_move_its_result(op)

    def _tasks(self, op: Op, output: Tensor) -> tuple[list[Task], list[ValueId]]:
        """And the values that they use other than as operands."""
        if self._is_nest(op):
            return self._nest(op, output) if self._may_move_its_result(op) else ([], [])
        if op.name == "tensor.concat" and all(value in self.views for value in op.operands):
            axis, tasks = op.handle.attributes["dim"].value, []
            start: Size = 0
            for value in op.operands:
                tasks.append(self._copy(value, output, start * output.strides[axis]))
                start += self.views[value].layout.sizes[axis]
            return tasks, []
        return self._pad(op, output) if op.name == "tensor.pad" and op.operands[0] in self.views else ([], [])

    def _copy(self, value: ValueId, output: Tensor, offset: Size) -> Task:
        tensor, layout = self.views[value]
        source = Operand.plain(tensor, layout.offset, layout.strides)
        return Task(layout.sizes, (source,), Operand.plain(output, offset, output.strides), None)

    def _pad(self, op: Op, output: Tensor) -> tuple[list[Task], list[ValueId]]:
        """The source, and the borders on each side of each dimension."""
        ops, low = list(body_of(op.handle).operations), self._sizes.numbers(op, "static_low", 1)
        scalar = self._snapshot.ids.get(ops[-1].operands[0])
        high = self._sizes.numbers(op, "static_high", 2)
        if len(ops) > 1 or any(map(has_uses, body_of(op.handle).arguments)) or not all(map(is_natural, low + high)):
            return [], []
        inner, strides = self.views[op.operands[0]].layout.sizes, output.strides
        tasks = [self._copy(op.operands[0], output, sum(a * b for a, b in zip(low, strides)))]
        for d, stride in enumerate(strides):
            corner = sum(a * b for a, b in zip(low[:d], strides))
            for start, count in ((0, low[d]), (low[d] + inner[d], high[d])):
                if count:
                    border = Operand.plain(output, corner + start * stride, strides)
                    tasks.append(Task((*inner[:d], count, *output.shape[d + 1 :]), (), border, TaskBody(None, scalar)))
        return tasks, [] if scalar is None else [scalar]

    def _nest(self, op: Op, output: Tensor) -> tuple[list[Task], list[ValueId]]:
        structured = self._function.structured[op]
        init, operands = op.operands[structured.inputs], []
        views = [*(self.views.get(value) for value in op.operands[: structured.inputs]), self.views[op.results[0]]]
        for map_, view in zip(structured.maps, views):
            if view is not None:
                tensor, layout = view
                offset = layout.offset + sum(s.constant * stride for s, stride in zip(map_, layout.strides))
                room = tuple(size - s.constant for s, size in zip(map_, layout.sizes))
                operands.append(Operand(tensor, offset, layout.strides, tuple(s.terms for s in map_), room))
        operands[-1] = Operand(output, 0, output.strides, operands[-1].subscripts)
        updates = structured.reads(structured.inputs)
        names = tuple(inner.name for inner in structured.body[:-1])
        last = names.index(SUM) + 1 if SUM in names else len(names)
        finish = names[last - 1 :] if SUM in names else ()
        trips = self._sizes.trips(op.operands, structured)
        task = Task(
            trips, tuple(operands[:-1]), operands[-1], TaskBody(structured), names[:last], updates, finish=finish
        )
        scalars = [value for value in op.operands[: structured.inputs] if value not in self.views]
        wholes = [*scalars, *op.operands[len(structured.maps) :]]
        if not updates and init not in self.starts:  # It is not read, but the op may still write in its buffer.
            self.tensors[init].is_contested = True
        if updates and init in self._fills:
            tasks, used = self._nest(self._fills[init], output)
            return [*tasks, task], [*used, *wholes]
        return [self._copy(init, output, 0), task] if updates else [task], wholes
