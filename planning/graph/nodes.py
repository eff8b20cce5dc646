"""A block of tensor ops as plain data: nodes that each write one dense tensor, by loop nests over strided views.

Reshapes and slices are no nodes. They are part of the operands that read through them.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...base.bitsets import bits
from ...base.layout import Layout
from ...base.polynomial import Size, unit_of, usual

LONGER = 4
"""A long call is this many times longer than a typical one."""

LoopTerms = tuple[tuple[int, int], ...]
"""A sum of loop indices, as (loop, coefficient)."""


@dataclass(eq=False)
class Tensor:
    """A value. One that is not a dense, ranked tensor has no dimensions."""

    shape: tuple[Size, ...]
    element: object
    width: int
    """Bytes of an element."""
    bytes: int
    """What it usually takes of temporary memory when it is whole: none for an argument, a constant or a scalar."""
    is_contested: bool = False
    """Whether a later op may take its buffer over, so that no result of a band can lie there."""
    is_paged: bool = False
    """Whether it lies outside memory, so that to copy it is to read it."""
    is_streamed: bool = False
    """Whether those reads must go through it in order, and once."""
    is_lent: bool = True
    """Whether, if it is a result, its buffer serves as scratch."""
    weight: int = 1
    """How many times `bytes` counts each real byte, if it is there in the shortest call."""
    degree: int = 0
    """How many lengths without a bound are multiplied in it. For each but one, `bytes` is `LONGER` times as much."""
    serial: int = field(init=False, default_factory=itertools.count().__next__)
    """It grows with each new one, and breaks ties. The order of a set of tensors is that of their addresses."""

    def part(self, axis: int, rows: Size) -> Tensor:
        shape = tuple(rows if d == axis else size for d, size in enumerate(self.shape))
        return replace(self, shape=shape, bytes=self.row_bytes(axis) * usual(rows), degree=self._degree_of_row(axis))

    def _degree_of_row(self, axis: int) -> int:
        return self.degree - (self.degree > 1 and not isinstance(self.shape[axis], int))

    def row_bytes(self, axis: int) -> int:
        """In all periods."""
        return self.bytes // usual(self.shape[axis]) // LONGER ** (self.degree - self._degree_of_row(axis))

    @cached_property
    def count(self) -> Size:
        return math.prod(self.shape)

    @cached_property
    def strides(self) -> tuple[Size, ...]:
        return tuple(math.prod(self.shape[d + 1 :]) for d in range(len(self.shape)))

    @cached_property
    def unit(self) -> Size:
        """Its bytes are a fixed multiple of this."""
        return unit_of(self.count)

    def period(self, axis: int) -> Size:
        """The elements of all the rows along an axis, for one outer index."""
        return self.strides[axis - 1] if axis else self.count


@dataclass(frozen=True, eq=False)
class Operand:
    """A view of a tensor, with a subscript for each of the view's dimensions."""

    tensor: Tensor
    offset: Size
    strides: tuple[Size, ...]
    subscripts: tuple[LoopTerms, ...]
    room: tuple[Size, ...] = ()
    """The view's own sizes, if known. The subscripts stay inside them, even where their form does not show it."""

    @classmethod
    def plain(cls, tensor: Tensor, offset: Size, strides: tuple[Size, ...]) -> Operand:
        """With a loop for each dimension."""
        return cls(tensor, offset, strides, tuple(((d, 1),) for d in range(len(strides))))

    def step(self, loop: int) -> Size:
        """How far an iteration of a loop moves it."""
        return sum(c * stride for s, stride in zip(self.subscripts, self.strides) for d, c in s if d == loop)

    def view(self, sizes: tuple[Size, ...]) -> Layout[Size]:
        """The elements that loops of these sizes reach."""
        extents = tuple(1 + sum(c * (sizes[d] - 1) for d, c in subscript) for subscript in self.subscripts)
        return Layout(self.offset, extents, self.strides)

    def walk(self, sizes: tuple[Size, ...]) -> Layout[Size]:
        """The same elements, with a dimension for each loop."""
        return Layout(self.offset, sizes, tuple(self.step(loop) if n != 1 else 0 for loop, n in enumerate(sizes)))

    def shifted(self, loop: int, start: Size) -> Operand:
        return replace(self, offset=self.offset + start * self.step(loop), room=()) if start else self


