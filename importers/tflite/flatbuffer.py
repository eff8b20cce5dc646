"""Reads and extends a `.tflite` file. Fields are numbered as in LiteRT's `schema.fbs`."""

import math
import mmap
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...base.weights import LEAST_ELEMENTS

_VERSION, _CODES, _SUBGRAPHS, _BUFFERS, _MODEL_FIELDS = 0, 1, 2, 4, 8
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS, _GRAPH_NAME = range(5)
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _IS_VARIABLE, _SPARSITY, _SHAPE_SIGNATURE = range(8)
_SCALES, _ZERO_POINTS = 2, 3
_OLD_CODE, _CUSTOM_CODE, _CODE = 0, 1, 3
_CODE_INDEX, _OPERANDS, _RESULTS, _OPTIONS_TYPE, _OPTIONS = range(5)
_DATA, _PLACE_IN_FILE, _SIZE_IN_FILE = range(3)  # The last two are for a buffer whose data lies behind the tables.
_CUSTOM = 32
_ALIGNMENT = 64
_DTYPES = {0: "float32", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}


_WEIGHT_TYPES = {0: 4, 1: 2, 7: 2, 9: 1}
"""With their bytes: floats, `int16` and `int8`. The converter would shift an input of `uint8` in each call."""
_WEIGHT_OPERANDS = {3: 1, 4: 1, 6: 0, 9: 1, 36: 0, 67: 1, 126: 1}
"""By `BuiltinOperator`, where the converter takes an input as it takes a constant: in the three convolutions, the two
products, DEQUANTIZE and GATHER."""

FileData = bytearray | mmap.mmap


