"""Finds the ops that a converter refuses, crashes on or never ends with, by giving it each op of a model alone."""

import re
from collections.abc import Iterator, Sequence

from ...dialect.bindings import (
    attribute,
    attributes_of,
    children,
    defining_op,
    has_body,
    ir_of,
    ops_in,
    types_of,
)
from ...dialect.builder import Builder
from ...dialect.handles import Module, Operation, Value
from .leftovers import is_left_over
from .torch_mlir_opt import is_setting, run_tool

_NEXT_PART = b"\n// -----\n"
_STARTS_A_PART = "Pass Manager with"
_FOREIGN_OP = re.compile(rb'"([\w.]+)"\(')


def _is_list(value: Value) -> bool:
    return str(value.type).startswith("!torch.list")


def _is_constant(op: Operation) -> bool:
    return is_setting(op.name) or getattr(attribute(op, "name"), "value", None) == "onnx.Constant"


def _is_given(op: Operation) -> bool:
    """Whether it is a constant, or computes a size or a list."""
    is_scalar = len(op.results) > 0 and not any(str(one.type).startswith("!torch.vtensor") for one in op.results)
    return _is_constant(op) or (is_scalar and not len(op.regions))


def _add_with_its_settings(op: Operation, ops: dict[Operation, None], inputs: dict[Value, None]) -> None:
    """In order. The other values that they use are added to `inputs`."""
    for operand in op.operands:
        if (maker := defining_op(operand)) is None or not _is_given(maker):
            inputs[operand] = None
        elif maker not in ops:
            _add_with_its_settings(maker, ops, inputs)
    ops[op] = None


def _alone(op: Operation, function: Operation) -> bytes:
    """The text of a function that holds only that op."""
    ir, ops, inputs = ir_of(op), dict[Operation, None](), dict[Value, None]()
    _add_with_its_settings(op, ops, inputs)
    module = ir.Module.create(op.location)
    outside = Builder(ir.InsertionPoint(module.body), op.location)
    results = [result for result in op.results if str(result.type) != "!torch.none"]
    own, inside, arguments = outside.define("main", types_of(inputs), types_of(results), private=False)
    for name, value in attributes_of(function).items():
        if name.startswith("torch."):
            own.attributes[name] = value
    mapping = dict(zip(inputs, arguments))
    for original in ops:
        inside.clone(original, mapping)
    inside.op("func.return", [mapping[result] for result in results])
    text: bytes = module.operation.get_asm(binary=True)
    return text


def _candidates(holder: Operation) -> Iterator[Operation]:
    for block in (block for region in holder.regions for block in region.blocks):
        for op in ops_in(block)[:-1]:
            if len(op.regions):
                yield from _candidates(op)
            elif not _is_constant(op) and op.name != "func.call" and not any(map(_is_list, op.results)):
                yield op


def _failures(parts: Sequence[bytes], pipeline: str) -> dict[bytes, str]:
    """Each with its reason, if there is more to say than that the converter lacks it."""
    found, pending = dict[bytes, str](), [*parts]
    while pending:
        flags = "--split-input-file", "--dump-pass-pipeline", "--mlir-print-op-generic"
        done = run_tool(_NEXT_PART.join(pending), pipeline, *flags)
        if not done.accident:
            for part, output in zip(pending, done.output.split(_NEXT_PART.strip())):
                if not output.strip() or any(is_left_over(name.decode()) for name in _FOREIGN_OP.findall(output)):
                    found[part] = ""
            break
        if not (started := done.log.count(_STARTS_A_PART)):
            break
        found[pending.pop(started - 1)] = done.accident
    return found


def find_culprits(module: Module, pipeline: str) -> dict[Operation, str]:
    """In order, each with its reason if it has one. An op may also fail only beside others, and is not found then."""
    with module.context:
        functions = [op for op in children(module.operation) if op.name == "func.func" and has_body(op)]
        parts = {op: _alone(op, function) for function in functions for op in _candidates(function)}
    failures = _failures([*dict.fromkeys(parts.values())], pipeline)
    return {op: failures[part] for op, part in parts.items() if part in failures}
