"""A `.tflite` file to TOSA, by Arm's `tosa-converter-for-tflite`."""

import math
import mmap
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ...base.errors import BufplanError
from ...base.sources import FileRange, InputFile
from ...base.weights import LEAST_ELEMENTS
from ...dialect.bindings import attribute, children, collect, ir_of, mark_arguments, signature_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Module, Operation, Type, Value
from ...dialect.locations import layer_location, layer_of
from ...dialect.plan import ENTRY_NAMES, NAME, SCALE, ZERO_POINT
from ..converters.limits import Limits, run_limited
from ..entry import NamedWeight, Update, bind_weights, locate_entry, mark_updates
from ..extras import require
from ..job import Job
from ..source import parse
from .flatbuffer import Code, FileTensor, Graph, Model, Operator
from .histories import shift_history
from .operators import Finish, finish_of, follows_the_converter
from .repairs import repair
from .variables import Variable, has_plain_data, thread_variables, weight_of
from .writer import write_model

_NEEDED = ("tosa_converter_for_tflite", "flatbuffers")
_CONVERTER = [sys.executable, "-m", "tosa_converter_for_tflite.cli", "--text", "--emit-debug-info"]
_LEFT_OVER = re.compile(rb'^\s*(?:%[^=\n]+= )?"?(?:tfl?\.|tosa\.(?=custom))(\w+)[^\n]*', re.MULTILINE)
_CUSTOM_CODE = re.compile(rb'(?:custom_code|operator_name) = "([^"]*)"')
_WARNING = re.compile(r"^\[WARNING\].*", re.MULTILINE)
_OURS = "bufplan_finish_"
_CONSTANTS = re.compile("pseudo_.*|no_value")
_WEIGHT_TYPES = ("float32", "float16", "int16", "int8")  # The converter would shift an input of `uint8` in each call.
_WEIGHT_OPERANDS: dict[int, Container[int]] = {
    **dict.fromkeys((Code.CONV_2D, Code.DEPTHWISE_CONV_2D, Code.TRANSPOSE_CONV), [1]),
    **dict.fromkeys((Code.FULLY_CONNECTED, Code.BATCH_MATMUL), [1]),
    **dict.fromkeys((Code.DEQUANTIZE, Code.GATHER), [0]),
    Code.SVDF: [1, 2],
    Code.UNIDIRECTIONAL_SEQUENCE_LSTM: range(1, 9),
}
"""Where an input is taken as a constant is."""
_Finishes = dict[str, tuple[Operator, Finish]]
"""By the name of a custom op."""


def _convert(write: Callable[[BinaryIO], None], limits: Limits, name: str) -> bytes:
    """In a process of its own: it has another MLIR inside, and a damaged file can abort it."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            with open(Path(folder, "model.tflite"), "wb") as file:
                write(file)
            done = run_limited([*_CONVERTER, "model.tflite", "-o", "model.mlir"], limits, folder=folder)
            if done.status:
                said = _WARNING.sub("", done.log).strip()[:2000]
                raise BufplanError(done.accident or f"the converter to TOSA failed: {said}", name)
            return Path(folder, "model.mlir").read_bytes()
    except OSError as error:
        raise BufplanError(f"cannot write the converter's files: {error.strerror}", tempfile.gettempdir()) from None


def _refuse_left_over_ops(text: bytes, name: str) -> None:
    """The converter leaves what it does not know in a dialect of its own, or as a custom op."""
    found = ((_CUSTOM_CODE.search(match[0]), match[1]) for match in _LEFT_OVER.finditer(text))
    ops = dict.fromkeys((custom[1] if custom else op.upper()).decode(errors="replace") for custom, op in found)
    if left := [op for op in ops if not _CONSTANTS.fullmatch(op.lower()) and not op.startswith(_OURS)]:
        raise BufplanError(f"cannot convert these ops to TOSA: {', '.join(left)}", name)


def _describe(function: Operation, side: Sequence[FileTensor], table: str) -> None:
    ir, known = ir_of(function), {i: tensor for i, tensor in enumerate(side) if tensor.quantization}
    scales = {i: ir.FloatAttr.get_f32(tensor.scale) for i, tensor in known.items()}
    points = {i: ir.IntegerAttr.get(ir.IntegerType.get_signless(64), tensor.zero_point) for i, tensor in known.items()}
    names = {i: ir.StringAttr.get(tensor.name) for i, tensor in enumerate(side) if tensor.name}
    for name, values in ((NAME, names), (SCALE, scales), (ZERO_POINT, points)):
        mark_arguments(function, name, values, table)


def _locate_layers(module: Operation, file: str) -> None:
    """The converter names an op after its tensor, and that after all the layers that were fused into it."""
    numbers: dict[str, int] = {}
    for op in collect(module, bool):
        if op.name.startswith("tosa.") and not op.name.startswith("tosa.const") and (names := layer_of(op.location)):
            layer = names.partition(";")[0]
            op.location = layer_location(module.context, layer, file, numbers.setdefault(names, len(numbers) + 1))


def _ranked(tensor: Value) -> Type:
    """An empty shape is a scalar's to tflite-micro, and may be an unknown one to the converter."""
    return tensor.type if tensor.type.has_rank else ir_of(tensor).RankedTensorType.get([], tensor.type.element_type)


