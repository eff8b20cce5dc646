"""The `bufplan` dialect: a memory plan as IR. docs/plan-format.md describes the ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..base.errors import BufplanError
from ..base.units import Bytes
from .bindings import argument_attribute, attribute, attributes_of, int_attribute, ir_of, mark_arguments, module_of
from .builder import Builder, Index
from .handles import Attribute, Context, Operation, Type, Value
from .types import is_identity, static_bytes

FORMAT_VERSION = 1

ARENA, SLOT, KEEP = "bufplan.arena", "bufplan.slot", "bufplan.keep"
SHARE = "bufplan.share"
"""The part of a block of bytes that is one worker's arena."""
SUM = "bufplan.sum"
"""In the body of a linalg op: its first operand, plus its second for each iteration of the op's reductions."""
MOVE = "bufplan.move"
"""Copies one run of elements to another, which may lie on top of it."""
WEIGHTS_READ = "bufplan.read"
"""Copies a view of a paged global or a streamed argument. It may fail, and no pass takes it for a copy to save."""
IO_IN_ARENA = "bufplan.io_in_arena"
"""On a function whose arguments and results lie in its arena."""
IN_ARENA = "bufplan.arena_offset"
"""On those, after `lower-plan`: where."""
SKIPPED = "bufplan.skipped"
"""On an alloc: why it is not in an arena."""
PINNED = "bufplan.offset"
"""On an alloc: the offset that the user wants it at."""
OWNED = "bufplan.owned"
"""On an alloc or call that came from tensors: nothing frees its buffer unless we do."""
WAS_FREED = "bufplan.was_freed"
"""On a function whose own frees we have taken over: it came with a peak, which no rewrite may raise."""
ORDERING = "bufplan.ordering"
"""On a function whose plan lets independent ops run at once: "dependency"."""
FRONT = "bufplan.front"
"""On a function, after `split-peak{explain}`: the bytes and the slowdown of each schedule that it found, in turn."""
WAS_SLOT = "planned_slot"
"""On a `memref.view` that was a slot, in a function whose types do not show that slots are apart."""
ARENA_ARGUMENT = "bufplan.arena"
"""On a function argument that is an arena: its alignment and pointer width."""
ARENA_BYTES = "bufplan.arena_bytes"
"""On a function whose caller passes the arena: its size, or the function that computes it."""
DONATED = "bufplan.donated"
"""On a function argument that overlaps no other, and may be overwritten: the result that it becomes, or else a unit."""
CHECK = "bufplan.check"
"""On an assertion that only guards an access of its function."""
ON_FAILURE = "bufplan.on_failure"
"""On a call that changes nothing where it stands, and undoes a write if it runs where its function fails later on."""
WAS_TENSOR = "bufplan.was_tensor"
"""On an argument of an entry that takes memrefs too: writes to those must not show in it."""
MAX_SHAPE, MAX_VALUE = "bufplan.max_shape", "bufplan.max"
"""On a function argument: upper bounds of its dimensions, or of its value."""
NAME, SCALE, ZERO_POINT = "bufplan.name", "bufplan.scale", "bufplan.zero_point"
"""On an argument or a result: what the header says of it."""
DIMENSIONS, UNSIGNED = "bufplan.dimensions", "bufplan.unsigned"
"""On those too: the names of its dynamic dimensions; and that its signless integers are unsigned to a caller."""
ENTRY_NAMES = "tf.entry_function"
"""On a function from one of TensorFlow's converters: the names of its inputs, and of its outputs."""
NOALIAS = "llvm.noalias"
"""On a memref argument: if the call writes some of its bytes, it reaches them in no other way."""
IN_ORDER = "in_order"
"""On a float op that came from a loop: kernels round it as that loop would. It outlasts `lower-plan`."""
FROM_LOOPS = "bufplan.from_loops"
"""On a module that had no linalg op before `raise-loops`, so that its flow may not lower one."""
NOT_RAISED = "not_raised"
"""As a note in the location of a loop: why."""
FALLBACK = "bufplan.fallback"
"""On a function that runs only if a test of its caller's fails. It takes its own arena from the heap."""
LAYERS = "bufplan.layers"
"""On an `scf.for` that runs layers: how many. The scheduler reads its body as part of the block around it."""
PAGE_WEIGHTS = "bufplan.page_weights"
"""On a module whose weights are to be read into the arena, and not kept in memory."""
STREAMED = "bufplan.streamed"
"""On an argument that is read into the arena: in the order of its bytes, and each at most once."""
PAGED = "bufplan.paged"
"""On a constant global that only reads use. Once they are lowered, those are copies."""

_ALLOC_ATTRIBUTES = ("alignment", "operandSegmentSizes")
_SLOT_ATTRIBUTES = ("alignment", "offset", "members", "pool", "reserved", "color", "shifted")

