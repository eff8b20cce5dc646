"""The file of a compiled model, and of an entry of the cache: a payload, facts as JSON, and a footer.

The footer comes last, so the payload may start with what another program reads, such as a shared library.
"""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from ...base.errors import BufplanError

FORMAT_VERSION = 1
_MAGIC = b"bufplan\n"
_FOOTER = struct.Struct("<QII8s")
"""The bytes of the JSON, the CRC-32 of all before it, the version and the magic. The last two never move."""
_BLOCK = 1 << 18

Facts = dict


class Container(NamedTuple):
    file: BinaryIO
    facts: Facts


def sealed(payload: Iterable[bytes | memoryview], facts: Callable[[], Facts]) -> Iterator[bytes | memoryview]:
    checksum = 0
    for chunk in payload:
        checksum = zlib.crc32(chunk, checksum)
        yield chunk
    text = json.dumps(facts(), separators=(",", ":")).encode()
    checksum = zlib.crc32(text + len(text).to_bytes(8, "little"), checksum)
    yield text + _FOOTER.pack(len(text), checksum, FORMAT_VERSION, _MAGIC)


def blocks_of(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    return (os.pread(file.fileno(), min(_BLOCK, stop - at), at) for at in range(start, stop, _BLOCK))


def checksum_of(file: BinaryIO, size: int) -> int:
    checksum = 0
    for block in blocks_of(file, 0, size):
        checksum = zlib.crc32(block, checksum)
    return checksum


def unsealed(file: BinaryIO, name: str) -> Container:
    """It reads every byte, so that nothing that is damaged is ever run."""
    end = os.fstat(file.fileno()).st_size - _FOOTER.size
    footer = os.pread(file.fileno(), _FOOTER.size, max(end, 0))
    if end < 0 or not footer.endswith(_MAGIC):
        made_by = "`bufplan-compile --emit shared` writes one for x86-64 and AArch64; it may have been cut or stripped"
        raise BufplanError(f"this is not a compiled model: {made_by}", name)
    length, checksum, version, _ = _FOOTER.unpack(footer)
    if version > FORMAT_VERSION:
        message = f"this model has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade bufplan"
        raise BufplanError(message, name)
    if not version or not 0 < length <= end or checksum_of(file, end + 8) != checksum:
        raise BufplanError("this compiled model is damaged: its checksum is wrong", name)
    return Container(file, json.loads(os.pread(file.fileno(), length, end - length)))