def _finish(module: Operation, finishes: _Finishes) -> None:
    for custom in collect(module, "tosa.custom"):
        op, finish = finishes[custom.attributes["operator_name"].value]
        try:
            b = Builder.before(custom)
            operands = [b.value("tensor.cast", [x], _ranked(x)) if not x.type.has_rank else x for x in custom.operands]
            made = finish(b, op, _ranked(custom.results[0]), *operands)
            replace_op(custom, made if isinstance(made, list) else [made])
        except BufplanError as error:
            raise BufplanError(error.message, custom.location) from None


def _take_weights(model: Model, source: InputFile) -> list[NamedWeight]:
    """The large constants become the last inputs, so that the converter does not see their bytes."""
    main = model.graphs[0]
    used, others = dict[FileTensor, None](), dict.fromkeys((*main.inputs, *main.outputs))
    for op in main.operators:
        for position, tensor in enumerate(op.slots):
            if tensor:
                (used if position in _WEIGHT_OPERANDS.get(op.code, ()) else others)[tensor] = None
    large = (t for t in used if t not in others and t.dtype in _WEIGHT_TYPES and math.prod(t.shape) >= LEAST_ELEMENTS)
    main.inputs += (weights := [tensor for tensor in large if has_plain_data(tensor, source)])
    return [NamedWeight(tensor.name, weight_of(tensor, source)) for tensor in weights]


def _reserve_ops(graph: Graph, finishes: _Finishes) -> None:
    """Each operator that we finish gives way to a custom one, or is followed by one."""
    operators = []
    for op in graph.operators:
        if (finish := finish_of(op)) is None:
            operators.append(op)
            continue
        custom = replace(op, custom_name=f"{_OURS}{len(finishes)}")
        finishes[custom.custom_name] = op, finish
        if follows_the_converter(finish):
            custom.slots = [between := op.results[0].twin()]
            operators.append(replace(op, results=[between]))
        operators.append(custom)
    graph.operators = operators


def _keep_state(main: Operation, variables: Sequence[Variable]) -> None:
    """They are its last arguments, and their new values its last results."""
    arguments, results = (len(side) - len(variables) for side in signature_of(main))
    updates = [
        Update(arguments + number, shift_history(main, arguments + number, results + number, variable.initial))
        for number, variable in enumerate(variables)
    ]
    names = {position: ir_of(main).StringAttr.get(own.name) for position, own in enumerate(variables, arguments)}
    mark_arguments(main, NAME, names)
    mark_updates(main, updates)


def import_tflite(source: InputFile, job: Job) -> Module:
    name, context, finishes = job.name, job.context, _Finishes()
    require("tflite", "a .tflite file", name, *_NEEDED)
    try:
        with source.opened() as file:
            is_on_disk = isinstance(source.contents, FileRange)
            model = Model(
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if is_on_disk else bytearray(file.read())
            )
            inputs, outputs = [*model.graphs[0].inputs], [*model.graphs[0].outputs]
            variables = thread_variables(model, source)
            weights = _take_weights(model, source)
            for graph in model.graphs:
                _reserve_ops(graph, finishes)
            limits = Limits.for_model(sum(len(graph.operators) for graph in model.graphs), source.size)
            text = _convert(partial(write_model, model), limits, name)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError):
        raise BufplanError("the .tflite file is damaged or cut short", name) from None
    _refuse_left_over_ops(text, name)
    module = parse(text, f"{name}.mlir", context)
    with context, module.operation.location:
        main = next(op for op in children(module.operation) if op.name == "func.func")
        bind_weights(main, dict(enumerate(weights, len(inputs) + len(variables))))
        _locate_layers(module.operation, name)
        _finish(module.operation, finishes)
        repair(module.operation)
        if attribute(main, ENTRY_NAMES) is not None:
            del main.attributes[ENTRY_NAMES]
        _describe(main, inputs, "arg_attrs")
        _describe(main, outputs, "res_attrs")
        _keep_state(main, variables)
    locate_entry(module, name)
    return module
