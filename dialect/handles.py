"""What we use of the bindings' objects. Each host has classes of its own for them, so these are protocols."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, MutableSequence, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import Any, Protocol

from ..base.errors import Location


class Context(AbstractContextManager, Protocol):
    allow_unregistered_dialects: bool
    is_registered_operation: Callable[[str], bool]
    get_dialect_descriptor: Callable[[str], object]

    def attach_diagnostic_handler(self, handler: Callable[[UpstreamDiagnostic], bool]) -> AbstractContextManager: ...


class InsertionPoint(AbstractContextManager, Protocol):
    block: BlockHandle

    def insert(self, op: Operation) -> None: ...


class Type(Protocol):
    """Only a type of the right class has each member: a shaped type, a memref, a tensor or a number."""

    context: Context
    element_type: Type
    has_rank: bool
    has_static_shape: bool
    rank: int
    shape: list[int]
    layout: Attribute
    affine_map: object
    memory_space: Attribute | None
    get_strides_and_offset: Callable[[], tuple[list[int], int]]
    encoding: Attribute | None
    width: int


class Attribute(Collection, Protocol):
    """Likewise: a plain one has a value, and an array or a dictionary has items."""

    context: Context
    type: Type
    value: Any
    value_bytes: bytes
    is_splat: bool
    get_splat_value: Callable[[], Attribute]

    def __getitem__(self, key: int | str) -> Any: ...


class AffineExpr(Protocol):
    maybe_downcast: Callable[[], AffineExpr]
    position: int
    value: int
    lhs: AffineExpr
    rhs: AffineExpr


class Value(Protocol):
    type: Type
    owner: Operation
    """Of a result. A block argument has its block here; `defining_op` tells the two apart."""
    uses: Iterator[Use]
    location: Location
    set_location: Callable[[Location], None]
    get_name: Callable[[object], str]
    set_type: Callable[[Type], None]
    replace_all_uses_with: Callable[[Value], None]
    replace_all_uses_except: Callable[[Value, Operation], None]


class Use(Protocol):
    owner: Operation
    operand_number: int


class Operation(Protocol):
    name: str
    operation: Operation
    """Itself, where the bindings gave a view of it."""
    context: Context
    location: Location
    block: BlockHandle
    parent: Operation | None
    operands: MutableSequence[Value]
    results: Sequence[Value]
    result: Value
    attributes: dict[str, Attribute]
    regions: Sequence[Region]
    successors: MutableSequence[BlockHandle]
    clone: Callable[[InsertionPoint | bool], Operation]
    erase: Callable[[], None]
    move_before: Callable[[Operation], None]
    get_asm: Callable[..., bytes]
    write_bytecode: Callable[[object, int | None], None]
    verify: Callable[[], bool]
    walk: Callable[[Callable[[Operation], object]], None]

    def detach_from_parent(self) -> object: ...


class Region(Protocol):
    blocks: Sequence[BlockHandle]


class BlockHandle(Protocol):
    owner: Operation
    arguments: Sequence[Value]
    operations: Sequence[Operation]
    add_argument: Callable[[Type, Location], Value]
    create_before: Callable[..., BlockHandle]

    def erase_argument(self, position: int) -> None: ...


class Module(Protocol):
    context: Context
    operation: Operation


class PassManager(Protocol):
    add: Callable[..., None]
    run: Callable[[Operation], None]

    def enable_ir_printing(self, **settings: object) -> None: ...


class RunningPass(Protocol):
    signal_pass_failure: Callable[[], None]


class UpstreamDiagnostic(Protocol):
    severity: Enum
    message: str
    location: Location
    notes: Sequence[UpstreamDiagnostic]
