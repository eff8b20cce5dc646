"""Writes a changed model for the converter: new tables, and behind them the old file, into which they point."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np

from .flatbuffer import (
    Code,
    FileTensor,
    FlatTable,
    Graph,
    Model,
    OfBuffer,
    OfCode,
    OfGraph,
    OfModel,
    OfOperator,
    OfTensor,
    Operator,
)

_ALIGNMENT = 64
_CUSTOM_OPTIONS, _NEWER_OPTIONS_TYPE, _NEWER_OPTIONS = 5, 11, 12  # Of an operator.
_HAS_RANK = 8  # Of a tensor.


class _Writer:
    """Offsets point only forwards, so the new tables can refer to all of the old ones."""

    def __init__(self, model: Model) -> None:
        from flatbuffers import Builder

        self._builder, self._model = Builder(), model
        self._builder.Prep(_ALIGNMENT, 0)
        self._blank = len(model.buffers)
        """The number of a new buffer, which is empty."""
        self._codes = [*map(self._old, model.root.tables(OfModel.CODES))]

    @staticmethod
    def _old(table: FlatTable) -> int:
        """The builder counts back from its end, which is where the old file starts."""
        return -table.start

    @staticmethod
    def _kept(table: FlatTable, *fields: int) -> dict[int, int]:
        return {field: -start for field in fields if (start := table.target(field)) is not None}

    def _point_to(self, offset: int) -> None:
        self._builder.Prep(4, 0)
        self._builder.PrependUint32(self._builder.Offset() + 4 - offset)

    def _vector(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._point_to(offset)
        return self._builder.EndVector()

    def _table(self, offsets: Mapping[int, int], numbers: Mapping[int, int]) -> int:
        """Each number has four bytes. Read as one byte, a small one is the same."""
        self._builder.StartObject(1 + max((*offsets, *numbers)))
        for field, offset in offsets.items():
            self._point_to(offset)
            self._builder.Slot(field)
        for field, number in numbers.items():
            self._builder.PrependInt32Slot(field, number, 0)
        return self._builder.EndObject()

    def _list(self, tensors: Sequence[FileTensor | None], numbers: Mapping[FileTensor, int]) -> int:
        return self._builder.CreateNumpyVector(np.array([numbers[t] if t else -1 for t in tensors], "<i4"))

    def _tensor(self, tensor: FileTensor, is_input: bool) -> int:
        """A dynamic dimension gets the size that the file records for it, as in tflite-micro."""
        table = tensor.table
        offsets = self._kept(table, OfTensor.SHAPE, OfTensor.NAME, OfTensor.QUANTIZATION, OfTensor.SPARSITY)
        numbers = {OfTensor.TYPE: table.number(OfTensor.TYPE, "u1"), _HAS_RANK: table.number(_HAS_RANK, "u1")}
        has_data = tensor.data and not is_input and not tensor.is_variable
        return self._table(
            offsets, numbers | {OfTensor.BUFFER: table.number(OfTensor.BUFFER, "<u4") if has_data else self._blank}
        )

    def _operator(self, op: Operator, numbers: Mapping[FileTensor, int]) -> int:
        operands = self._list(op.operands if op.custom_name else op.slots, numbers)
        ends = {OfOperator.OPERANDS: operands, OfOperator.RESULTS: self._list(op.results, numbers)}
        if op.custom_name:
            name = {OfCode.CUSTOM_CODE: self._builder.CreateString(op.custom_name)}
            self._codes.append(self._table(name, dict.fromkeys((OfCode.OLD_CODE, OfCode.CODE), Code.CUSTOM)))
            return self._table(ends, {OfOperator.CODE_INDEX: len(self._codes) - 1})
        kinds = {field: op.table.number(field, "u1") for field in (OfOperator.OPTIONS_TYPE, _NEWER_OPTIONS_TYPE)}
        options = self._kept(op.table, OfOperator.OPTIONS, _CUSTOM_OPTIONS, _NEWER_OPTIONS)
        return self._table(
            ends | options, kinds | {OfOperator.CODE_INDEX: op.table.number(OfOperator.CODE_INDEX, "<u4")}
        )

    def _graph(self, graph: Graph) -> int:
        numbers, inputs = {tensor: number for number, tensor in enumerate(graph.tensors)}, {*graph.inputs}
        fields = {
            OfGraph.TENSORS: self._vector([self._tensor(tensor, tensor in inputs) for tensor in numbers]),
            OfGraph.INPUTS: self._list(graph.inputs, numbers),
            OfGraph.OUTPUTS: self._list(graph.outputs, numbers),
            OfGraph.OPERATORS: self._vector([self._operator(op, numbers) for op in graph.operators]),
        }
        return self._table(self._kept(graph.table, OfGraph.NAME) | fields, {})

    def head(self) -> bytes:
        """It has no signatures, which would give tensors by their old numbers."""
        root, graphs = self._model.root, self._vector([*map(self._graph, self._model.graphs)])
        buffers = self._vector([*map(self._old, self._model.buffers), self._table({}, {OfBuffer.DATA: 0})])
        fields = {OfModel.CODES: self._vector(self._codes), OfModel.SUBGRAPHS: graphs, OfModel.BUFFERS: buffers}
        fields |= self._kept(root, OfModel.DESCRIPTION)
        self._builder.Finish(self._table(fields, {OfModel.VERSION: root.number(OfModel.VERSION, "<u4")}), b"TFL3")
        return bytes(self._builder.Output())


def write_model(model: Model, file: BinaryIO) -> None:
    """With holes for the data of the constants that have become inputs."""
    head, inputs = _Writer(model).head(), {*model.graphs[0].inputs}
    kept = {tensor.data for graph in model.graphs for tensor in graph.tensors if tensor not in inputs}
    holes = sorted({tensor.data for tensor in inputs if tensor.data} - kept, key=lambda data: data.start)
    for buffer in model.buffers:
        place = buffer.scalar(OfBuffer.PLACE_IN_FILE, "<u8")
        place[place > 1] += len(head)
    file.write(head)
    start = 0
    for hole in (*holes, range(len(model.data), len(model.data))):
        file.write(model.data[start : hole.start])
        file.seek(len(head) + (start := max(start, hole.stop)))
    file.truncate()
