"""What compiling for this machine gives. It is plain data, so the compiler need not be in the process that runs it."""

from dataclasses import dataclass
from typing import NamedTuple

from .function import NativeEntry
from .weights import FilePart


@dataclass(frozen=True)
class Description:
    entries: list[NativeEntry]
    exported: list[str]
    externals: dict[str, str]
    """The place where each external function is declared."""
    reasons: list[tuple[str, str]]
    is_threaded: bool
    parts: list[FilePart]


class HostProgram(NamedTuple):
    """What MLIR hands to LLVM."""

    text: str
    description: Description


class MachineCode(NamedTuple):
    object_file: bytes
    imported: list[str]
    """The symbols that it takes from the process."""


class CompiledModel(NamedTuple):
    description: Description
    code: MachineCode
