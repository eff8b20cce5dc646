"""A `.tflite` file to TOSA, by Arm's `tosa-converter-for-tflite`."""

import mmap
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import BinaryIO

from ...base.errors import BufplanError
from ...base.sources import FileRange, InputFile
from ...base.weights import Weight
from ...dialect.bindings import attribute, children, collect, ir_of, mark_arguments, signature_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Module, Operation, Type, Value
from ...dialect.locations import layer_location, layer_of
from ...dialect.plan import ENTRY_NAMES, SCALE, ZERO_POINT
from ..converters.limits import Limits, run_limited
from ..entry import NamedWeight, bind_weights
from ..extras import require
from ..job import Job
from ..source import parse
from .flatbuffer import FileWeight, Model, Operator, Quantization
from .operators import Finish, finish_of, follows_the_converter
from .repairs import repair

_NEEDED = ("tosa_converter_for_tflite", "flatbuffers")
_CONVERTER = [sys.executable, "-m", "tosa_converter_for_tflite.cli", "--text", "--emit-debug-info"]
_LEFT_OVER = re.compile(rb'^\s*(?:%[^=\n]+= )?"?(?:tfl?\.|tosa\.(?=custom))(\w+)[^\n]*', re.MULTILINE)
_CUSTOM_CODE = re.compile(rb'(?:custom_code|operator_name) = "([^"]*)"')
_WARNING = re.compile(r"^\[WARNING\].*", re.MULTILINE)
_OURS = "bufplan_finish_"
_CONSTANTS = re.compile("pseudo_.*|no_value")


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


def _mark(function: Operation, side: list[Quantization | None], table: str) -> None:
    ir, known = ir_of(function), {i: found for i, found in enumerate(side) if found}
    scales = {i: ir.FloatAttr.get_f32(found.scale) for i, found in known.items()}
    points = {i: ir.IntegerAttr.get(ir.IntegerType.get_signless(64), found.zero_point) for i, found in known.items()}
    mark_arguments(function, SCALE, scales, table)
    mark_arguments(function, ZERO_POINT, points, table)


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


def _finish(module: Operation, finishes: Mapping[str, tuple[Operator, Finish]]) -> None:
    for custom in collect(module, "tosa.custom"):
        op, finish = finishes[custom.attributes["operator_name"].value]
        try:
            b = Builder.before(custom)
            operands = [b.value("tensor.cast", [x], _ranked(x)) if not x.type.has_rank else x for x in custom.operands]
            replace_op(custom, [finish(b, op, _ranked(custom.result), *operands)])
        except BufplanError as error:
            raise BufplanError(error.message, custom.location) from None


def _bind(main: Operation, weights: Sequence[FileWeight], source: InputFile) -> None:
    """They are its last arguments, and the last of the inputs that the converter lists."""
    ir, count = ir_of(main), len(signature_of(main)[0]) - len(weights)
    found = ((w.name, Weight.dense(source.part(w.data.start, len(w.data)), w.width, w.shape)) for w in weights)
    bind_weights(main, dict(enumerate(starmap(NamedWeight, found), count)))
    if weights and (listed := attribute(main, ENTRY_NAMES)) is not None and "inputs" in listed:
        names = ir.StringAttr.get(b",".join(listed["inputs"].value_bytes.split(b",")[:count]))
        main.attributes[ENTRY_NAMES] = ir.DictAttr.get({entry.name: entry.attr for entry in listed} | {"inputs": names})


def import_tflite(source: InputFile, job: Job) -> Module:
    name, context = job.name, job.context
    require("tflite", "a .tflite file", name, *_NEEDED)
    try:
        with source.opened() as file:
            is_on_disk = isinstance(source.contents, FileRange)
            model = Model(
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if is_on_disk else bytearray(file.read())
            )
            model.fix_shapes()
            (inputs, outputs), operators, weights = model.ends(), model.operators(), model.weights()
            finishes = {op: finish for op in operators if (finish := finish_of(op))}
            names = {op: f"{_OURS}{number}" for number, op in enumerate(finishes)}
            kept = {op for op in finishes if follows_the_converter(finishes[op])}
            write = partial(model.write, weights=weights, names=names, kept=kept)
            text = _convert(write, Limits.for_model(len(operators), source.size), name)
    except (struct.error, ValueError, TypeError, IndexError):
        raise BufplanError("the .tflite file is damaged or cut short", name) from None
    _refuse_left_over_ops(text, name)
    module = parse(text, f"{name}.mlir", context)
    with context, module.operation.location:
        main = next(op for op in children(module.operation) if op.name == "func.func")
        _bind(main, weights, source)
        _locate_layers(module.operation, name)
        _finish(module.operation, {names[op]: (op, finish) for op, finish in finishes.items()})
        repair(module.operation)
        _mark(main, [tensor.quantization for tensor in inputs], "arg_attrs")
        _mark(main, [tensor.quantization for tensor in outputs], "res_attrs")
    return module
