"""Takes the large constants out of MLIR text before a parser sees it. Their digits stay in the file.

    arith.constant dense<"0x0000803F..."> : tensor<64x64xf32>

becomes

    arith.constant dense_resource<bufplan_text0> : tensor<64x64xf32>

A blob among the `dialect_resources` is dropped, and its key stays. Whatever is not well formed is left for the parser.
"""

import math
import re
from collections.abc import Iterator
from typing import BinaryIO

from ..base.sources import HexDigits, InputFile
from ..base.weights import LEAST_ELEMENTS
from ..dialect.constants import WeightTable

_CHUNK, _LEAST_DIGITS, _ALIGNMENT_DIGITS = 1 << 18, 2 * LEAST_ELEMENTS, 8
_CONTEXT = 4096  # Bytes before and after the digits, in which their op and their type are looked for.
_OPENING = re.compile(rb'"0x(?=[0-9A-Fa-f]{%d})' % _LEAST_DIGITS)
_DIGITS = re.compile(rb"[0-9A-Fa-f]*")
_TYPE = rb"<((?:\d{1,18}x)*)(?:b?f|i)(8|16|32|64)>"
_DENSE = b'dense<"0x'
_CONSTANT = re.compile(rb'(?:(?:arith|stablehlo)\.constant|tosa\.const|memref\.global)\b[^\n]*dense<"0x\Z')
_TYPE_BEFORE, _TYPE_AFTER = re.compile(rb'memref%s = dense<"0x\Z' % _TYPE), re.compile(rb'"> : tensor' + _TYPE)
_RESOURCES = re.compile(rb"\{-#\s*dialect_resources\s*:\s*\{\s*builtin\s*:\s*\{")
_KEY = re.compile(rb'[{,]\s*([\w.$]+)(\s*:\s*"0x)\Z')


def _end_of_digits(file: BinaryIO, position: int) -> int:
    file.seek(position)
    while True:
        match = _DIGITS.match(file.read(_CHUNK))
        assert match is not None
        position += match.end()
        if match.end() < _CHUNK:
            return position


def _long_runs(file: BinaryIO) -> Iterator[range]:
    """The digits of each string that has many."""
    position = 0
    while True:
        file.seek(position)
        chunk = file.read(_CHUNK)
        if match := _OPENING.search(chunk):
            start = position + match.end()
            yield range(start, position := _end_of_digits(file, start))
        elif len(chunk) == _CHUNK:
            position += _CHUNK - 2 * _LEAST_DIGITS
        else:
            return


def _is_a_weight(before: bytes, digits: range, after: bytes) -> bool:
    type_ = _TYPE_AFTER.match(after) or (after.startswith(b'">') and _TYPE_BEFORE.search(before))
    if not type_ or not _CONSTANT.search(before):
        return False
    count = math.prod(map(int, type_[1].split(b"x")[:-1]))
    return count >= LEAST_ELEMENTS and len(digits) == count * int(type_[2]) // 4


def without_weights(source: InputFile, table: WeightTable) -> bytes:
    """Adds them to the table. Each line keeps its number."""
    text, position, in_resources = bytearray(), 0, False
    with source.opened() as file:
        for digits in list(_long_runs(file)):
            file.seek(position)
            text += (between := file.read(digits.start - position))
            if opening := _RESOURCES.search(between):
                in_resources, between = True, between[opening.end() :]
            in_resources = in_resources and b"}" not in between
            file.seek(digits.stop)
            before, after, position = bytes(text[-_CONTEXT:]), file.read(_CONTEXT), digits.start
            own = f"bufplan_text{len(table)}"
            if in_resources and after.startswith(b'"') and not len(digits) % 2 and (key := _KEY.search(before)):
                data = source.part(digits.start + _ALIGNMENT_DIGITS, len(digits) - _ALIGNMENT_DIGITS)
                table[key[1].decode()], position = HexDigits(data), digits.stop
                text[key.start(1) - len(before) :] = own.encode() + key[2] + b"01000000"  # Nothing refers to it.
            elif _is_a_weight(before, digits, after):
                table[own], position = HexDigits(source.part(digits.start, len(digits))), digits.stop + len(b'"')
                text[-len(_DENSE) :] = b"dense_resource<" + own.encode()
        file.seek(position)
        return bytes(text) + file.read()
