"""Loads a compiled model into this process. Each load has code and variables of its own, and shares the weights."""

import ctypes
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, BinaryIO

from ...base.calls import Flatteners
from ...base.errors import BufplanError
from . import cpu
from .container import checksum_of, unsealed
from .function import JitFunction, NativeCode
from .libraries import address_of, openmp_symbols
from .memory import Region
from .model import READ_FILE, CompiledModel, MachineCode, PagedFile
from .printing import printers
from .signature import RESET
from .state import LoadedState


class _PagedWeights(ctypes.Structure):
    """A `net_source` that reads a file."""

    _fields_ = [("read", ctypes.c_void_p), ("context", ctypes.c_void_p)]

    def __init__(self, reader: int, file: BinaryIO) -> None:
        self.read, self.context = reader, (descriptor := os.dup(file.fileno()))
        weakref.finalize(self, os.close, descriptor).atexit = False


def _placed(code: MachineCode, symbols: Mapping[str, int]) -> Region:
    region = Region(code.size, code.alignment, is_written=True)
    ctypes.memmove(region.address, code.data, len(code.data))
    for place, symbol, addend in code.fixups:
        target = region.address if symbol is None else symbols[symbol]
        ctypes.c_uint64.from_address(region.address + place).value = target + addend
    region.make_executable(code.executable)
    return region


def instantiate(
    model: CompiledModel, file: BinaryIO | None, paged: BinaryIO | None, flatteners: Flatteners | None = None
) -> dict[str, JitFunction]:
    """`file` has its parts, and `paged` its paged weights, if there are any. Both may be closed afterwards."""
    description, descriptor = model.description, -1 if file is None else file.fileno()
    parts = {p.symbol: Region(p.size, p.alignment, p.is_written, descriptor, p.start) for p in model.parts}
    symbols = {symbol: part.address for symbol, part in parts.items()}
    symbols |= openmp_symbols() if description.is_threaded else {}
    for _, symbol, _ in model.code.fixups:
        if symbol is not None and symbol not in symbols:
            symbols[symbol] = address_of(
                symbol, description.externals.get(symbol, description.entries[0].signature.place)
            )
    region = _placed(model.code, symbols)
    addresses = {name: region.address + offset for name, offset in model.code.exports.items()}
    source = _PagedWeights(addresses[READ_FILE], paged) if paged and READ_FILE in addresses else None
    prints = not printers().keys().isdisjoint(symbols) if description.externals else False
    regions = [region, *parts.values()]
    state = LoadedState(description.state, addresses[RESET]) if description.state else None
    code = NativeCode(addresses, description.reasons, prints, regions, source, threading.local(), state)
    entries = {entry.signature.name: entry for entry in description.entries}
    return {name: JitFunction(entry, code, flatteners(name) if flatteners else None) for name, entry in entries.items()}


def _open(path: str) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise BufplanError(f"cannot read the file: {error.strerror}", path) from None


def _check_paged(file: BinaryIO, expected: PagedFile) -> None:
    if os.fstat(file.fileno()).st_size != expected.size or checksum_of(file, expected.size) != expected.checksum:
        raise BufplanError("these paged weights are not those that were compiled with the code", file.name)


def load(path: str | os.PathLike[str]) -> Any:
    """What `bufplan-compile --emit shared` wrote, as the function that `jit` gives; or with several entries, a dict.

    The file holds machine code, so load only what you trust. Replace it by renaming while it is in use.
    """
    if not isinstance(path, str | os.PathLike):
        raise BufplanError(f"load takes the path of a compiled model, not {type(path).__name__}")
    with _open(name := os.fspath(path)) as file:
        model = CompiledModel.of(unsealed(file, name).facts)
        cpu.check(model.cpu, name)
        if model.paged_file is None:
            functions = instantiate(model, file, file)
        else:
            with _open(os.path.join(os.path.dirname(name), model.paged_file.name)) as paged:
                _check_paged(paged, model.paged_file)
                functions = instantiate(model, file, paged)
    return functions if len(functions) > 1 else functions.popitem()[1]
