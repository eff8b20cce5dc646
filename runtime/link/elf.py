"""The parts of an ELF object. The names and numbers are those of the System V ABI."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"
X86_64, AARCH64 = 62, 183
PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOBITS, DYNSYM = 1, 2, 3, 4, 5, 6, 8, 11
WRITE, ALLOC, EXECUTE, THREAD_LOCAL, LARGE = 1, 2, 4, 0x400, 0x10000000
GLOBAL_OBJECT, GLOBAL_FUNCTION = 0x11, 0x12
FILE_HEADER, SECTION_HEADER = struct.Struct("<16sHHI3QI6H"), struct.Struct("<II4QII2Q")
SYMBOL, RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
"""These four are as a target of 64 bits has them."""


class FileHeader(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    programs: int
    sections: int
    flags: int
    own_size: int
    program_size: int
    program_count: int
    section_size: int
    section_count: int
    names: int


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ElfSymbol(NamedTuple):
    name: str
    section: int
    """Zero if it is undefined."""
    value: int


class Relocation(NamedTuple):
    section: int
    offset: int
    kind: int
    symbol: ElfSymbol
    addend: int


def name_at(names: bytes, offset: int) -> str:
    return names[offset : names.index(0, offset)].decode(errors="surrogateescape")


class ObjectFile:
    def __init__(self, code: bytes) -> None:
        self.data, self.is_wide = bytearray(code), code[4] == 2
        forms = (
            form.format if self.is_wide else form.format.replace("Q", "I") for form in (FILE_HEADER, SECTION_HEADER)
        )
        self.file_form, self.section_form = map(struct.Struct, forms)
        self.header = FileHeader(*self.file_form.unpack_from(code))
        table = code[self.header.sections :][: self.header.section_count * self.section_form.size]
        self.sections = [SectionHeader(*fields) for fields in self.section_form.iter_unpack(table)]
        self.symbol_table = next(section for section in self.sections if section.kind == SYMTAB)

    def contents(self, section: SectionHeader) -> bytes:
        return bytes(self.data[section.offset : section.offset + section.size])

    def name_of(self, section: SectionHeader) -> str:
        return name_at(self.contents(self.sections[self.header.names]), section.name)

    def symbols(self) -> list[ElfSymbol]:
        """Of a wide one."""
        names, rows = self.contents(self.sections[self.symbol_table.link]), self.contents(self.symbol_table)
        return [ElfSymbol(name_at(names, name), at, value) for name, _, _, at, value, _ in SYMBOL.iter_unpack(rows)]

    def relocations(self) -> Iterator[Relocation]:
        """Of a wide one."""
        symbols = self.symbols()
        for table in (section for section in self.sections if section.kind == RELA):
            for offset, kind, symbol, addend in RELOCATION.iter_unpack(self.contents(table)):
                yield Relocation(table.info, offset, kind, symbols[symbol], addend)
