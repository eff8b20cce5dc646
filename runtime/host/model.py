"""A compiled model: machine code, its signatures, and where its weights lie. It is plain data.

docs/compiled-models.md describes its form as JSON, which users store.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import NamedTuple

import numpy as np

from .container import Facts
from .cpu import Cpu
from .function import NativeEntry
from .signature import ArenaParameter, Parameter, Signature, StateBlock, StatePart

READ_FILE = "bufplan.read_file"
"""The code's own reader of paged weights."""
PART_ALIGNMENT = 1 << 16  # Of a part of the file that is mapped: the largest size of a page.


class Fixup(NamedTuple):
    """The loader stores an address in the word at `place`."""

    place: int
    symbol: str | None
    """None for the start of the code."""
    addend: int


class MachineCode(NamedTuple):
    """It runs at any address that has its alignment."""

    data: bytes
    size: int
    """With the zeros that follow `data`."""
    executable: int
    """The bytes at its start that are run or only read. They fill whole pages."""
    alignment: int
    exports: dict[str, int]
    fixups: list[Fixup]


class FilePart(NamedTuple):
    """A part of the model's file that the code finds at a symbol."""

    symbol: str
    start: int
    size: int
    alignment: int
    is_written: bool


class PagedFile(NamedTuple):
    """A file beside the model's own."""

    name: str
    size: int
    checksum: int


@dataclass(frozen=True)
class Description:
    """What Python must know to call the code."""

    entries: list[NativeEntry]
    externals: dict[str, str]
    """The place where each external function is declared."""
    reasons: list[tuple[str, str]]
    is_threaded: bool
    state: StateBlock | None

    def with_places(self, change: Callable[[str], str]) -> Description:
        entries = [e._replace(signature=replace(e.signature, place=change(e.signature.place))) for e in self.entries]
        externals = {name: change(place) for name, place in self.externals.items()}
        reasons = [(change(place), message) for place, message in self.reasons]
        return replace(self, entries=entries, externals=externals, reasons=reasons)


@dataclass(frozen=True)
class CompiledModel:
    description: Description
    cpu: Cpu
    code: MachineCode
    parts: list[FilePart]
    paged_file: PagedFile | None = None
    """Without one, any paged weights are at the start of the model's own file."""

    def as_facts(self) -> Facts:
        entries = [
            {"signature": _as_facts(signature), "modes": [*modes], "symbols": symbols}
            for signature, modes, symbols in self.description.entries
        ]
        return vars(self.description) | {
            "entries": entries,
            "state": self.description.state and _as_facts(self.description.state),
            "cpu": self.cpu._asdict(),
            "code": self.code._asdict() | {"data": base64.b64encode(self.code.data).decode()},
            "parts": [part._asdict() for part in self.parts],
            "paged_file": self.paged_file and self.paged_file._asdict(),
        }

    @classmethod
    def of(cls, facts: Facts) -> CompiledModel:
        entries = [NativeEntry(_signature(own["signature"]), own["modes"], own["symbols"]) for own in facts["entries"]]
        reasons = [(place, message) for place, message in facts["reasons"]]
        code = MachineCode(**facts["code"])
        return cls(
            Description(entries, facts["externals"], reasons, facts["is_threaded"], _state(facts["state"])),
            Cpu(**facts["cpu"]),
            code._replace(data=base64.b64decode(code.data), fixups=[Fixup(*fixup) for fixup in code.fixups]),
            [FilePart(**part) for part in facts["parts"]],
            facts["paged_file"] and PagedFile(**facts["paged_file"]),
        )


def _as_facts(described: Signature | StateBlock) -> Facts:
    def with_names_of_types(fields: list[tuple[str, object]]) -> Facts:
        return {name: value.name if isinstance(value, np.dtype) else value for name, value in fields}

    return asdict(described, dict_factory=with_names_of_types)


def _parameter(facts: Facts) -> Parameter:
    if facts["dtype"] == "bfloat16":
        import_module("ml_dtypes")  # It teaches NumPy that type.
    tuples: Facts = {key: tuple(facts[key]) for key in ("shape", "strides") if facts[key] is not None}
    return Parameter(**facts | tuples | {"dtype": np.dtype(facts["dtype"])})


def _signature(facts: Facts) -> Signature:
    arguments, results = ([*map(_parameter, facts[side])] for side in ("arguments", "results"))
    arenas = [ArenaParameter(**arena) for arena in facts["arenas"]]
    donations = {int(argument): result for argument, result in facts["donations"].items()}
    return Signature(facts["name"], facts["place"], arguments, results, arenas, donations, facts["in_out"])


def _state(facts: Facts | None) -> StateBlock | None:
    if facts is None:
        return None
    parts = [StatePart(_parameter(part["parameter"]), part["offset"]) for part in facts["parts"]]
    return StateBlock(facts["size"], facts["alignment"], parts)
