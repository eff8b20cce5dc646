"""Adds data to an ELF object, without holding that in memory. The fields are those of the System V ABI."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ...base.units import round_up
from ...base.weights import Chunks, Image

MAGIC = b"\x7fELF"
_PROGBITS, _SYMTAB = 1, 2
_WRITE, _ALLOC, _LARGE = 1, 2, 0x10000000
_GLOBAL_OBJECT = 0x11
_X86_64, _FAR = 62, 1 << 30
"""There, code reaches 2 GiB. So a section of many bytes is marked as large, and linkers put it after all others."""


class Definition(NamedTuple):
    """For a symbol that the object leaves undefined."""

    symbol: str
    image: Image
    is_written: bool


class _FileHeader(NamedTuple):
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


class _SectionHeader(NamedTuple):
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


class _Object:
    def __init__(self, code: bytes) -> None:
        self.data, self.is_wide = bytearray(code), code[4] == 2
        word = "Q" if self.is_wide else "I"
        self.file_form, self.section_form = struct.Struct(f"<16sHHI3{word}I6H"), struct.Struct(f"<II4{word}II2{word}")
        self.header = _FileHeader(*self.file_form.unpack_from(code))
        table = code[self.header.sections :][: self.header.section_count * self.section_form.size]
        self.sections = [_SectionHeader(*fields) for fields in self.section_form.iter_unpack(table)]

    def contents(self, section: int) -> bytes:
        return bytes(self.data[self.sections[section].offset :][: self.sections[section].size])

    def define(self, symbol: str, section: int, size: int) -> None:
        table = next(own for own in self.sections if own.kind == _SYMTAB)
        names = self.contents(table.link)
        for at in range(table.offset, table.offset + table.size, table.entry_size):
            (name,) = struct.unpack_from("<I", self.data, at)
            if names.startswith(f"{symbol}\0".encode(), name):
                if self.is_wide:
                    struct.pack_into("<BBHQQ", self.data, at + 4, _GLOBAL_OBJECT, self.data[at + 5], section, 0, size)
                else:
                    struct.pack_into("<IIBBH", self.data, at + 4, 0, size, _GLOBAL_OBJECT, self.data[at + 13], section)


def with_data(code: bytes, definitions: Sequence[Definition]) -> Chunks:
    """The object, new tables of its sections and of their names, and then a section for each definition."""
    elf = _Object(code)
    names, old, added = elf.contents(elf.header.names), len(elf.sections), []
    for number, (symbol, image, is_written) in enumerate(definitions, old):
        elf.define(symbol, number, image.size)
        is_large = elf.header.machine == _X86_64 and image.size > _FAR
        flags = _ALLOC | _WRITE * is_written | _LARGE * is_large
        added.append(_SectionHeader(len(names), _PROGBITS, flags, 0, 0, image.size, 0, 0, image.alignment, 0))
        names += b".%s%s\0" % (b"l" * is_large, b"data" if is_written else b"rodata")
    elf.sections[elf.header.names] = elf.sections[elf.header.names]._replace(offset=len(code), size=len(names))
    table = round_up(len(code) + len(names), 8)
    end = table + (old + len(added)) * elf.section_form.size
    gaps = []
    for section in added:
        gaps.append(-end % section.alignment)
        elf.sections.append(section._replace(offset=end + gaps[-1]))
        end += gaps[-1] + section.size
    elf.file_form.pack_into(elf.data, 0, *elf.header._replace(sections=table, section_count=len(elf.sections)))
    yield (bytes(elf.data) + names).ljust(table, b"\0")
    yield b"".join(elf.section_form.pack(*section) for section in elf.sections)
    for gap, definition in zip(gaps, definitions):
        yield bytes(gap)
        yield from definition.image.chunks()
