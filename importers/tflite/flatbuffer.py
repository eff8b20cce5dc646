"""Reads a `.tflite` file. Fields are numbered as in LiteRT's `schema.fbs`."""

import mmap
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


def _numbered(name: str, fields: str) -> Any:
    return IntEnum(name, fields, start=0)


OfModel = _numbered("OfModel", "VERSION CODES SUBGRAPHS DESCRIPTION BUFFERS METADATA_BUFFER METADATA SIGNATURES")
OfGraph = _numbered("OfGraph", "TENSORS INPUTS OUTPUTS OPERATORS NAME")
OfTensor = _numbered("OfTensor", "SHAPE TYPE BUFFER NAME QUANTIZATION IS_VARIABLE SPARSITY SHAPE_SIGNATURE")
OfCode = _numbered("OfCode", "OLD_CODE CUSTOM_CODE VERSION CODE")
OfOperator = _numbered("OfOperator", "CODE_INDEX OPERANDS RESULTS OPTIONS_TYPE OPTIONS")
OfBuffer = _numbered("OfBuffer", "DATA PLACE_IN_FILE SIZE_IN_FILE")
"""The last two are for data that lies behind the tables."""
_SCALES, _ZERO_POINTS = 2, 3
_DTYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}

FileData = bytearray | mmap.mmap


class Code(IntEnum):
    """Those of `BuiltinOperator` that we look at."""

    AVERAGE_POOL_2D, CONV_2D, DEPTHWISE_CONV_2D, DEQUANTIZE, FULLY_CONNECTED, LOGISTIC = 1, 3, 4, 6, 9, 14
    MAX_POOL_2D, MUL, RESIZE_BILINEAR, SOFTMAX, SVDF, TANH, CUSTOM, GATHER = 17, 18, 23, 25, 27, 28, 32, 36
    UNIDIRECTIONAL_SEQUENCE_LSTM, CAST, TRANSPOSE_CONV, SUM, FLOOR_MOD, QUANTIZE, ROUND = 44, 53, 67, 74, 95, 114, 116
    BATCH_MATMUL, CALL_ONCE, VAR_HANDLE, READ_VARIABLE, ASSIGN_VARIABLE = 126, 129, 142, 143, 144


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

    def numbers_at(self, place: range, dtype: str) -> np.ndarray:
        """Anywhere in its file."""
        return np.frombuffer(self._data[place.start : place.stop], dtype)

    def text(self, field: int) -> str:
        return self.numbers(field, "u1").tobytes().decode(errors="replace")

    def target(self, field: int) -> int | None:
        """Where the table, vector or string that a field points to starts."""
        return self._table.Indirect(self.start + offset) if (offset := self._offset(field)) else None

    def table(self, field: int) -> "FlatTable | None":
        return FlatTable(self._data, self.start + offset) if (offset := self._offset(field)) else None

    def tables(self, field: int) -> "list[FlatTable]":
        count = len(self.numbers(field, "<u4"))
        return [FlatTable(self._data, self._table.Vector(self._offset(field)) + 4 * i) for i in range(count)]


def _data_of(buffer: FlatTable) -> range:
    if (place := buffer.number(OfBuffer.PLACE_IN_FILE, "<u8")) > 1:
        return range(place, place + buffer.number(OfBuffer.SIZE_IN_FILE, "<u8"))
    start = (buffer.target(OfBuffer.DATA) or 0) + 4  # Its length comes first.
    return range(start, start + len(buffer.numbers(OfBuffer.DATA, "u1")))


@dataclass(frozen=True, eq=False)
class FileTensor:
    name: str
    dtype: str
    """Empty for a type that NumPy lacks."""
    shape: list[int]
    scales: np.ndarray
    zero_points: np.ndarray
    data: range
    """Where that of a constant lies in the file."""
    table: FlatTable

    @classmethod
    def of(cls, table: FlatTable, buffers: list[FlatTable]) -> "FileTensor":
        numbers = table.table(OfTensor.QUANTIZATION)
        scales = np.array(numbers.numbers(_SCALES, "<f4") if numbers else [], np.float64)
        points = np.array(numbers.numbers(_ZERO_POINTS, "<i8") if numbers else [], np.int64)
        dtype, shape = _DTYPES.get(table.number(OfTensor.TYPE, "i1"), ""), table.numbers(OfTensor.SHAPE, "<i4").tolist()
        data = _data_of(buffers[table.number(OfTensor.BUFFER, "<u4")]) if buffers else range(0)
        return cls(table.text(OfTensor.NAME), dtype, shape, scales, points, data, table)

    @property
    def is_variable(self) -> bool:
        return bool(self.table.number(OfTensor.IS_VARIABLE, "u1"))

    @property
    def is_sparse(self) -> bool:
        return self.table.table(OfTensor.SPARSITY) is not None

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

    def numbers(self) -> np.ndarray:
        """Those of a constant, flat."""
        return self.table.numbers_at(self.data, self.dtype)

    def twin(self) -> "FileTensor":
        """Another tensor of its type and its name."""
        return replace(self)


@dataclass(eq=False)
class Operator:
    code: int
    slots: list[FileTensor | None]
    """Its operands, with None for an optional one that is left out."""
    results: list[FileTensor]
    table: FlatTable
    custom_name: str = ""
    """With one of ours, the converter passes it on as it is."""

    @property
    def operands(self) -> list[FileTensor]:
        return [*filter(None, self.slots)]

    @cached_property
    def options(self) -> FlatTable | None:
        return self.table.table(OfOperator.OPTIONS)

    def option(self, field: int, dtype: str = "i1") -> Any:
        return self.options.number(field, dtype) if self.options else 0


@dataclass
class Graph:
    inputs: list[FileTensor]
    outputs: list[FileTensor]
    operators: list[Operator]
    table: FlatTable

    @property
    def tensors(self) -> list[FileTensor]:
        """Those that are used."""
        inner = (tensor for op in self.operators for tensor in (*op.operands, *op.results))
        return [*dict.fromkeys((*self.inputs, *inner, *self.outputs))]


class Model:
    """Its graphs may be changed, and written as a new file. The first is the main one."""

    def __init__(self, data: FileData) -> None:
        """It changes `data`."""
        self.data, self.root = data, FlatTable(data, 0)
        self.buffers, codes = self.root.tables(OfModel.BUFFERS), self.root.tables(OfModel.CODES)
        self._codes = [max(code.number(OfCode.OLD_CODE, "i1"), code.number(OfCode.CODE, "<i4")) for code in codes]
        self.graphs = [*map(self._graph, self.root.tables(OfModel.SUBGRAPHS))]

    def _graph(self, graph: FlatTable) -> Graph:
        tensors = [FileTensor.of(table, self.buffers) for table in graph.tables(OfGraph.TENSORS)]

        def listed(table: FlatTable, field: int) -> list[Any]:
            return [None if number < 0 else tensors[number] for number in table.numbers(field, "<i4")]

        def operator(table: FlatTable) -> Operator:
            code = self._codes[table.number(OfOperator.CODE_INDEX, "<u4")]
            return Operator(code, listed(table, OfOperator.OPERANDS), listed(table, OfOperator.RESULTS), table)

        operators = [*map(operator, graph.tables(OfGraph.OPERATORS))]
        return Graph(listed(graph, OfGraph.INPUTS), listed(graph, OfGraph.OUTPUTS), operators, graph)
