"""The entry functions of a module: finds them, prepares them for a plan, and reads their signatures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import TypeVar, cast

import numpy as np

from ..base.errors import BufplanError, place_of
from ..base.polynomial import constant
from ..dialect.bindings import (
    argument_attribute,
    argument_name,
    attribute,
    children,
    has_body,
    ir_of,
    is_private,
    mark_arguments,
    signature_of,
    symbol_name,
)
from ..dialect.handles import Operation, Type
from ..dialect.plan import ARENA_BYTES, IN_ARENA, SCALE, UNSIGNED, WAS_TENSOR, ZERO_POINT, arena_argument, donations
from ..dialect.types import is_memref, is_tensor, layout_of
from ..passes.heap.spill_allocas import SpillAllocas
from ..passes.lower.lower_teams import LowerTeams
from ..passes.memref.legalize_layouts import LegalizeLayouts
from ..passes.tensor.check_shapes import CheckShapes, PointerWidth
from ..pipelines.arguments import Arguments
from ..pipelines.manager import Steps, run_pipeline
from .host.buffer_info import ALIGNMENT
from .host.signature import ArenaParameter, Parameter, Signature

_Number = TypeVar("_Number", int, float)
_DTYPES = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"} | {
    f"{prefix}{bits}": f"{kind}{bits}"
    for prefix, kind in (("i", "int"), ("si", "int"), ("ui", "uint"), ("f", "float"))
    for bits in (8, 16, 32, 64)
    if (prefix, bits) != ("f", 8)
}


def _parameter(type_: Type, function: Operation, pointer_width: int) -> Parameter:
    ir, layout = ir_of(type_), layout_of(type_)
    element = str(type_.element_type if layout else type_)
    dtype = f"int{pointer_width}" if element == "index" else _DTYPES.get(element)
    if is_tensor(type_):
        raise BufplanError(f"{type_} is still a tensor; put 'bufferize' in the pipeline", function.location)
    if dtype is None or (is_memref(type_) and not layout):
        message = f"a value of type {type_} cannot be passed to or from @{symbol_name(function)}"
        raise BufplanError(message, function.location)
    if dtype == "bfloat16":
        import_module("ml_dtypes")  # It teaches NumPy that type, which can take a second.
    if not layout:
        return Parameter(element, np.dtype(dtype), None)
    strides = tuple(map(constant, layout.strides)) if isinstance(type_.layout, ir.StridedLayoutAttr) else None
    shape = tuple(map(constant, layout.sizes))
    return Parameter(str(type_), np.dtype(dtype), shape, constant(layout.offset), strides)


def _described(parameter: Parameter, function: Operation, position: int, table: str) -> Parameter:
    """With what its attributes say."""

    def number(name: str, kind: type[_Number]) -> _Number | None:
        found = getattr(argument_attribute(function, position, name, table), "value", None)
        return found if isinstance(found, kind) and math.isfinite(found) else None

    offset, scale, zero_point = number(IN_ARENA, int), number(SCALE, float), number(ZERO_POINT, int)
    name, dtype = argument_name(function, position, table), parameter.dtype
    if dtype.kind == "i" and argument_attribute(function, position, UNSIGNED, table) is not None:
        dtype = np.dtype(f"u{dtype.itemsize}")
    parameter = replace(parameter, is_value=argument_attribute(function, position, WAS_TENSOR, table) is not None)
    return replace(parameter, dtype=dtype, name=name, arena_offset=offset, scale=scale, zero_point=zero_point)


def read_signature(function: Operation, pointer_width: int = 64) -> Signature:
    ir, (inputs, outputs) = ir_of(function), signature_of(function)
    listed = attribute(function, ARENA_BYTES)
    sizes = [] if listed is None else list(listed) if isinstance(listed, ir.ArrayAttr) else [listed]
    count = len(inputs) - len(sizes)
    facts = [arena_argument(function, position) or (ALIGNMENT,) for position in range(count, len(inputs))]
    arenas = [ArenaParameter(size.value, alignment) for size, (alignment, *_) in zip(sizes, facts)]

    def read(types: list[Type], table: str) -> list[Parameter]:
        plain = (_parameter(type_, function, pointer_width) for type_ in types)
        return [_described(parameter, function, position, table) for position, parameter in enumerate(plain)]

    arguments, results = read(inputs[:count], "arg_attrs"), read(outputs, "res_attrs")
    return Signature(
        symbol_name(function), place_of(function.location), arguments, results, arenas, donations(function)
    )


def find_entry(root: Operation, name: str) -> Operation:
    functions = {symbol_name(op): op for op in children(root) if op.name == "func.func" and has_body(op)}
    if name not in functions:
        known = ", ".join(f"@{known}" for known in list(functions)[:10]) or "none"
        raise BufplanError(f"there is no func.func @{name} with a body; the module has {known}", root.location)
    return functions[name]


def default_entry(root: Operation) -> str:
    """`main`, or else the only public function."""
    functions = [op for op in children(root) if op.name == "func.func" and has_body(op)]
    public = [symbol_name(op) for op in functions if not is_private(op)]
    return public[0] if len(public) == 1 and "main" not in map(symbol_name, functions) else "main"


def _export_only(root: Operation, names: Sequence[str]) -> None:
    """Makes the entries public and every other function private: nobody else will call them."""
    if not names or len(set(names)) < len(names):
        raise BufplanError(f"name each entry function once, and at least one; got {list(names)}", root.location)
    entries = [find_entry(root, name) for name in names]
    for op in children(root):
        if op.name == "func.func":
            visibility = "public" if op in entries else "private"
            op.attributes["sym_visibility"] = ir_of(op).StringAttr.get(visibility, op.context)


def _mark_tensors(entry: Operation) -> None:
    inputs = signature_of(entry)[0]
    if any(map(is_memref, inputs)):
        with entry.context:
            mark_arguments(
                entry, WAS_TENSOR, {i: ir_of(entry).UnitAttr.get() for i, t in enumerate(inputs) if is_tensor(t)}
            )


def before_planning(pointer_width: int) -> Steps:
    """The passes that make a program safe to run."""
    return [LowerTeams(), LegalizeLayouts(), SpillAllocas(), CheckShapes(cast(PointerWidth, pointer_width))]


def prepare_entries(root: Operation, names: Sequence[str], arguments: Arguments, pointer_width: int = 64) -> None:
    """What comes before the plan, wherever we compile a program."""
    _export_only(root, names)
    for name in names:
        _mark_tensors(find_entry(root, name))
    run_pipeline(root, "symbol-dce,lower-tosa")
    arguments.apply(root)
    run_pipeline(root, before_planning(pointer_width))
