"""Adds data to an ELF object, without holding that in memory."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ...base.units import round_up
from ...base.weights import Chunks, Image
from .elf import ALLOC, GLOBAL_OBJECT, LARGE, PROGBITS, WRITE, X86_64, ObjectFile, SectionHeader, name_at

_FAR = 1 << 30
"""On x86-64, code reaches 2 GiB. So a larger section than this is marked, and linkers put it after all others."""


class Definition(NamedTuple):
    """For a symbol that the object leaves undefined."""

    symbol: str
    image: Image
    is_written: bool


def _define(elf: ObjectFile, symbol: str, section: int, size: int) -> None:
    table, data = elf.symbol_table, elf.data
    names = elf.contents(elf.sections[table.link])
    for at in range(table.offset, table.offset + table.size, table.entry_size):
        if name_at(names, *struct.unpack_from("<I", data, at)) != symbol:
            continue
        if elf.is_wide:
            struct.pack_into("<BBHQQ", data, at + 4, GLOBAL_OBJECT, data[at + 5], section, 0, size)
        else:
            struct.pack_into("<IIBBH", data, at + 4, 0, size, GLOBAL_OBJECT, data[at + 13], section)


def with_data(code: bytes, definitions: Sequence[Definition]) -> Chunks:
    """The object, new tables of its sections and of their names, and then a section for each definition."""
    elf = ObjectFile(code)
    names, old, added = elf.contents(elf.sections[elf.header.names]), len(elf.sections), []
    for number, (symbol, image, is_written) in enumerate(definitions, old):
        _define(elf, symbol, number, image.size)
        is_large = elf.header.machine == X86_64 and image.size > _FAR
        flags = ALLOC | WRITE * is_written | LARGE * is_large
        added.append(SectionHeader(len(names), PROGBITS, flags, 0, 0, image.size, 0, 0, image.alignment, 0))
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
