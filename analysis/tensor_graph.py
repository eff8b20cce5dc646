"""A block of tensor ops as an immutable graph, with estimates of its memory and time.

`split-peak` tries its rewrites here, where they are cheap, and writes only the last graph back to IR.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

from ..dialect.bindings import body_of, has_uses
from ..dialect.handles import Type
from ..dialect.structured import Structured
from ..dialect.traits import traits_of
from ..dialect.types import is_tensor, typical_bytes
from .dependences import is_tensor_barrier
from .program import Function
from .snapshot import Op, ValueId

VIEWS = ("tensor.expand_shape", "tensor.collapse_shape", "tensor.extract_slice", "tensor.cast", "tensor.reshape")
_LANES = 8
_SLOW_OPS = {"arith.divf": 6, "math.sqrt": 8, "math.rsqrt": 14, "math.exp": 16, "math.tanh": 30, "math.erf": 36}

Shape = tuple[int, ...]
Kind = Literal["linalg", "empty", "slice", "expand", "collapse", "pad", "concat", "insert", "view", "other"]


@dataclass(eq=False, slots=True)
class Tensor:
    """Any value. One that is not a tensor of static shape has no `shape`."""

    shape: Shape | None
    element: Type
    bytes: int

    def resized(self, shape: Shape) -> Tensor:
        return Tensor(shape, self.element, self.bytes // math.prod(self.shape or ()) * math.prod(shape))


@dataclass(frozen=True, eq=False)
class Loops:
    """What stays the same in all tiles of a linalg op."""

    op: Structured
    spanned: tuple[int, ...]
    """The inputs that it could overwrite."""
    work: float
    """Vector operations for each iteration."""


@dataclass(frozen=True, eq=False)
class Node:
    kind: Kind
    op: Op | None
    """The op that this is a copy or a tile of. None for a slice, and for what joins tiles."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    detail: Any = None
    """linalg: Loops. expand and collapse: the reassociation. concat: the dimension."""
    offsets: Shape = ()
    """linalg: where its loops start. slice and insert: where it starts. pad: the low padding."""
    sizes: Shape = ()
    """linalg: the trip counts."""
    is_barrier: bool = False
    """Whether it may access a buffer that a tensor stands for."""

    @property
    def is_view(self) -> bool:
        return self.kind in ("slice", "expand", "collapse", "view")

    @cached_property
    def cycles(self) -> float:
        return cycles(self, self.sizes, [t.bytes for t in self.inputs], self.outputs[0].shape if self.outputs else None)


