"""Links one position-independent object into machine code that runs at any address.

    code, constants, stubs | the table of addresses, variables, zeros | the images that lie beside it

The loader fills the table, and each other word that holds an address.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ...base.errors import BufplanError
from ...base.units import round_up
from ..host.model import PART_ALIGNMENT, Fixup, MachineCode
from .elf import ALLOC, MAGIC, NOBITS, THREAD_LOCAL, WRITE, ElfSymbol, ObjectFile
from .machines import ARCHITECTURES, Architecture

_WORD, _STUB_ALIGNMENT = 8, 16


class Beside(NamedTuple):
    """Data that will lie behind the code, at a symbol that the object leaves undefined."""

    symbol: str
    size: int
    alignment: int


class Linked(NamedTuple):
    code: MachineCode
    architecture: Architecture
    beside: dict[str, int]
    """The offset of each."""


def can_link(code: bytes) -> bool:
    return code.startswith(MAGIC) and (elf := ObjectFile(code)).is_wide and elf.header.machine in ARCHITECTURES


class _Linker:
    def __init__(self, elf: ObjectFile, beside: Sequence[Beside]) -> None:
        self.elf, self.machine = elf, ARCHITECTURES[elf.header.machine]
        self.end, self.alignment, self.starts = 0, self.machine.page, dict[int, int]()
        loaded = {n: s for n, s in enumerate(elf.sections) if s.flags & ALLOC and elf.name_of(s) != ".eh_frame"}
        if any(section.flags & THREAD_LOCAL for section in loaded.values()):
            raise BufplanError("cannot link a thread-local global")
        self.relocations = [own for own in elf.relocations() if own.section in loaded]
        near = {data.symbol for data in beside}
        far = (own for own in self.relocations if not own.symbol.section and own.symbol.name not in near)
        called = dict.fromkeys(own.symbol for own in far if own.kind in self.machine.calls)
        listed = dict.fromkeys([*called, *(r.symbol for r in self.relocations if r.kind in self.machine.by_table)])

        self._place(n for n, section in loaded.items() if not section.flags & WRITE)
        self.stubs = {symbol: self._take(len(self.machine.stub), _STUB_ALIGNMENT) for symbol in called}
        self.executable = self._take(0, self.machine.page)
        self.table = {symbol: self._take(_WORD, _WORD) for symbol in listed}
        self._place(n for n, section in loaded.items() if section.flags & WRITE and section.kind != NOBITS)
        self.data = bytearray(self.end)
        self._place(n for n, section in loaded.items() if section.flags & WRITE and section.kind == NOBITS)
        self.size = self.end
        self.beside = {data.symbol: self._take(data.size, max(data.alignment, PART_ALIGNMENT)) for data in beside}
        self.fixups: list[Fixup] = []

    def _take(self, size: int, alignment: int) -> int:
        start = round_up(self.end, max(alignment, 1))
        self.end, self.alignment = start + size, max(self.alignment, alignment)
        return start

    def _place(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.starts[number] = self._take(self.elf.sections[number].size, self.elf.sections[number].alignment)

    def offset_of(self, symbol: ElfSymbol) -> int | None:
        return self.starts[symbol.section] + symbol.value if symbol.section else self.beside.get(symbol.name)

    def _store_address(self, place: int, symbol: ElfSymbol, addend: int) -> None:
        offset = self.offset_of(symbol)
        self.fixups.append(Fixup(place, symbol.name, addend) if offset is None else Fixup(place, None, offset + addend))

    def _relocate(self, place: int, kind: int, symbol: ElfSymbol, addend: int) -> None:
        target = self.stubs.get(symbol) if kind in self.machine.calls else None
        target = self.offset_of(symbol) if target is None else target
        if kind == self.machine.absolute:
            self._store_address(place, symbol, addend)
        elif kind in self.machine.by_table:
            self.machine.by_table[kind](self.data, place, self.table[symbol] + addend)
        elif kind in self.machine.direct and target is not None:
            self.machine.direct[kind](self.data, place, target + addend)
        else:
            raise BufplanError(f"cannot link '{symbol.name}': it has a relocation of type {kind}")

    def fill(self) -> None:
        for number, start in self.starts.items():
            if (section := self.elf.sections[number]).kind != NOBITS:
                self.data[start : start + section.size] = self.elf.contents(section)
        for symbol, place in self.table.items():
            self._store_address(place, symbol, 0)
        for symbol, start in self.stubs.items():
            self.data[start : start + len(self.machine.stub)] = self.machine.stub
            for offset, kind, addend in self.machine.stub_relocations:
                self._relocate(start + offset, kind, symbol, addend)
        for number, offset, kind, symbol, addend in self.relocations:
            self._relocate(self.starts[number] + offset, kind, symbol, addend)


def link(code: bytes, exported: Collection[str], beside: Sequence[Beside] = ()) -> Linked:
    if not can_link(code):
        raise BufplanError("code can be loaded only on x86-64 and AArch64")
    linker = _Linker(ObjectFile(code), beside)
    try:
        linker.fill()
    except OverflowError:
        raise BufplanError("cannot link the code: its globals take more bytes than its instructions reach") from None
    defined = (symbol for symbol in linker.elf.symbols() if symbol.section and symbol.name in exported)
    exports = {symbol.name: linker.starts[symbol.section] + symbol.value for symbol in defined}
    linked = MachineCode(bytes(linker.data), linker.size, linker.executable, linker.alignment, exports, linker.fixups)
    return Linked(linked, linker.machine, linker.beside)
