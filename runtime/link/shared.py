"""Writes linked code as a shared library, which the system's loader and linkers take.

    headers, symbols, relocations | code | variables | an image | another image

Each of those is a segment, and starts on a page.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ...base.units import round_up
from ...base.weights import Chunks
from ..host.model import PART_ALIGNMENT, FilePart
from . import elf
from .elf import ALLOC, EXECUTE, NOBITS, PROGBITS, WRITE, ObjectFile, SectionHeader
from .linker import Beside, link
from .objects import Definition

_PROGRAM_HEADER, _TAG = struct.Struct("<II6Q"), struct.Struct("<qQ")
_SHARED_OBJECT, _UNDEFINED_GLOBAL = 3, 0x10
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_NEEDED, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ, _RELAENT, _STRSZ, _SYMENT = 1, 4, 5, 6, 7, 8, 9, 10, 11
_MOST_SEGMENTS, _FIXED_TAGS = 7, 9
_NAMES, _SYMBOLS, _TEXT = 1, 2, 6  # The numbers of these sections.


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        self.data += text.encode(errors="surrogateescape") + b"\0"
        return self.data.rindex(0, 0, -1) + 1


class SharedLibrary(NamedTuple):
    head: bytes
    """All but the images."""
    parts: list[FilePart]
    definitions: Sequence[Definition]

    def chunks(self) -> Chunks:
        yield self.head
        end = len(self.head)
        for part, definition in zip(self.parts, self.definitions):
            yield bytes(part.start - end)
            yield from definition.image.chunks()
            end = part.start + part.size

    @property
    def size(self) -> int:
        return self.parts[-1].start + self.parts[-1].size if self.parts else len(self.head)


def _segment(kind: int, flags: int, offset: int, address: int, stored: int, size: int, alignment: int) -> bytes:
    """`flags` are those of a section."""
    access = 4 | 2 * bool(flags & WRITE) | bool(flags & EXECUTE)
    return _PROGRAM_HEADER.pack(kind, access, offset, address, address, stored, size, alignment)


def shared_library(
    code: bytes, exported: Sequence[str], definitions: Sequence[Definition], needed: Sequence[str]
) -> SharedLibrary:
    """The constants, which may be large, should be the last of `definitions`."""
    beside = [Beside(symbol, image.size, image.alignment) for symbol, image, _ in definitions]
    (linked, machine, offsets), names = link(code, exported, beside), _Strings()
    imported = [*dict.fromkeys(fixup.symbol for fixup in linked.fixups if fixup.symbol)]
    labels = [*map(names.add, (".dynstr", ".dynsym", ".hash", ".rela.dyn", ".dynamic", ".text", ".data", ".bss"))]
    labels += [names.add(".weights.data" if own.is_written else ".weights") for own in definitions]
    needed = [*needed, *["libgcc_s.so.1"] * any(name.startswith("__") for name in imported)]  # As for `f128`.
    symbol_names, libraries = [*map(names.add, (*imported, *linked.exports))], [*map(names.add, needed)]

    # The sizes of the tables give the address of the code, and that gives their contents.
    count = 1 + len(symbol_names)
    sizes = [len(names.data), count * elf.SYMBOL.size, 4 * (3 + count), len(linked.fixups) * elf.RELOCATION.size]
    sizes += [(_FIXED_TAGS + len(needed)) * _TAG.size, (1 + len(labels)) * elf.SECTION_HEADER.size]
    starts = [elf.FILE_HEADER.size + _MOST_SEGMENTS * _PROGRAM_HEADER.size]
    for size in sizes:
        starts.append(round_up(starts[-1] + size, 8))
    base, run = round_up(starts[-1], linked.alignment), linked.executable
    end, parts = base + len(linked.data), []
    for symbol, image, is_written in definitions:
        parts.append(FilePart(symbol, round_up(end, PART_ALIGNMENT), image.size, image.alignment, is_written))
        end = parts[-1].start + image.size

    symbols = [(0, 0, 0, 0, 0, 0), *((name, _UNDEFINED_GLOBAL, 0, 0, 0, 0) for name in symbol_names[: len(imported)])]
    for name, offset in zip(symbol_names[len(imported) :], linked.exports.values()):
        symbols.append((name, elf.GLOBAL_FUNCTION, 0, _TEXT, base + offset, 0))
    relocations = [
        (base + place, machine.absolute, 1 + imported.index(symbol), addend)
        if symbol
        else (base + place, machine.relative, 0, base + addend)
        for place, symbol, addend in linked.fixups
    ]
    tags = [(_NEEDED, library) for library in libraries]
    tags += [(_STRTAB, starts[0]), (_STRSZ, sizes[0]), (_SYMTAB, starts[1]), (_SYMENT, elf.SYMBOL.size)]
    tags += [(_HASH, starts[2]), (_RELA, starts[3]), (_RELASZ, sizes[3]), (_RELAENT, elf.RELOCATION.size), (0, 0)]

    def table(number: int, kind: int, link: int, entry_size: int) -> SectionHeader:
        at, flags, first_global = starts[number], ALLOC | WRITE * (kind == elf.DYNAMIC), int(kind == elf.DYNSYM)
        return SectionHeader(labels[number], kind, flags, at, at, sizes[number], link, first_global, 8, entry_size)

    def loaded(number: int, kind: int, flags: int, offset: int, at: int, size: int) -> SectionHeader:
        return SectionHeader(labels[number], kind, ALLOC | flags, base + offset, at, size, 0, 0, 1, 0)

    stored = len(linked.data)
    sections = [
        SectionHeader(*[0] * len(SectionHeader._fields)),
        table(0, elf.STRTAB, 0, 0),
        table(1, elf.DYNSYM, _NAMES, elf.SYMBOL.size),
        table(2, elf.HASH, _SYMBOLS, 4),
        table(3, elf.RELA, _SYMBOLS, elf.RELOCATION.size),
        table(4, elf.DYNAMIC, _NAMES, _TAG.size),
        loaded(5, PROGBITS, EXECUTE, 0, base, run),
        loaded(6, PROGBITS, WRITE, run, base + run, stored - run),
        loaded(7, NOBITS, WRITE, stored, base + stored, linked.size - stored),
        *(
            loaded(n, PROGBITS, WRITE * p.is_written, offsets[p.symbol], p.start, p.size)
            for n, p in enumerate(parts, 8)
        ),
    ]
    segments = [
        _segment(_LOAD, WRITE, 0, 0, starts[-2], starts[-2], linked.alignment),
        _segment(_LOAD, EXECUTE, base, base, run, run, machine.page),
        *[_segment(_LOAD, WRITE, base + run, base + run, stored - run, linked.size - run, machine.page)]
        * (linked.size > run),
        *(_segment(_LOAD, s.flags, s.offset, s.address, s.size, s.size, machine.page) for s in sections[9:]),
        _segment(_DYNAMIC, WRITE, starts[4], starts[4], sizes[4], sizes[4], 8),
        _segment(_STACK, WRITE, 0, 0, 0, 0, 16),
    ]
    header = ObjectFile(code).header._replace(
        kind=_SHARED_OBJECT,
        programs=elf.FILE_HEADER.size,
        program_size=_PROGRAM_HEADER.size,
        program_count=len(segments),
        sections=starts[-2],
        section_count=len(sections),
        names=_NAMES,
    )
    tables = [
        bytes(names.data),
        b"".join(elf.SYMBOL.pack(*symbol) for symbol in symbols),
        struct.pack(f"<{3 + count}I", 1, count, count - 1, 0, *range(count - 1)),  # One chain, through all symbols.
        b"".join(elf.RELOCATION.pack(*relocation) for relocation in relocations),
        b"".join(_TAG.pack(*tag) for tag in tags),
        b"".join(elf.SECTION_HEADER.pack(*section) for section in sections),
    ]
    head = elf.FILE_HEADER.pack(*header) + b"".join(segments)
    for start, contents in zip((*starts[:-1], base), (*tables, linked.data)):
        head = head.ljust(start, b"\0") + contents
    return SharedLibrary(head, parts, definitions)