def cycles(node: Node, sizes: Shape, operand_bytes: list[int], shape: Shape | None) -> float:
    """Arithmetic, with idle lanes; memory traffic; and a call."""
    if node.kind == "insert":
        return operand_bytes[0] / 16
    if node.kind != "linalg":
        return 0 if node.is_view or node.kind == "empty" else sum(operand_bytes) / 32
    width = next((n for n in reversed(shape or ()) if n > 1), _LANES)
    busy = width / (-(-width // _LANES) * _LANES)
    return math.prod(sizes) * node.detail.work / (2 * _LANES * busy) + sum(operand_bytes) / 16 + 200


def _static(op: Op, name: str) -> Shape | None:
    numbers = tuple(op.handle.attributes[name])
    return numbers if min(numbers, default=0) >= 0 else None


def _can_be_tiled(op: Structured) -> bool:
    """A tile shifts the `linalg.index` ops of its body, which a named op cannot keep."""
    has_fixed_indices = traits_of(op.op.name).fixed_body and any(inner.name == "linalg.index" for inner in op.body)
    return min(op.sizes, default=1) > 0 and op.is_pure and not has_fixed_indices


def _node(function: Function, op: Op, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> Node:
    handle, name, structured = op.handle, op.name, function.structured.get(op)
    own = inputs[: len(handle.operands)]
    static = len(outputs) == 1 and outputs[0].shape is not None and all(t.shape is not None or not t.bytes for t in own)
    plain = static and not any(function.snapshot.is_memref[v] for v in op.operands) and not op.side_effects
    if plain and structured and _can_be_tiled(structured):
        spanned = [i for i in range(structured.inputs) if structured.is_elementwise and structured.spans(i)]
        work = sum(
            _SLOW_OPS.get(inner.name, 100 if inner.name in ("math.sin", "math.cos", "math.log", "math.powf") else 1)
            for inner in structured.body[:-1]
        )
        loops = Loops(structured, tuple(spanned), 1 if work == 2 and not structured.is_elementwise else max(work, 1))
        return Node("linalg", op, inputs, outputs, loops, (0,) * structured.loops, structured.sizes)
    if plain and name == "tensor.empty":
        return Node("empty", op, inputs, outputs)
    if plain and name in VIEWS[:2]:
        groups = [[d.value for d in group] for group in handle.attributes["reassociation"]]
        return Node("expand" if name == VIEWS[0] else "collapse", op, inputs, outputs, groups)
    if plain and name == "tensor.extract_slice" and len(inputs) == 1:
        dense = _static(op, "static_sizes") == outputs[0].shape and set(handle.attributes["static_strides"]) <= {1}
        if dense:
            return Node("slice", None, inputs, outputs, offsets=_static(op, "static_offsets") or ())
    if plain and name == "tensor.concat":
        return Node("concat", op, inputs, outputs, handle.attributes["dim"].value)
    if plain and name == "tensor.pad" and len(own) == 1:
        low, high = _static(op, "static_low"), _static(op, "static_high")
        if low and high and not any(map(has_uses, body_of(handle).arguments)):
            return Node("pad", op, inputs, outputs, offsets=low)
    inside = function.snapshot.ops[op.point : op.end + 1]
    is_barrier = any(is_tensor_barrier(function.points_to, inner) for inner in inside)
    return Node("view" if name in VIEWS else "other", op, inputs, outputs, is_barrier=is_barrier)


def read_graph(function: Function) -> tuple[Graph, dict[ValueId, Tensor]]:
    """The graph of a function of one block, and the tensor of each value."""
    snapshot, block = function.snapshot, function.snapshot.blocks[0]
    tensors: dict[ValueId, Tensor] = {}

    def define(value: ValueId) -> Tensor:
        type_ = snapshot.types[value]
        if not is_tensor(type_):
            return tensors.setdefault(value, Tensor(None, type_, 0))
        static = type_.has_static_shape and 0 not in type_.shape and type_.encoding is None
        return tensors.setdefault(
            value, Tensor(tuple(type_.shape) if static else None, type_.element_type, max(1, typical_bytes(type_)))
        )

    for argument in block.arguments:
        define(argument)
    nodes = [
        _node(function, op, tuple(tensors[v] for v in outer_operands(function, op)), tuple(map(define, op.results)))
        for op in block.ops
    ]
    return Graph(nodes), tensors


def outer_operands(function: Function, op: Op) -> list[ValueId]:
    """An op's operands, then the other values of its block that its regions use."""
    snapshot = function.snapshot
    inner = dict.fromkeys(v for nested in snapshot.ops[op.point + 1 : op.end + 1] for v in nested.operands)
    return op.operands + [v for v in inner if (getattr(d := snapshot.definer[v], "block", d)) is op.block]


@dataclass(eq=False)
class Storage:
    """The buffer that some tensors are expected to share after the rewrites on memrefs."""

    bytes: int
    first: int = 1 << 30
    last: int = -1
    merged: Storage | None = None

    def find(self) -> Storage:
        storage = self
        while storage.merged:
            storage = storage.merged
        return storage

    def absorb(self, other: Storage) -> None:
        self.first, self.last, other.merged = min(self.first, other.first), max(self.last, other.last), self


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: list[Node]
    producer: dict[Tensor, int] = field(init=False)
    users: dict[Tensor, list[int]] = field(init=False)

    def __post_init__(self) -> None:
        """Drops the nodes that nothing needs."""
        needed: set[Tensor] = set()
        kept = []
        for node in reversed(self.nodes):
            if node.kind == "other" or not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        self.nodes[:] = kept[::-1]
        users: dict[Tensor, list[int]] = defaultdict(list)
        for position, node in enumerate(self.nodes):
            for tensor in node.inputs:
                users[tensor].append(position)
        object.__setattr__(self, "users", users)
        object.__setattr__(self, "producer", {t: i for i, node in enumerate(self.nodes) for t in node.outputs})

    @cached_property
    def cycles(self) -> float:
        return sum(node.cycles for node in self.nodes)

    @cached_property
    def barriers(self) -> list[int]:
        """How many barriers have run after each node. A node may move only among those with its count."""
        return list(accumulate(node.is_barrier for node in self.nodes))

    @cached_property
    def storage(self) -> dict[Tensor, Storage]:
        """Arguments and constants have none."""
        homes: dict[Tensor, Storage] = {}
        for time, node in enumerate(self.nodes):
            init = (
                node.inputs[node.detail.op.inputs]
                if node.kind == "linalg"
                else node.inputs[1]
                if node.kind == "insert"
                else None
            )
            source = (
                node.inputs[0] if node.is_view else init if init in homes and self.users[init][-1] == time else None
            )
            for tensor in node.outputs:
                if source in homes:
                    homes[tensor] = homes[source]
                elif tensor.bytes and not node.is_view and not (node.op and node.op.name == "arith.constant"):
                    homes[tensor] = Storage(tensor.bytes)
            if not node.is_view and node.kind != "empty" and not (node.op and node.op.name == "tensor.empty"):
                for tensor in (*node.inputs, *node.outputs):
                    if home := homes.get(tensor):
                        home.first, home.last = min(home.first, time), time
        for time, node in enumerate(self.nodes):
            if node.kind in ("linalg", "pad", "concat"):
                self._share(node, time, homes)
        for tensor in self.nodes[-1].inputs:
            if tensor in homes:
                homes[tensor].find().bytes = 0
        return {tensor: home.find() for tensor, home in homes.items()}

    def _share(self, node: Node, time: int, homes: dict[Tensor, Storage]) -> None:
        """Foresees updates in place, and producers that write into a padded or concatenated buffer."""
        output = node.outputs[0]
        out = homes[output].find()
        inputs = [node.inputs[i] for i in node.detail.spanned] if node.kind == "linalg" else node.inputs
        for tensor in inputs:
            home = homes[tensor].find() if tensor in homes else None
            if home is None or home is out or tensor.element != output.element:
                continue
            if node.kind == "linalg":
                if home.last == time and out.first == time and home.bytes <= 1.2 * tensor.bytes:
                    out.bytes = max(out.bytes, home.bytes)
                    out.absorb(home)
                    return
            elif home.bytes <= 1.2 * tensor.bytes and (
                node.kind == "pad" or node.op is None or 2 * tensor.bytes >= output.bytes
            ):
                out.absorb(home)

    def _bytes_over_time(self, storages: Iterable[Storage]) -> list[int]:
        changes = [0] * (len(self.nodes) + 1)
        for storage in storages:
            if storage.first <= storage.last:
                changes[storage.first] += storage.bytes
                changes[storage.last + 1] -= storage.bytes
        return list(accumulate(changes[:-1]))

    @cached_property
    def live(self) -> list[int]:
        """The bytes in use while each node runs."""
        return self._bytes_over_time(set(self.storage.values()))

    @cached_property
    def unborrowed_peak(self) -> int:
        """The peak without what may lie in the largest result, being dead before that is first written."""
        results = [tensor for tensor in self.nodes[-1].inputs if tensor in self.storage]
        if not results:
            return self.peak
        host = max(results, key=lambda tensor: tensor.bytes)
        guests = (storage for storage in set(self.storage.values()) if storage.last < self.storage[host].first)
        return max(live - min(lent, host.bytes) for live, lent in zip(self.live, self._bytes_over_time(guests)))

    @cached_property
    def peak(self) -> int:
        return max(self.live)
