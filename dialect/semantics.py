"""The one table that says what an op does to memory.

An op that is not in the table may keep any pointer that it is given, so its memrefs are left alone.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Literal

from .bindings import Operation, body_of, has_uses
from .errors import BufplanError, read_file
from .structured import Structured, input_count

READ, WRITE, OVERWRITE, FREE, CAPTURE = 1, 2, 4, 8, 16

Operands = Sequence[int] | Literal["all"]
_REGION_KINDS = ("once", "repeat", "while", "concurrent")


@dataclass(frozen=True)
class OpSemantics:
    """What an op does to its memref operands, which are given by position or as "all".

    A memref operand that is not named is used for its shape alone.
    """

    reads: Operands = ()
    writes: Operands = ()
    overwrites: Operands = ()
    """Written wholly, so that the old contents do not matter unless the operand is also read."""
    frees: Operands = ()
    captures: Operands = ()
    """May be accessed after the op has finished."""
    aliases: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """For each result that is a view, the operands that it may be a view of."""
    regions: str = "concurrent"
    """"once": one region runs once and yields the results. "repeat": as `scf.for`. "while": as `scf.while`."""
    side_effects: bool = False
    """Whether the op matters beyond its results and the operands that it writes."""

    def modes(self, count: int) -> list[int]:
        """The access flags of each of `count` operands."""
        modes = [0] * count
        for chosen, flags in (
            (self.reads, READ),
            (self.writes, WRITE),
            (self.overwrites, WRITE | OVERWRITE),
            (self.frees, FREE),
            (self.captures, READ | WRITE | CAPTURE),
        ):
            for position in range(count) if chosen == "all" else chosen:
                if -count <= position < count:
                    modes[position] |= flags
        return modes


PURE = OpSemantics()
UNKNOWN = OpSemantics(captures="all", side_effects=True)
_VIEW = OpSemantics(aliases={0: (0,)})
_READ, _WRITE = OpSemantics(reads="all"), OpSemantics(writes="all")
_STORE = OpSemantics(captures=(0,), writes=(1,))
_UPDATE = OpSemantics(reads="all", writes="all")


def _linalg(op: Operation) -> OpSemantics:
    if not len(op.regions):
        return OpSemantics(reads="all", writes=range(1, len(op.operands)))
    inputs, count = input_count(op), len(op.operands)
    arguments = list(body_of(op).arguments)
    read = [o for o in range(inputs, len(arguments)) if has_uses(arguments[o])]
    structured = Structured.of(op) if len(read) < count - inputs else None
    whole = [o for o in range(inputs, count) if structured and structured.spans(o)]
    return OpSemantics(reads=[*range(inputs), *read], writes=range(inputs, count), overwrites=whole)


def _each(dialect: str, names: str, semantics: OpSemantics) -> dict[str, OpSemantics]:
    return {f"{dialect}.{name}": semantics for name in names.split()}


SAME_BASE_VIEWS = frozenset(
    f"memref.{name}" for name in ("cast", "subview", "reinterpret_cast", "expand_shape", "collapse_shape", "transpose")
)
"""Views whose type counts its offset from the same pointer as their source's."""

_TABLE: dict[str, OpSemantics | Callable[[Operation], OpSemantics]] = {
    **_each("memref", "alloc alloca dim rank get_global prefetch alloca_scope.return atomic_yield", PURE),
    **dict.fromkeys(SAME_BASE_VIEWS, _VIEW),
    **_each(
        "memref",
        "view memory_space_cast assume_alignment extract_strided_metadata extract_aligned_pointer_as_index",
        _VIEW,
    ),
    **_each("memref", "atomic_rmw generic_atomic_rmw", _UPDATE),
    "memref.reshape": OpSemantics(aliases={0: (0,)}, reads=(1,)),
    "memref.load": _READ,
    "memref.store": _STORE,
    "memref.copy": OpSemantics(reads=(0,), overwrites=(1,)),
    "memref.dealloc": OpSemantics(frees=(0,)),
    "memref.alloca_scope": OpSemantics(regions="once"),
    "arith.select": OpSemantics(aliases={0: (1, 2)}),
    **_each("affine", "apply min max yield linearize_index delinearize_index parallel prefetch", PURE),
    **_each("affine", "load vector_load", _READ),
    **_each("affine", "store vector_store", _STORE),
    "affine.for": OpSemantics(regions="repeat"),
    "affine.if": OpSemantics(regions="once"),
    **_each("scf", "yield condition forall forall.in_parallel", PURE),
    # A reduction hands its initial values and operands to its regions and results, in any order.
    **_each("scf", "parallel reduce reduce.return", OpSemantics(captures="all")),
    **_each("scf", "if index_switch execute_region", OpSemantics(regions="once")),
    "scf.for": OpSemantics(regions="repeat"),
    "scf.while": OpSemantics(regions="while"),
    **_each("cf", "br cond_br switch", PURE),
    **dict.fromkeys(("cf.assert", "ub.unreachable"), OpSemantics(side_effects=True)),
    **_each("func", "return constant call", PURE),  # What a call does comes from its callee.
    **_each("vector", "load maskedload gather expandload transfer_read", _READ),
    **_each("vector", "store maskedstore scatter compressstore transfer_write", _WRITE),
    **_each("vector", "print type_cast", UNKNOWN),
    "bufferization.clone": _READ,
    "bufferization.alloc_tensor": PURE,
    **_each("linalg", "yield index", PURE),
    "bufplan.arena": PURE,
    "bufplan.slot": PURE,
}
_BUILT_IN = frozenset(_TABLE)
_ON_VALUES = ("arith", "math", "index", "complex", "tensor", "vector", "ub")
"""The dialects whose ops only compute, unless they are given a memref."""
_FREE_FORM = ("linalg.generic", "linalg.map", "linalg.reduce", "linalg.elementwise", "linalg.contract")
_OPEN_REGIONS = frozenset(
    {
        *("func.func", "memref.alloca_scope", "affine.for", "affine.if", "affine.parallel"),
        *(f"scf.{name}" for name in ("for", "while", "if", "index_switch", "execute_region", "forall", "parallel")),
    }
)


