"""The op table: what each op does to memory. `traits.py` has its other half.

An op that is not in the table may keep any pointer that it is given, so its memrefs are left alone.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..base.accesses import CAPTURE, FREE, OVERWRITE, READ, WRITE
from ..base.errors import BufplanError, read_file
from ..base.extensions import note_extension
from .bindings import body_of, has_uses, listed
from .handles import Operation
from .structured import Structured, input_count
from .traits import TEAMS, give_traits, traits_of

POINTER = "memref.extract_aligned_pointer_as_index"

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
_SYNCHRONIZES = OpSemantics(side_effects=True)
_ON_A_TEAM = OpSemantics(captures="all", side_effects=True)


def _linalg(op: Operation) -> OpSemantics:
    if not len(op.regions):
        return OpSemantics(reads="all", writes=range(1, len(op.operands)))
    inputs, count = input_count(op), len(op.operands)
    arguments = listed(body_of(op).arguments)
    read = [o for o in range(inputs, len(arguments)) if has_uses(arguments[o])]
    structured = Structured.of(op) if len(read) < count - inputs else None
    whole = [o for o in range(inputs, count) if structured and structured.spans(o)]
    return OpSemantics(reads=[*range(inputs), *read], writes=range(inputs, count), overwrites=whole)


def _each(dialect: str, names: str, semantics: OpSemantics) -> dict[str, OpSemantics]:
    return {f"{dialect}.{name}": semantics for name in names.split()}


_TABLE: dict[str, OpSemantics | Callable[[Operation], OpSemantics]] = {
    **_each("memref", "alloc alloca dim rank get_global prefetch alloca_scope.return atomic_yield", PURE),
    **_each("memref", "cast subview reinterpret_cast expand_shape collapse_shape transpose view", _VIEW),
    **_each("memref", "memory_space_cast assume_alignment extract_strided_metadata", _VIEW),
    POINTER: _VIEW,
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
    **_each("async", "execute await await_all create_group add_to_group", _SYNCHRONIZES),
    **_each("omp", "barrier taskwait taskyield flush terminator", _SYNCHRONIZES),
    **_each("omp", "task atomic.read atomic.write atomic.update atomic.capture", replace(_UPDATE, side_effects=True)),
    # A memref in a clause may be copied, or combined with others, by a region that stands elsewhere.
    **_each("omp", TEAMS, _ON_A_TEAM),
    **_each("cf", "br cond_br switch", PURE),
    **dict.fromkeys(("cf.assert", "ub.unreachable"), OpSemantics(side_effects=True)),
    **_each("func", "return constant", PURE),
    "func.call": replace(_UPDATE, side_effects=True),  # `PointsTo` knows better, from the callee.
    **_each("vector", "load maskedload gather expandload transfer_read", _READ),
    **_each("vector", "store maskedstore scatter compressstore transfer_write", _WRITE),
    **_each("vector", "print type_cast", UNKNOWN),
    "bufferization.clone": _READ,
    "bufferization.alloc_tensor": PURE,
    **_each("linalg", "yield index", PURE),
    "bufplan.arena": PURE,
    "bufplan.slot": PURE,
    "bufplan.share": OpSemantics(reads=(0,), writes=(0,)),
    **_each("bufplan", "move read", OpSemantics(reads=(0,), overwrites=(1,))),
    "bufplan.keep": replace(_READ, side_effects=True),
}
_BUILT_IN = frozenset(_TABLE)
_ON_VALUES = ("arith", "math", "index", "complex", "tensor", "vector", "ub")
"""The dialects whose ops only compute, unless they are given a memref."""


def semantics_of(name: str, op: Operation, takes_memrefs: bool) -> OpSemantics:
    dialect = name.partition(".")[0]
    if entry := _TABLE.get(name):
        return entry if isinstance(entry, OpSemantics) else entry(op)
    if dialect == "linalg":
        return _linalg(op) if takes_memrefs else _READ
    return PURE if dialect in _ON_VALUES and not takes_memrefs else UNKNOWN


def shows_its_alignment(name: str) -> bool:
    """Whether an op relies on no alignment but that of its elements, or of its `alignment` attribute."""
    return name in _BUILT_IN or traits_of(name).any_layout or bool(traits_of(name).view)


def is_decided_per_op(name: str) -> bool:
    return callable(_TABLE.get(name))


def _are_positions(value: object) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _are_aliases(value: object) -> bool:
    return isinstance(value, dict) and all(key.isdigit() and _are_positions(item) for key, item in value.items())


_Format = tuple[Callable[[object], bool], str]
"""A test of a declared value, and what it wants in words."""
_FLAG: _Format = (lambda value: isinstance(value, bool), "true or false")
_OPERANDS: _Format = (lambda value: value == "all" or _are_positions(value), 'a list of operand positions, or "all"')
_EFFECT_KEYS: dict[str, _Format] = {
    **dict.fromkeys(("reads", "writes", "overwrites", "frees", "captures"), _OPERANDS),
    "aliases": (_are_aliases, 'results with their operands, as in {"0": [0]}'),
    "regions": (_REGION_KINDS.__contains__, f"one of {', '.join(_REGION_KINDS)}"),
    "side_effects": _FLAG,
}
_TRAIT_KEYS: dict[str, _Format] = {
    "view": (("whole", "part", "anywhere").__contains__, "one of whole, part, anywhere"),
    **dict.fromkeys(("pure", "cheap", "any_layout", "may_trap", "open_regions"), _FLAG),
}


def _check_keys(name: str, entry: Mapping[str, object], formats: Mapping[str, _Format]) -> None:
    for key, value in entry.items():
        if key not in formats:
            raise BufplanError(f"op '{name}': unknown key '{key}'; the keys are {', '.join(formats)}")
        is_valid, expected = formats[key]
        if not is_valid(value):
            raise BufplanError(f"op '{name}': '{key}' takes {expected}")


def declare_op(name: str, semantics: OpSemantics | Callable[[Operation], OpSemantics], **traits: object) -> None:
    """Says what an op does to memory, so that its buffers can be planned. A callable decides op by op."""
    _check_keys(name, traits, _TRAIT_KEYS)
    effects = None if callable(semantics) else {key for key in _EFFECT_KEYS if getattr(semantics, key)} - {"regions"}
    for trait, allowed in (("view", {"aliases"}), ("pure", set()), ("cheap", {"overwrites"})):
        if traits.get(trait) and effects != allowed:
            raise BufplanError(f"op '{name}': '{trait}' goes with {''.join(allowed) or 'no effect'}, and nothing else")
    if traits.get("view") and [(k, *v) for k, v in getattr(semantics, "aliases", {}).items()] != [(0, 0)]:
        raise BufplanError(f"op '{name}': a 'view' has one result, which aliases operand 0")
    _TABLE[name] = semantics
    give_traits(name, **traits)
    note_extension(f"op {name}", None if callable(semantics) else repr((semantics, traits_of(name))))


def _declare_from_json(name: str, entry: object) -> None:
    if not isinstance(entry, dict):
        raise BufplanError(f"op '{name}': expected an object")
    _check_keys(name, entry, _EFFECT_KEYS | _TRAIT_KEYS)
    traits = {key: entry.pop(key) for key in _TRAIT_KEYS if key in entry}
    aliases = {int(result): operands for result, operands in entry.pop("aliases", {}).items()}
    declare_op(name, OpSemantics(**entry, aliases=aliases), **traits)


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
            _declare_from_json(name, entry)
        except BufplanError as error:
            raise BufplanError(error.message, str(path)) from None