_IRDL = """
irdl.dialect @bufplan {
  irdl.operation @arena {
    %index = irdl.is index
    %bytes = irdl.base "!builtin.memref"
    %version = irdl.base "#builtin.integer"
    %width = irdl.base "#builtin.integer"
    %alignment = irdl.base "#builtin.integer"
    irdl.operands(size: variadic %index)
    irdl.results(arena: %bytes)
    irdl.attributes {"version" = %version, "pointer_width" = %width, "alignment" = %alignment}
  }
  irdl.operation @slot {
    %index = irdl.is index
    %bytes = irdl.base "!builtin.memref"
    %buffer = irdl.base "!builtin.memref"
    %offset = irdl.base "#builtin.integer"
    irdl.operands(arena: %bytes, run_time: variadic %index)
    irdl.results(buffer: %buffer)
    irdl.attributes {"offset" = %offset}
  }
  irdl.operation @share {
    %index = irdl.is index
    %block = irdl.base "!builtin.memref"
    %bytes = irdl.base "!builtin.memref"
    %workers = irdl.base "#builtin.integer"
    %width = irdl.base "#builtin.integer"
    %alignment = irdl.base "#builtin.integer"
    irdl.operands(block: %block, run_time: variadic %index)
    irdl.results(arena: %bytes)
    irdl.attributes {"workers" = %workers, "pointer_width" = %width, "alignment" = %alignment}
  }
  irdl.operation @sum {
    %integer = irdl.base "!builtin.integer"
    irdl.operands(start: %integer, term: %integer)
    irdl.results(sum: %integer)
  }
  irdl.operation @move {
    %source = irdl.base "!builtin.memref"
    %target = irdl.base "!builtin.memref"
    irdl.operands(source: %source, target: %target)
  }
  irdl.operation @read {
    %source = irdl.base "!builtin.memref"
    %target = irdl.base "!builtin.memref"
    irdl.operands(source: %source, target: %target)
  }
  irdl.operation @keep {
    %any = irdl.any
    irdl.operands(value: %any)
  }
}
"""


def load_dialect(context: Context) -> None:
    """Makes the plan's ops available in `context`. Call it before parsing IR that holds them."""
    if context.is_registered_operation(SLOT):
        return
    try:
        irdl = module_of(context, "dialects.irdl")
    except ImportError:
        context.allow_unregistered_dialects = True
    else:
        irdl.load_dialects(ir_of(context).Module.parse(_IRDL, context))


@dataclass(frozen=True)
class Arena:
    """A `bufplan.arena`."""

    op: Operation
    size: Bytes | None
    """None if it is known only at run time."""
    alignment: int
    pointer_width: int
    is_result: bool
    """Whether the function returns these bytes: a result that serves as scratch before it is written."""

    @classmethod
    def read(cls, op: Operation) -> Arena:
        if (version := int_attribute(op, "version")) != FORMAT_VERSION:
            raise BufplanError(f"plan format {version} is unknown; this release reads {FORMAT_VERSION}", op.location)
        type_ = op.result.type
        if not is_byte_buffer(type_) or len(op.operands) != (not type_.has_static_shape):
            raise BufplanError("an arena is a memref of i8 of rank 1, with one operand if it is dynamic", op.location)
        is_result = attribute(op, "result") is not None
        return cls(op, static_bytes(type_), _alignment(op), int_attribute(op, "pointer_width"), is_result)


@dataclass(frozen=True)
class Share:
    """A `bufplan.share`: the `worker`-th of the `workers` equal parts that `block` starts with."""

    block: Value
    sizes: Sequence[Value]
    """That of a part, if its type does not tell."""
    worker: Value
    workers: int
    alignment: int
    pointer_width: int

    def create(self, builder: Builder, type_: Type) -> Value:
        attributes = {"workers": self.workers, "alignment": self.alignment, "pointer_width": self.pointer_width}
        return builder.op(SHARE, [self.block, *self.sizes, self.worker], [type_], attributes).result

    @classmethod
    def read(cls, op: Operation) -> Share:
        (block, *rest), type_ = op.operands, op.result.type
        if not is_byte_buffer(block.type) or not is_byte_buffer(type_) or len(rest) != 2 - type_.has_static_shape:
            message = "a share and its block are memrefs of i8 of rank 1; it takes its size if dynamic, and a worker"
            raise BufplanError(message, op.location)
        workers, width = int_attribute(op, "workers"), int_attribute(op, "pointer_width")
        return cls(block, rest[:-1], rest[-1], workers, _alignment(op), width)


def is_byte_buffer(type_: Type) -> bool:
    return type_.rank == 1 and str(type_.element_type) == "i8" and is_identity(type_)


def _alignment(op: Operation) -> int:
    alignment = int_attribute(op, "alignment", 1)
    if alignment < 1 or alignment & (alignment - 1):
        raise BufplanError(f"alignment {alignment} is not a power of two", op.location)
    return alignment


def create_arena(builder: Builder, type_: Type, size: Sequence[Value], result: bool, **attributes: int) -> Value:
    flags = {"result": builder.ir.UnitAttr.get()} if result else {}
    return builder.op(ARENA, size, [type_], {"version": FORMAT_VERSION, **attributes, **flags}).result


