"""Finds the op at which a converter crashes or never ends, by giving it each op of a model alone."""

from collections.abc import Iterator

from ...dialect.bindings import attribute, attributes_of, body_of, children, defining_op, ir_of, ops_in, types_of
from ...dialect.builder import Builder
from ...dialect.handles import Module, Operation, Value
from .torch_mlir_opt import is_setting, run_tool

_NEXT_PART = b"\n// -----\n"
_STARTS_A_PART = "Pass Manager with"


def wrapped_name(op: Operation) -> str | None:
    return getattr(attribute(op, "name"), "value", None)


def _is_given(op: Operation) -> bool:
    return is_setting(op.name) or wrapped_name(op) in ("onnx.Constant", "torch.constant.none")


def _with_its_settings(op: Operation, inputs: dict[Value, None]) -> Iterator[Operation]:
    """In order. The other values that they use are added to `inputs`."""
    for operand in op.operands:
        if (maker := defining_op(operand)) is not None and _is_given(maker):
            yield from _with_its_settings(maker, inputs)
        else:
            inputs[operand] = None
    yield op


def _alone(op: Operation, function: Operation) -> bytes:
    """The text of a function that holds only that op."""
    ir, inputs = ir_of(op), dict[Value, None]()
    ops, module = dict.fromkeys(_with_its_settings(op, inputs)), ir.Module.create(op.location)
    outside = Builder(ir.InsertionPoint(module.body), op.location)
    own, inside, arguments = outside.define("main", types_of(inputs), types_of(op.results), private=False)
    for name, value in attributes_of(function).items():
        if name.startswith("torch."):
            own.attributes[name] = value
    mapping = dict(zip(inputs, arguments))
    for original in ops:
        inside.clone(original, mapping)
    inside.op("func.return", [mapping[result] for result in op.results])
    text: bytes = module.operation.get_asm(binary=True)
    return text


def find_culprit(module: Module, pipeline: str) -> Operation | None:
    """None if the converter survives each op alone."""
    parts: dict[bytes, Operation] = {}
    for function in (op for op in children(module.operation) if op.name == "func.func"):
        for op in ops_in(body_of(function))[:-1]:
            if not _is_given(op) and not len(op.regions):
                parts.setdefault(_alone(op, function), op)
    done = run_tool(_NEXT_PART.join(parts), pipeline, "--split-input-file", "--dump-pass-pipeline")
    started = done.log.count(_STARTS_A_PART)
    return [*parts.values()][started - 1] if done.accident and started else None