def semantics_of(name: str, op: Operation, takes_memrefs: bool) -> OpSemantics:
    dialect = name.partition(".")[0]
    if entry := _TABLE.get(name):
        return entry if isinstance(entry, OpSemantics) else entry(op)
    if dialect == "linalg":
        return _linalg(op)
    return PURE if dialect in _ON_VALUES and not takes_memrefs else UNKNOWN


def is_built_in(name: str) -> bool:
    """Whether we know all that an op does with a memref. A user's declaration tells only what it reads and writes."""
    return name in _BUILT_IN or name.startswith("linalg.")


def has_fixed_body(name: str) -> bool:
    """Whether an op is a named linalg op, so that its name and types tell all that it does."""
    return name.startswith("linalg.") and name not in _FREE_FORM


def admits_any_op(name: str) -> bool:
    """Whether we may add ops to an op's regions. Some, such as those of `vector.mask`, hold only certain ops."""
    return name in _OPEN_REGIONS


@cache
def may_trap(name: str) -> bool:
    """Whether an op can fail on bad scalar operands: it divides integers, indexes, or runs code that might."""
    divisions = (
        "arith.divs",
        "arith.divu",
        "arith.rems",
        "arith.remu",
        "arith.ceildiv",
        "arith.floordiv",
        "math.ipowi",
        "linalg.div",
    )
    harmless = ("arith.", "math.", "complex.", "linalg.", "tensor.empty", "tensor.yield", "tensor.pad", "tensor.concat")
    plain = name in SAME_BASE_VIEWS or name in ("memref.alloc", "memref.copy") or name.endswith(("_shape", "_slice"))
    return name.startswith(divisions) or not (plain or name.startswith(harmless))


def is_decided_per_op(name: str) -> bool:
    return callable(_TABLE.get(name))


def declare_op(name: str, semantics: OpSemantics | Callable[[Operation], OpSemantics]) -> None:
    """Says what an op does to memory, so that its buffers can be planned. A callable decides op by op."""
    _TABLE[name] = semantics


def _positions(value: object) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _from_json(entry: object) -> OpSemantics:
    if not isinstance(entry, dict):
        raise ValueError("expected an object")
    known = [f.name for f in fields(OpSemantics)]
    for key, value in entry.items():
        if key not in known:
            raise ValueError(f"unknown key '{key}'; the keys are {', '.join(known)}")
        valid, expected = {
            "aliases": (
                isinstance(value, dict) and all(k.isdigit() and _positions(v) for k, v in value.items()),
                'results with their operands, as in {"0": [0]}',
            ),
            "regions": (value in _REGION_KINDS, f"one of {', '.join(_REGION_KINDS)}"),
            "side_effects": (isinstance(value, bool), "true or false"),
        }.get(key, (value == "all" or _positions(value), 'a list of operand positions, or "all"'))
        if not valid:
            raise ValueError(f"'{key}' takes {expected}")
    return OpSemantics(**{**entry, "aliases": {int(k): v for k, v in entry.get("aliases", {}).items()}})


def declare_ops_from_file(path: str | Path) -> None:
    """Reads a JSON object that maps op names to the fields of `OpSemantics`."""
    try:
        table = json.loads(read_file(path))
    except json.JSONDecodeError as error:
        raise BufplanError(error.msg, f"{path}:{error.lineno}:{error.colno}") from None
    except (ValueError, RecursionError) as error:
        raise BufplanError(f"cannot read op semantics: {error}", str(path)) from None
    if not isinstance(table, dict):
        raise BufplanError("expected an object with one entry for each op", str(path))
    for name, entry in table.items():
        try:
            declare_op(name, _from_json(entry))
        except ValueError as error:
            raise BufplanError(f"op '{name}': {error}", str(path)) from None