@dataclass(frozen=True)
class Slot:
    """A `bufplan.slot`: a buffer at one of `offsets` in `arena`. Only a rotating slot has several."""

    arena: Value
    offsets: Sequence[int]
    alignment: int
    sizes: Sequence[Value] = ()
    """The dynamic dimensions."""
    shifts: Sequence[Value] = ()
    """If there are any, a run-time addition to each offset."""
    held: Sequence[Value] = ()
    """Addresses that are in use. The slot takes the first member that holds none of them."""
    pool: int | None = None
    """Slots of one pool have the same members, and keep apart through `held`."""
    reserved: Bytes | None = None
    """The bytes set aside, if the type does not tell and they are known."""
    color: str | None = None
    """Slots of different colours share no bytes."""
    foreign: Mapping[str, Attribute] = field(default_factory=dict)
    """The attributes that its alloc had from another tool."""

    def starts(self, builder: Builder) -> list[Index]:
        """Where each member lies in the arena."""
        return [*map(builder.add, self.offsets, self.shifts)] if self.shifts else [*self.offsets]

    def create(self, builder: Builder, type_: Type) -> Value:
        attributes = {
            **{name: value for name, value in self.foreign.items() if name not in _SLOT_ATTRIBUTES},
            "offset": self.offsets[0],
            "alignment": self.alignment,
            "members": list(self.offsets[1:]) or None,
            "pool": self.pool,
            "reserved": self.reserved,
            "color": self.color,
            "shifted": builder.ir.UnitAttr.get() if self.shifts else None,
        }
        operands = [self.arena, *self.sizes, *self.shifts, *self.held]
        return builder.op(SLOT, operands, [type_], {k: v for k, v in attributes.items() if v is not None}).result

    @classmethod
    def read(cls, op: Operation) -> Slot:
        arena, *rest = op.operands
        type_ = op.result.type
        members, pool, reserved = (attribute(op, name) for name in ("members", "pool", "reserved"))
        ir = ir_of(op)
        numbers = all(attr is None or isinstance(attr, ir.IntegerAttr) for attr in (pool, reserved))
        if not numbers or not (members is None or isinstance(members, ir.DenseI64ArrayAttr)):
            raise BufplanError("'pool' and 'reserved' are integers, and 'members' is an array<i64>", op.location)
        offsets = [int_attribute(op, "offset"), *(() if members is None else members)]
        sizes = sum(size < 0 for size in type_.shape)
        shifts = sizes + (0 if attribute(op, "shifted") is None else len(offsets))
        if len(rest) < shifts:
            raise BufplanError(f"this slot needs {shifts} index operands, and has {len(rest)}", op.location)
        if not is_byte_buffer(arena.type) or not is_identity(type_):
            raise BufplanError("a slot has the identity layout, and its arena is a memref of i8 of rank 1", op.location)
        pool, reserved = (None if attr is None else attr.value for attr in (pool, reserved))
        run_time, color = (rest[:sizes], rest[sizes:shifts], rest[shifts:]), attribute(op, "color")
        name = None if color is None else str(color)
        return cls(arena, offsets, _alignment(op), *run_time, pool, reserved, name, foreign_attributes(op))


def declare_arena_argument(function: Operation, alignment: int, pointer_width: int) -> None:
    """Marks the last argument of a function as an arena."""
    builder = Builder.at_start(function)
    facts = {"alignment": builder.attr(alignment), "pointer_width": builder.attr(pointer_width)}
    mark_arguments(function, ARENA_ARGUMENT, {-1: builder.ir.DictAttr.get(facts)})


def foreign_attributes(op: Operation) -> dict[str, Attribute]:
    """Those of an alloc or a slot that another tool has put there. Allocs on which they differ are not merged."""
    own = _ALLOC_ATTRIBUTES if op.name != SLOT else _SLOT_ATTRIBUTES
    return {
        name: value for name, value in attributes_of(op).items() if name not in own and not name.startswith("bufplan.")
    }


def has_io_in_arena(function: Operation) -> bool:
    return attribute(function, IO_IN_ARENA) is not None


def is_fallback(function: Operation) -> bool:
    return FALLBACK in function.attributes


def pages_weights(root: Operation) -> bool:
    return attribute(root, PAGE_WEIGHTS) is not None


def donations(function: Operation) -> dict[int, int | None]:
    """The positions of the donated arguments, each with that of the result that it becomes."""
    entries = enumerate(attribute(function, "arg_attrs") or ())
    return {position: getattr(entry[DONATED], "value", None) for position, entry in entries if DONATED in entry}


def marked_positions(function: Operation, *names: str) -> list[int]:
    """Of the arguments that have one of these attributes."""
    entries = enumerate(attribute(function, "arg_attrs") or ())
    return [position for position, entry in entries if any(name in entry for name in names)]


def arena_argument(function: Operation, position: int) -> tuple[int, int] | None:
    """The alignment and pointer width of an argument that is an arena."""
    facts = argument_attribute(function, position, ARENA_ARGUMENT)
    if facts is None:
        return None
    try:
        return facts["alignment"].value, facts["pointer_width"].value
    except (KeyError, TypeError, AttributeError):
        raise BufplanError(f"'{ARENA_ARGUMENT}' needs an alignment and a pointer_width", function.location) from None


Ordering = Literal["sequential", "dependency"]