class Quantization(NamedTuple):
    """An element `q` stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


class FlatTable:
    def __init__(self, data: FileData, pointer: int) -> None:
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


class FileWeight(NamedTuple):
    """A constant of the main subgraph."""

    tensor: int
    name: str
    width: int
    shape: list[int]
    data: range


class Model:
    def __init__(self, data: FileData) -> None:
        """It changes `data`."""
        self.data = data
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

    def weights(self) -> list[FileWeight]:
        """The large constants that can become inputs, so that the converter does not see their bytes."""
        main, buffers = self._subgraphs[0], self._root.tables(_BUFFERS)
        used, others = set[int](), {*main.numbers(_INPUTS, "<i4").tolist(), *main.numbers(_OUTPUTS, "<i4").tolist()}
        for op in self.operators()[: len(main.tables(_OPERATORS))]:
            for position, number in enumerate(op.table.numbers(_OPERANDS, "<i4").tolist()):
                (used if _WEIGHT_OPERANDS.get(op.code) == position else others).add(number)
        found = []
        for number, tensor in enumerate(main.tables(_TENSORS) if buffers and not _data_of(buffers[0]) else ()):
            width, shape = _WEIGHT_TYPES.get(tensor.number(_TYPE, "i1"), 0), tensor.numbers(_SHAPE, "<i4").tolist()
            is_plain = not tensor.number(_IS_VARIABLE, "u1") and tensor.table(_SPARSITY) is None
            if number in used and number not in others and is_plain and math.prod(shape) >= LEAST_ELEMENTS:
                data = _data_of(buffers[tensor.number(_BUFFER, "<u4")])
                if 0 < len(data) == width * math.prod(shape) and data.stop <= len(self.data):
                    name = tensor.numbers(_NAME, "u1").tobytes().decode(errors="replace")
                    found.append(FileWeight(number, name, width, shape, data))
        return found

    def _drop_data(self, weights: Sequence[FileWeight]) -> list[range]:
        """Gives them the empty buffer. Returns the bytes that no tensor has any more, in order."""
        tensors, buffers = self._subgraphs[0].tables(_TENSORS), self._root.tables(_BUFFERS)
        for weight in weights:
            tensors[weight.tensor].scalar(_BUFFER, "<u4")[:] = 0
        every = (tensor for subgraph in self._subgraphs for tensor in subgraph.tables(_TENSORS))
        kept = {_data_of(buffers[tensor.number(_BUFFER, "<u4")]) for tensor in every}
        return sorted({weight.data for weight in weights} - kept, key=lambda data: data.start)

    def write(
        self, file: BinaryIO, weights: Sequence[FileWeight], names: Mapping[Operator, str], kept: Container[Operator]
    ) -> None:
        """With the weights as its last inputs, and with holes where their data was.

        Each operator in `names` gets a custom one of that name in its place; or after it, if it is `kept`.
        """
        holes, writer, old_codes = self._drop_data(weights), _Writer(), self._root.tables(_CODES)
        indices = {op.table.start: (len(old_codes) + i, op in kept) for i, op in enumerate(names)}
        codes = [*map(writer.old, old_codes), *map(writer.custom_code, names.values())]
        main, *others = self._subgraphs
        subgraphs = [writer.subgraph(main, indices, [weight.tensor for weight in weights])]
        subgraphs += (writer.subgraph(subgraph, indices) for subgraph in others)
        fields = {_CODES: writer.vector(codes), _SUBGRAPHS: writer.vector(subgraphs)}
        fields = writer.kept(self._root, range(_CODES, _MODEL_FIELDS)) | fields
        head = writer.finish(writer.table(fields, {_VERSION: self._root.number(_VERSION, "<u4")}))
        for buffer in self._root.tables(_BUFFERS):
            place = buffer.scalar(_PLACE_IN_FILE, "<u8")
            place[place > 1] += len(head)
        file.write(head)
        start = 0
        for hole in (*holes, range(len(self.data), len(self.data))):
            file.write(self.data[start : hole.start])
            file.seek(len(head) + (start := max(start, hole.stop)))
        file.truncate()


def _data_of(buffer: FlatTable) -> range:
    if (place := buffer.number(_PLACE_IN_FILE, "<u8")) > 1:
        return range(place, place + buffer.number(_SIZE_IN_FILE, "<u8"))
    start = (buffer.target(_DATA) or 0) + 4  # Its length comes first.
    return range(start, start + len(buffer.numbers(_DATA, "u1")))


class _Writer:
    """Writes new tables ahead of a file. Offsets point only forwards, so they can refer to all of the old ones."""

    def __init__(self) -> None:
        from flatbuffers import Builder

        self._builder = Builder()
        self._builder.Prep(_ALIGNMENT, 0)

    @staticmethod
    def old(table: FlatTable) -> int:
        """The builder counts back from its end, which is where the old file starts."""
        return -table.start

    @staticmethod
    def kept(table: FlatTable, fields: Sequence[int]) -> dict[int, int]:
        return {field: -start for field in fields if (start := table.target(field)) is not None}

    def _point_to(self, offset: int) -> None:
        self._builder.Prep(4, 0)
        self._builder.PrependUint32(self._builder.Offset() + 4 - offset)

    def vector(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._point_to(offset)
        return self._builder.EndVector()

    def table(self, offsets: Mapping[int, int], numbers: Mapping[int, int]) -> int:
        """Each number has four bytes. Read as one byte, a small one is the same."""
        self._builder.StartObject(1 + max((*offsets, *numbers)))
        for field, offset in offsets.items():
            self._point_to(offset)
            self._builder.Slot(field)
        for field, number in numbers.items():
            self._builder.PrependInt32Slot(field, number, 0)
        return self._builder.EndObject()

    def custom_code(self, name: str) -> int:
        return self.table({_CUSTOM_CODE: self._builder.CreateString(name)}, {_OLD_CODE: _CUSTOM, _CODE: _CUSTOM})

    def subgraph(self, old: FlatTable, custom: Mapping[int, tuple[int, bool]], inputs: Sequence[int] = ()) -> int:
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
        fields[_INPUTS] = self._builder.CreateNumpyVector(np.array([*old.numbers(_INPUTS, "<i4"), *inputs], "<i4"))
        return self.table(self.kept(old, (_OUTPUTS, _GRAPH_NAME)) | fields, {})

    def finish(self, root: int) -> bytes:
        self._builder.Finish(root, b"TFL3")
        return bytes(self._builder.Output())
