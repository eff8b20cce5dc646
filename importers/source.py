"""MLIR source to a module, in the bindings that we depend on."""

from __future__ import annotations

import codecs
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ..base.errors import BufplanError, Location, read_file
from ..dialect.bindings import MAX_NESTING
from ..dialect.constants import name_weights
from ..dialect.diagnostics import diagnostic_error
from ..dialect.handles import Context, Module, Operation
from ..dialect.locations import file_location
from ..dialect.plan import load_dialect

if TYPE_CHECKING:
    from mlir import ir

BYTECODE_MAGIC = b"ML\xefR"
_NOT_BRACKETS = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*|->|[<>]=')
_MAX_BRACKETS = 3 * MAX_NESTING  # The generic form opens two for a region, and types open some more.
_PROBE = """
import sys
from mlir import ir
context = ir.Context()
context.allow_unregistered_dialects = True
try:
    str(ir.Module.parse(sys.stdin.buffer.read(), context).operation.get_asm(binary=True, large_elements_limit=8))
except ir.MLIRError:
    pass
"""


def new_context(allow_unregistered: bool = False, names_weights: bool = False) -> Context:
    from mlir import ir

    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = allow_unregistered
    load_dialect(context)
    if names_weights:
        name_weights(context)
    return context


def _check_nesting(data: bytes, name: str) -> None:
    """The parser recurses, and would overflow the stack."""
    code = _NOT_BRACKETS.sub(b"", data)
    characters = np.frombuffer(code, np.uint8)
    steps = np.isin(characters, list(b"([{<")).astype(np.int8) - np.isin(characters, list(b")]}>"))
    too_deep = np.flatnonzero(np.cumsum(steps, dtype=np.int32) > _MAX_BRACKETS)
    if too_deep.size:
        line = code.count(b"\n", 0, too_deep[0]) + 1
        raise BufplanError(f"nested too deeply: the limit is {MAX_NESTING} regions", f"{name}:{line}:1")


def _is_all_of(name: str, data: bytes) -> bool:
    is_alike = name.isascii() and os.path.isfile(name) and os.path.getsize(name) == len(data)
    return is_alike and Path(name).read_bytes() == data


def parse(data: bytes, name: str, context: Context) -> Module:
    """Parses text or bytecode. Locations carry `name`."""
    from mlir import ir

    if data.startswith(BYTECODE_MAGIC):
        # Damaged bytecode can abort the reader, so another process tries it first.
        if subprocess.run([sys.executable, "-c", _PROBE], input=data, capture_output=True).returncode:
            raise BufplanError("the bytecode is damaged", f"{name}:0:0")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        _check_nesting(data, name)
    try:
        if _is_all_of(name, data):
            return ir.Module.parseFile(name, context)  # Much quicker than renaming each location.
        module = ir.Module.parse(data, context)
    except ir.MLIRError as error:
        found = diagnostic_error(error)
        location = None if found.location is None else _named(found.location, name)
        others = [d._replace(place=re.sub("^-(?=:)", lambda _: name, d.place or "")) for d in found._diagnostics[1:]]
        raise BufplanError(found.message, location, others) from None
    except RuntimeError:
        raise BufplanError("the file is damaged: the parser stops at bytes that are not UTF-8", f"{name}:0:0") from None

    def rename(op: Operation) -> object:
        op.location = _named(op.location, name)
        if len(op.regions):
            for block in (block for region in op.regions for block in region.blocks):
                for argument in block.arguments:
                    argument.set_location(_named(argument.location, name))
        return ir.WalkResult.ADVANCE

    if not data.startswith(BYTECODE_MAGIC):
        module.operation.walk(rename)
    return module


def _named(given: Location, name: str) -> Location:
    """The parser calls any text in memory "-". To ask for a `filename` that is not UTF-8 would abort."""
    location = cast("ir.Location", given)
    if not str(location).startswith('loc("-":'):
        return location
    return file_location(location.context, name, location.start_line, location.start_col)


def load(source: str | bytes | os.PathLike[str], allow_unregistered: bool = False) -> Module:
    """A module of our own from text, bytecode or a path. It holds its weights."""
    context = new_context(allow_unregistered)
    if isinstance(source, os.PathLike):
        return parse(read_file(source), os.fspath(source), context)
    return parse(source.encode(errors="replace") if isinstance(source, str) else source, "<string>", context)
