"""Reads an ONNX file without the data of its large tensors, which `onnx` itself would load, twice.

It walks the wire format of protocol buffers, and gives each such tensor external data that lies in the file itself.
Fields are numbered as in `onnx.proto`.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from ...base.sources import InputFile
from ...base.weights import LEAST_ELEMENTS

IN_THIS_FILE = "\0"
"""As the location of external data. No file has that name."""
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_INNER = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
"""For each kind of message, the fields that lead to tensors."""
_FLOAT_DATA, _RAW_DATA, _DOUBLE_DATA = 4, 9, 10
"""Those whose bytes are the elements as they are."""
_DEEPEST = 100  # Messages inside each other, as protobuf allows.


class _Field(NamedTuple):
    number: int
    whole: range
    payload: range
    """Empty unless it has a length."""


def _read_varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _fields(file: BinaryIO, message: range) -> Iterator[_Field]:
    start = message.start
    while start < message.stop:
        file.seek(start)
        number, kind = divmod(_read_varint(file), 8)
        if kind not in (_VARINT, _FIXED64, _DELIMITED, _FIXED32):
            raise DecodeError
        value = _read_varint(file) if kind in (_VARINT, _DELIMITED) else 0
        stop = file.tell() + {_VARINT: 0, _FIXED64: 8, _DELIMITED: value, _FIXED32: 4}[kind]
        if stop > message.stop:
            raise DecodeError
        yield _Field(number, range(start, stop), range(file.tell() if kind == _DELIMITED else stop, stop))
        start = stop


def _bytes(file: BinaryIO, part: range) -> bytes:
    file.seek(part.start)
    return file.read(len(part))


def _slim_tensor(file: BinaryIO, message: range) -> bytes:
    fields = list(_fields(file, message))
    data = [field for field in fields if field.number in (_FLOAT_DATA, _RAW_DATA, _DOUBLE_DATA)]
    if len(data) != 1 or len(data[0].payload) < LEAST_ELEMENTS:
        return _bytes(file, message)
    tensor = onnx.TensorProto.FromString(b"".join(_bytes(file, field.whole) for field in fields if field not in data))
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        tensor.data_location, payload = onnx.TensorProto.EXTERNAL, data[0].payload
        for key, value in (("location", IN_THIS_FILE), ("offset", payload.start), ("length", len(payload))):
            tensor.external_data.add(key=key, value=str(value))
    return tensor.SerializeToString()


def _slim(file: BinaryIO, message: range, kind: str, depth: int = 0) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError
    if kind == "tensor":
        return _slim_tensor(file, message)
    parts = []
    for number, whole, payload in _fields(file, message):
        if len(payload) >= LEAST_ELEMENTS and number in _INNER[kind]:
            inner = _slim(file, payload, _INNER[kind][number], depth + 1)
            parts += [_varint(8 * number + _DELIMITED), _varint(len(inner)), inner]
        else:
            parts.append(_bytes(file, whole))
    return b"".join(parts)


def read_slim(source: InputFile) -> onnx.ModelProto:
    """Raises DecodeError."""
    with source.opened() as file:
        return onnx.load_from_string(_slim(file, range(source.size), "model"))
