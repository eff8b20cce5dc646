"""Which buffers of a block can become tensors, and which of its ops can run on those."""

from functools import cached_property
from itertools import combinations

from ...base.accesses import WRITE
from ...dialect.plan import foreign_attributes
from ...dialect.types import element_alignment, is_identity, is_scalar
from ..aliases.alignment import suffices
from ..aliases.apart import are_apart, is_unaliased
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .paths import Path, path_to
from .subscripts import LOADS, STORES, memref_of


class Raisable:
    """The *own* buffers go. A *deferred* one is from outside: it gets its new contents when something needs them."""

    def __init__(self, function: Function, block: Block) -> None:
        self._function, self._snapshot, self._points_to = function, function.snapshot, points_to_of(function)
        self._block = block
        self.paths: dict[ValueId, Path | None] = {}
        plain = {op.results[0] for op in block.ops if op.name == "memref.alloc" and self._may_go(op)}
        fitting = [op for op in block.ops if op in function.structured and self._fits(op)] if plain else []
        reads_own = (op for op in fitting if not plain.isdisjoint(self.buffers(op, written=False)))
        outer = {buffer for op in reads_own for buffer in self.buffers(op, written=True)} - plain
        self.deferred = set(filter(self._may_wait, outer))
        self.ops = {op for op in fitting if (plain | self.deferred).issuperset(self.buffers(op, written=True))}
        self.aliased = [op for op in fitting if op not in self.ops and not plain.isdisjoint(self.buffers(op, False))]
        """Those that could run on tensors, if nothing else reached what they write."""
        self.own = plain.intersection(self.path(v).buffer for op in self.ops for v in self.memrefs(op))
        self.ops.update(op for op in block.ops if op.name in (*LOADS, *STORES) and self._is_own_element(op))

    def path(self, memref: ValueId) -> Path:
        """Of an operand of one of the `ops`."""
        found = self._path(memref)
        assert found is not None
        return found

    def _path(self, memref: ValueId) -> Path | None:
        if memref not in self.paths:
            self.paths[memref] = path_to(self._function, memref)
        return self.paths[memref]

    def memrefs(self, op: Op) -> list[ValueId]:
        return [value for value in op.operands if self._snapshot.is_memref[value]]

    def buffers(self, op: Op, written: bool) -> list[ValueId]:
        """Of a linalg op."""
        structured = self._function.structured[op]
        outputs = op.operands[structured.inputs : len(structured.maps)]
        return [self.path(value).buffer for value in self.memrefs(op) if (value in outputs) == written]

    @cached_property
    def _hidden(self) -> set[ValueId]:
        """The buffers that the block reaches by a value that is no view, or frees in an op that does more."""
        points_to, found = self._points_to, set[ValueId]()
        for op in (op for op in self._block.ops if not op.traits.view and op.name != "memref.alloc"):
            found.update(points_to.root[value] for value in op.results if value in points_to.root)
        return found | {b for b, frees in points_to.frees.items() if any(not self._is_plain_free(op) for op in frees)}

    def _is_plain_free(self, op: Op) -> bool:
        return op.name == "memref.dealloc" and op.block is self._block

    def _is_plain(self, buffer: ValueId) -> bool:
        type_ = self._snapshot.types[buffer]
        return is_identity(type_) and type_.memory_space is None and is_scalar(type_.element_type)

    def _may_go(self, alloc: Op) -> bool:
        buffer, points_to = alloc.results[0], self._points_to
        is_held = buffer in points_to.observed or buffer in points_to.twins or points_to.carriers[buffer]
        if is_held or not points_to.is_local(buffer) or buffer in self._hidden or foreign_attributes(alloc.handle):
            return False
        if any(isinstance(size, int) and size < 0 for size in sizes_of(self._function).shape(buffer)):
            return False  # No tensor has such a type, and the call fails only if it comes here.
        stays_here = all(op.ancestor_in(self._block) for op, _, _ in points_to.uses[buffer])
        aligned = element_alignment(self._snapshot.types[buffer].element_type)
        return stays_here and self._is_plain(buffer) and suffices(self._function, buffer, aligned)

    def _may_wait(self, buffer: ValueId) -> bool:
        points_to = self._points_to
        is_plain = points_to.buffers(buffer) == {buffer} == {points_to.root[buffer]} and not points_to.carriers[buffer]
        is_outer = self._snapshot.block_of(buffer) is not self._block or buffer in self._block.arguments
        return is_plain and is_outer and is_unaliased(self._function, buffer)

    def _fits(self, op: Op) -> bool:
        """Whether it means the same on values: no iteration reads what another has written."""
        structured, snapshot = self._function.structured[op], self._snapshot
        paths = [self._path(value) for value in self.memrefs(op)]
        if op.results or not paths or not all(path and self._is_plain(path.buffer) for path in paths):
            return False
        if any(snapshot.is_tensor[value] for value in op.operands) or any(0 in shape for shape in structured.shapes):
            return False
        if any(inner.name == "affine.load" for inner in structured.body):
            return False
        outputs = range(structured.inputs, len(structured.maps))
        if not all(structured.covers(o) and len(self.path(op.operands[o]).legs) == 1 for o in outputs):
            return False
        positions = [i for i, value in enumerate(op.operands) if snapshot.is_memref[value]]
        return all(self._may_share(op, a, b) for a, b in combinations(positions, 2) if a in outputs or b in outputs)

    def _may_share(self, op: Op, a: int, b: int) -> bool:
        """Of two operands, of which one is written."""
        structured, (first, second) = self._function.structured[op], (op.operands[a], op.operands[b])
        if are_apart(self._function, first, second):
            return True
        is_input_and_output = a < structured.inputs <= b < len(structured.maps)
        is_same = self.path(first) == self.path(second) and structured.shapes[a : a + 1] == structured.shapes[b : b + 1]
        return is_input_and_output and is_same and structured.maps[a] == structured.maps[b] and structured.spans(b)

    def _is_own_element(self, op: Op) -> bool:
        """Any load, and a store to a buffer of one element."""
        path = self._path(memref := memref_of(op))
        if not path or path.buffer not in self.own:
            return False
        return not any(mode & WRITE for mode in op.modes) or (
            memref == path.buffer and sizes_of(self._function).count(memref) == 1
        )
