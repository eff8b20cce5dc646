"""Reads the signature of a planned entry function, as its callers see it."""

import math
from dataclasses import replace
from importlib import import_module
from typing import TypeVar

import numpy as np

from ..base.errors import BufplanError, place_of
from ..base.polynomial import constant
from ..dialect.bindings import (
    argument_attribute,
    argument_name,
    attribute,
    ir_of,
    signature_of,
    symbol_name,
)
from ..dialect.handles import Operation, Type
from ..dialect.plan import (
    ARENA_BYTES,
    IN_ARENA,
    SCALE,
    STREAMED,
    UNSIGNED,
    WAS_TENSOR,
    ZERO_POINT,
    arena_argument,
    donations,
)
from ..dialect.state import state_positions, updated_positions
from ..dialect.types import is_memref, is_tensor, layout_of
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


def parameter_of(function: Operation, position: int, table: str, pointer_width: int) -> Parameter:
    """An argument or a result, with what its attributes say."""
    parameter = _parameter(signature_of(function)[table == "res_attrs"][position], function, pointer_width)

    def number(name: str, kind: type[_Number]) -> _Number | None:
        found = getattr(argument_attribute(function, position, name, table), "value", None)
        return found if isinstance(found, kind) and math.isfinite(found) else None

    offset, scale, zero_point = number(IN_ARENA, int), number(SCALE, float), number(ZERO_POINT, int)
    name, dtype = argument_name(function, position, table), parameter.dtype
    if dtype.kind == "i" and argument_attribute(function, position, UNSIGNED, table) is not None:
        dtype = np.dtype(f"u{dtype.itemsize}")
    is_value, is_streamed = (
        argument_attribute(function, position, m, table) is not None for m in (WAS_TENSOR, STREAMED)
    )
    parameter = replace(parameter, is_value=is_value, is_streamed=is_streamed)
    return replace(parameter, dtype=dtype, name=name, arena_offset=offset, scale=scale, zero_point=zero_point)


def read_signature(function: Operation, pointer_width: int = 64) -> Signature:
    ir, (inputs, outputs) = ir_of(function), signature_of(function)
    listed = attribute(function, ARENA_BYTES)
    sizes = [] if listed is None else list(listed) if isinstance(listed, ir.ArrayAttr) else [listed]
    count = len(inputs) - len(sizes)
    facts = [arena_argument(function, position) or (ALIGNMENT,) for position in range(count, len(inputs))]
    arenas = [ArenaParameter(size.value, alignment) for size, (alignment, *_) in zip(sizes, facts)]

    arguments = [parameter_of(function, i, "arg_attrs", pointer_width) for i in range(count)]
    results = [parameter_of(function, i, "res_attrs", pointer_width) for i in range(len(outputs))]
    passed = count - len(state_positions(function))
    donated = {position: result for position, result in donations(function).items() if position < passed}
    in_out = [position for position in updated_positions(function) if position < passed]
    name, place = symbol_name(function), place_of(function.location)
    return Signature(name, place, arguments[:passed], results, arenas, donated, in_out)
