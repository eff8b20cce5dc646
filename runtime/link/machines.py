"""What differs between the two machines that we link for. Relocations are numbered as in their ABIs."""

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .elf import AARCH64, X86_64

Patch = Callable[[bytearray, int, int], None]
"""It makes the field at a place refer to a target. Raises OverflowError if that is out of reach."""


class Architecture(NamedTuple):
    name: str
    page: int
    direct: Mapping[int, Patch]
    calls: frozenset[int]
    """Those of `direct` that may go through a stub."""
    by_table: Mapping[int, Patch]
    """Their target is the word of the table that holds the symbol's address."""
    absolute: int
    relative: int
    """For the system's loader: a word that gets a symbol's address, and one that gets the library's."""
    stub: bytes
    """It jumps to the address in a word of the table, once it has these relocations, as (offset, kind, addend)."""
    stub_relocations: tuple[tuple[int, int, int], ...]


def _distance(width: int) -> Patch:
    def patch(data: bytearray, place: int, target: int) -> None:
        data[place : place + width] = (target - place).to_bytes(width, "little", signed=True)

    return patch


def _insert(data: bytearray, place: int, bits: int) -> None:
    struct.pack_into("<I", data, place, struct.unpack_from("<I", data, place)[0] | bits)


def _fitted(number: int, bits: int) -> int:
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise OverflowError
    return number % (1 << bits)


def _page(data: bytearray, place: int, target: int) -> None:
    pages = _fitted((target >> 12) - (place >> 12), 21)
    _insert(data, place, (pages & 3) << 29 | (pages >> 2) << 5)


def _in_page(scale: int) -> Patch:
    return lambda data, place, target: _insert(data, place, (target & 0xFFF) >> scale << 10)


def _branch(data: bytearray, place: int, target: int) -> None:
    _insert(data, place, _fitted(target - place >> 2, 26))


ARCHITECTURES = {
    X86_64: Architecture(
        "x86_64",
        page=1 << 12,
        direct={2: _distance(4), 4: _distance(4), 24: _distance(8)},
        calls=frozenset([4]),
        by_table=dict.fromkeys((9, 41, 42, 43), _distance(4)),
        absolute=1,
        relative=8,
        stub=bytes.fromhex("ff25 00000000 cccc"),  # jmp *word(%rip)
        stub_relocations=((2, 9, -4),),
    ),
    AARCH64: Architecture(
        "aarch64",
        page=1 << 16,
        direct={260: _distance(8), 261: _distance(4), 275: _page, 282: _branch, 283: _branch}
        | {kind: _in_page(scale) for kind, scale in {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}.items()},
        calls=frozenset([282, 283]),
        by_table={311: _page, 312: _in_page(3)},
        absolute=257,
        relative=1027,
        stub=struct.pack("<3I", 0x90000010, 0xF9400210, 0xD61F0200),  # adrp x16; ldr x16, [x16]; br x16
        stub_relocations=((0, 311, 0), (4, 312, 0)),
    ),
}
