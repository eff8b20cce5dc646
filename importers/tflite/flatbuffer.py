"""Reads and extends a `.tflite` file. Fields are numbered as in LiteRT's `schema.fbs`."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_VERSION, _CODES, _SUBGRAPHS, _BUFFERS, _MODEL_FIELDS = 0, 1, 2, 4, 8
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS, _GRAPH_NAME = range(5)
_SHAPE, _TYPE, _QUANTIZATION, _SHAPE_SIGNATURE = 0, 1, 4, 7
_SCALES, _ZERO_POINTS = 2, 3
_OLD_CODE, _CUSTOM_CODE, _CODE = 0, 1, 3
_CODE_INDEX, _OPERANDS, _RESULTS, _OPTIONS_TYPE, _OPTIONS = range(5)
_PLACE_IN_FILE = 1  # Of a buffer whose data lies behind the tables.
_CUSTOM = 32
_ALIGNMENT = 64
_DTYPES = {0: "float32", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}


class Quantization(NamedTuple):
    """An element `q` stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


class FlatTable:
    def __init__(self, data: bytearray, pointer: int) -> None:
        """`pointer` is where the offset of the table lies."""
        from flatbuffers import table

        self._data, self.start = data, table.Table(data, 0).Indirect(pointer)
        self._table = table.Table(data, self.start)

    def _offset(self, field: int) -> int:
        """Zero if the field is absent."""
        return self._table.Offset(4 + 2 * field)

    def scalar(self, field: int, dtype: str) -> np.ndarray:
        """A view of the file's bytes, which is empty if the field has its default."""
        return np.frombuffer(self._data, dtype, bool(offset := self._offset(field)), self.start + offset)

    def number(self, field: int, dtype: str) -> Any:
        """The default is zero."""
        return self.scalar(field, dtype).sum().item()

    def numbers(self, field: int, dtype: str) -> np.ndarray:
        """A view of the file's bytes."""
        if not (offset := self._offset(field)):
            return np.zeros(0, dtype)
        return np.frombuffer(self._data, dtype, self._table.VectorLen(offset), self._table.Vector(offset))

    def target(self, field: int) -> int | None:
        """Where the table, vector or string that a field points to starts."""
        return self._table.Indirect(self.start + offset) if (offset := self._offset(field)) else None

    def table(self, field: int) -> "FlatTable | None":
        return FlatTable(self._data, self.start + offset) if (offset := self._offset(field)) else None

    def tables(self, field: int) -> "list[FlatTable]":
        count = len(self.numbers(field, "<u4"))
        return [FlatTable(self._data, self._table.Vector(self._offset(field)) + 4 * i) for i in range(count)]


@dataclass(frozen=True)
class FileTensor:
    dtype: str
    scales: np.ndarray
    zero_points: np.ndarray

    @classmethod
    def of(cls, table: FlatTable) -> "FileTensor":
        numbers = table.table(_QUANTIZATION)
        scales, points = (
            (numbers.numbers(_SCALES, "<f4"), numbers.numbers(_ZERO_POINTS, "<i8")) if numbers else ([], [])
        )
        return cls(_DTYPES.get(table.number(_TYPE, "i1"), ""), np.array(scales, np.float64), np.array(points, np.int64))

    @property
    def quantization(self) -> Quantization | None:
        """None where it has no one scale."""
        return Quantization(self.scale, self.zero_point) if len(self.scales) == len(self.zero_points) == 1 else None

    @property
    def scale(self) -> float:
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        return int(self.zero_points[:1].sum())


@dataclass(frozen=True, eq=False)
class Operator:
    code: int
    """Of `BuiltinOperator`."""
    operands: Sequence[FileTensor]
    """Without the optional ones that are left out."""
    results: Sequence[FileTensor]
    table: FlatTable

    def option(self, field: int, dtype: str = "i1") -> Any:
        options = self.table.table(_OPTIONS)
        return options.number(field, dtype) if options else 0


