"""The few fields of a `.tflite` file that its converter drops. They are numbered as in LiteRT's `schema.fbs`."""

from typing import Any, NamedTuple

import numpy as np

_SUBGRAPHS = 2
_TENSORS, _INPUTS, _OUTPUTS = 0, 1, 2
_SHAPE, _QUANTIZATION, _SHAPE_SIGNATURE = 0, 4, 7
_SCALES, _ZERO_POINTS = 2, 3


class Quantization(NamedTuple):
    """An element `q` stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


class _Table:
    def __init__(self, data: bytearray, pointer: int) -> None:
        """`pointer` is where the offset of the table lies."""
        from flatbuffers.table import Table

        self._data = data
        self._table: Any = Table(data, Table(data, 0).Indirect(pointer))

    def _offset(self, field: int) -> int:
        """Zero if the field is absent."""
        return self._table.Offset(4 + 2 * field)

    def numbers(self, field: int, dtype: str) -> np.ndarray:
        """A view of the file's bytes."""
        if not (offset := self._offset(field)):
            return np.zeros(0, dtype)
        return np.frombuffer(self._data, dtype, self._table.VectorLen(offset), self._table.Vector(offset))

    def table(self, field: int) -> "_Table | None":
        return _Table(self._data, self._table.Pos + offset) if (offset := self._offset(field)) else None

    def tables(self, field: int) -> "list[_Table]":
        count = len(self.numbers(field, "<u4"))
        return [_Table(self._data, self._table.Vector(self._offset(field)) + 4 * i) for i in range(count)]


class Model:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self._subgraphs = _Table(self.data, 0).tables(_SUBGRAPHS)

    def fix_shapes(self) -> None:
        """Gives each dynamic dimension the size that the file records for it, as tflite-micro does."""
        for tensor in (tensor for subgraph in self._subgraphs for tensor in subgraph.tables(_TENSORS)):
            shape, signature = tensor.numbers(_SHAPE, "<i4"), tensor.numbers(_SHAPE_SIGNATURE, "<i4")
            if len(signature) == len(shape):
                signature[:] = shape

    def quantizations(self) -> list[list[Quantization | None]]:
        """Of the inputs, and of the outputs. None where a tensor has no one scale."""
        main = self._subgraphs[0]
        tensors = main.tables(_TENSORS)
        return [[_quantization(tensors[i]) for i in main.numbers(side, "<i4")] for side in (_INPUTS, _OUTPUTS)]


def _quantization(tensor: _Table) -> Quantization | None:
    if (table := tensor.table(_QUANTIZATION)) is None:
        return None
    scales, points = table.numbers(_SCALES, "<f4"), table.numbers(_ZERO_POINTS, "<i8")
    return Quantization(float(scales[0]), int(points[0])) if len(scales) == len(points) == 1 else None