@dataclass(frozen=True, eq=False)
class Task:
    """A loop nest that writes some of a node's tensor."""

    sizes: tuple[Size, ...]
    inputs: tuple[Operand, ...]
    output: Operand
    body: object | None
    """What an iteration does, for the writer. None if it copies its one input."""
    steps: tuple[str, ...] = ()
    """The names of the body's ops."""
    updates: bool = False
    """Whether it needs what an earlier task wrote."""
    starts: tuple[Size, ...] = ()
    """The index at which each loop starts, for a body that asks. By default zero."""
    follows: tuple[int, Size] | None = None
    """In a trip of a band: the loop whose start moves on with the trips, and by how much."""
    finish: tuple[str, ...] = ()
    """The ops that narrow each sum once it is complete, which are not among the `steps`."""

    @cached_property
    def reductions(self) -> list[int]:
        return [loop for loop, size in enumerate(self.sizes) if size != 1 and not self.output.step(loop)]

    @property
    def whole_loops(self) -> list[int]:
        """Those that cannot run in parts: the terms of a sum keep their order, and a narrowed sum cannot go on."""
        return self.reductions[not self.finish :]

    @property
    def is_a_read(self) -> bool:
        return len(self.inputs) == 1 and self.inputs[0].tensor.is_paged

    def start(self, loop: int) -> Size:
        return self.starts[loop] if self.starts else 0

    def part(self, loop: int, start: Size, count: Size) -> Task:
        """Some iterations of one loop."""
        sizes = tuple(count if d == loop else size for d, size in enumerate(self.sizes))
        starts = tuple(self.start(d) + (start if d == loop else 0) for d in range(len(sizes)))
        inputs = tuple(operand.shifted(loop, start) for operand in self.inputs)
        return replace(self, sizes=sizes, starts=starts, inputs=inputs, output=self.output.shifted(loop, start))


@dataclass(eq=False)
class Node:
    """An op. One without tasks is opaque: it runs as it is, where it is."""

    source: object
    """Where it stands in the program."""
    outputs: tuple[Tensor, ...]
    tasks: tuple[Task, ...] = ()
    wholes: tuple[Tensor, ...] = ()
    """What it uses other than through the operands of its tasks."""
    is_barrier: bool = False
    """Whether it may change what a tensor holds, so that no node may move past it."""
    asserts: bool = False
    may_trap: bool = False
    overwrites: tuple[Tensor, ...] = ()
    """The inputs that it updates in place, unless one of their other readers comes after it."""
    scratch: int = 0
    """The bytes that the blocks inside it take."""
    is_new: bool = False
    """Whether the program has no op that does just this."""
    is_moved: bool = False
    """Whether it stands just ahead of the next node, and not where its source does."""
    trips: int = 1
    """How often it runs: once for each layer."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [*dict.fromkeys([*(operand.tensor for task in self.tasks for operand in task.inputs), *self.wholes])]

    @cached_property
    def reads_a_stream(self) -> bool:
        return any(tensor.is_streamed for tensor in self.inputs)

    @cached_property
    def hosts(self) -> dict[Tensor, tuple[Task, Operand]]:
        """The inputs that could lie in the output: each element goes to one place there, and is read nowhere else."""
        found = {}
        for task in self.tasks:
            is_first = task.body is None or (len(self.tasks) == 1 and not task.reductions)
            if is_first:
                for operand in task.inputs:
                    tensor, walk = operand.tensor, operand.walk(task.sizes)
                    reads = ((t, other) for t in self.tasks for other in t.inputs if other.tensor is tensor)
                    is_alone = tensor not in self.wholes and all(
                        t is task and o.walk(t.sizes) == walk for t, o in reads
                    )
                    if is_alone and tensor.element == self.output.element and walk.covers(tensor.count):
                        found[tensor] = task, operand
        return found


@dataclass(eq=False)
class Graph:
    """The nodes are in program order, and the last one returns."""

    nodes: list[Node]
    producer: dict[Tensor, int] = field(init=False)
    users: dict[Tensor, int] = field(init=False)
    """As a bitset of nodes."""

    def __post_init__(self) -> None:
        self.producer = {tensor: number for number, node in enumerate(self.nodes) for tensor in node.outputs}
        self.users = dict.fromkeys(self.producer, 0)
        for number, node in enumerate(self.nodes):
            for tensor in node.inputs:
                self.users[tensor] = self.users.get(tensor, 0) | 1 << number

    def users_of(self, tensor: Tensor) -> list[int]:
        """Their numbers, in order."""
        return sorted(bits(self.users[tensor]))