class Model:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self._root = FlatTable(self.data, 0)
        self._subgraphs = self._root.tables(_SUBGRAPHS)

    def fix_shapes(self) -> None:
        """Gives each dynamic dimension the size that the file records for it, as tflite-micro does."""
        for tensor in (tensor for subgraph in self._subgraphs for tensor in subgraph.tables(_TENSORS)):
            shape, signature = tensor.numbers(_SHAPE, "<i4"), tensor.numbers(_SHAPE_SIGNATURE, "<i4")
            if len(signature) == len(shape):
                signature[:] = shape

    def ends(self) -> list[list[FileTensor]]:
        """The inputs, and the outputs."""
        tensors = self._subgraphs[0].tables(_TENSORS)
        return [
            [FileTensor.of(tensors[i]) for i in self._subgraphs[0].numbers(side, "<i4")] for side in (_INPUTS, _OUTPUTS)
        ]

    def operators(self) -> list[Operator]:
        codes = [max(code.number(_OLD_CODE, "i1"), code.number(_CODE, "<i4")) for code in self._root.tables(_CODES)]
        found = []
        for subgraph in self._subgraphs:
            tensors = [*map(FileTensor.of, subgraph.tables(_TENSORS))]
            for table in subgraph.tables(_OPERATORS):
                sides = ([tensors[i] for i in table.numbers(side, "<i4") if i >= 0] for side in (_OPERANDS, _RESULTS))
                found.append(Operator(codes[table.number(_CODE_INDEX, "<u4")], next(sides), next(sides), table))
        return found

    def with_custom_ops(self, names: Mapping[Operator, str], kept: Container[Operator]) -> bytes:
        """The file, with a custom operator of that name in the place of each of these; or after it, if it is `kept`."""
        if not names:
            return bytes(self.data)
        writer, old_codes = _Writer(self.data), self._root.tables(_CODES)
        indices = {op.table.start: (len(old_codes) + i, op in kept) for i, op in enumerate(names)}
        codes = [*map(writer.old, old_codes), *map(writer.custom_code, names.values())]
        subgraphs = [writer.subgraph(subgraph, indices) for subgraph in self._subgraphs]
        fields = {_CODES: writer.vector(codes), _SUBGRAPHS: writer.vector(subgraphs)}
        fields = writer.kept(self._root, range(_CODES, _MODEL_FIELDS)) | fields
        data, shift = writer.finish(writer.table(fields, {_VERSION: self._root.number(_VERSION, "<u4")}))
        for buffer in FlatTable(data, 0).tables(_BUFFERS):
            place = buffer.scalar(_PLACE_IN_FILE, "<u8")
            place[place > 1] += shift
        return bytes(data)


class _Writer:
    """Writes new tables ahead of a file. Offsets point only forwards, so they can refer to all of the old ones."""

    def __init__(self, data: bytearray) -> None:
        from flatbuffers import Builder

        self._builder = Builder(len(data) + (1 << 16))
        self._builder.Prep(_ALIGNMENT, len(data))
        self._origin = self._builder.CreateByteVector(bytes(data)) - 4
        """Where the old file starts, counted from the end as the builder counts."""

    def old(self, table: FlatTable) -> int:
        return self._origin - table.start

    def kept(self, table: FlatTable, fields: Sequence[int]) -> dict[int, int]:
        return {field: self._origin - start for field in fields if (start := table.target(field)) is not None}

    def vector(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return self._builder.EndVector()

    def table(self, offsets: Mapping[int, int], numbers: Mapping[int, int]) -> int:
        """Each number has four bytes. Read as one byte, a small one is the same."""
        self._builder.StartObject(1 + max((*offsets, *numbers)))
        for field, offset in offsets.items():
            self._builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in numbers.items():
            self._builder.PrependInt32Slot(field, number, 0)
        return self._builder.EndObject()

    def custom_code(self, name: str) -> int:
        return self.table({_CUSTOM_CODE: self._builder.CreateString(name)}, {_OLD_CODE: _CUSTOM, _CODE: _CUSTOM})

    def subgraph(self, old: FlatTable, custom: Mapping[int, tuple[int, bool]]) -> int:
        """`custom` has, by the start of some operators, the index of a code and whether they are kept."""
        tensors, operators = [*map(self.old, old.tables(_TENSORS))], []
        for operator in old.tables(_OPERATORS):
            if operator.start not in custom:
                operators.append(self.old(operator))
                continue
            (code, is_kept), ends = custom[operator.start], self.kept(operator, (_OPERANDS, _RESULTS))
            if is_kept:
                between = self._builder.CreateNumpyVector(np.array([len(tensors)], "<i4"))
                tensors.append(tensors[operator.numbers(_RESULTS, "<i4")[0]])
                numbers = {
                    _CODE_INDEX: operator.number(_CODE_INDEX, "<u4"),
                    _OPTIONS_TYPE: operator.number(_OPTIONS_TYPE, "u1"),
                }
                operators.append(self.table(self.kept(operator, (_OPERANDS, _OPTIONS)) | {_RESULTS: between}, numbers))
                ends[_OPERANDS] = between
            operators.append(self.table(ends, {_CODE_INDEX: code}))
        fields = {_TENSORS: self.vector(tensors), _OPERATORS: self.vector(operators)}
        return self.table(self.kept(old, (_INPUTS, _OUTPUTS, _GRAPH_NAME)) | fields, {})

    def finish(self, root: int) -> tuple[bytearray, int]:
        """The new file, and where the old one starts in it."""
        self._builder.Finish(root, b"TFL3")
        data = bytearray(self._builder.Output())
        return data, len(data) - self._origin
