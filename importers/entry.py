"""Gives an imported function its weights, and what the framework says of its arguments and results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..base.weights import Weight
from ..dialect.bindings import (
    attribute,
    body_of,
    children,
    has_uses,
    ir_of,
    is_private,
    mark_arguments,
    signature_of,
    update_signature,
)
from ..dialect.builder import Builder
from ..dialect.constants import weight_constant, weight_contents
from ..dialect.handles import Attribute, Module, Operation, Type, Value
from ..dialect.locations import file_location
from ..dialect.plan import DIMENSIONS, DONATED, NAME, UNSIGNED
from ..dialect.state import IN_OUT, STATE

NEW_GENERATOR = Weight.of(np.zeros(2, np.int64))
"""The initial value of the state that random numbers come from: a seed, and a count of calls."""


class NamedWeight(NamedTuple):
    """The converters get it as an argument, so that its data does not pass through them."""

    name: str
    weight: Weight


class Port(NamedTuple):
    """An argument or a result."""

    name: str | None
    dimensions: Sequence[str] = ()
    """The name of each dynamic one, and nothing for the others."""
    is_unsigned: bool = False


class Update(NamedTuple):
    """Of an argument. One of the function's last results is its new value."""

    position: int
    initial: Weight | None = None
    """Of state. Without one, the argument is the caller's."""


def entry_of(module: Module) -> Operation:
    return next(op for op in children(module.operation) if op.name == "func.func" and not is_private(op))


def locate_entry(module: Module, file: str) -> None:
    """For what is said of the model as a whole. A converter knows the file by another name, or not at all."""
    module.operation.location = entry_of(module).location = file_location(module.context, file)


def bind_weights(function: Operation, weights: Mapping[int, NamedWeight]) -> None:
    """Turns the arguments at some positions into constants. Tied weights become one."""
    ir, block, b = ir_of(function), body_of(function), Builder.at_start(function)
    constants: dict[tuple[Weight, Type], Value] = {}
    for position, (name, weight) in weights.items():
        if has_uses(argument := block.arguments[position]):
            if (key := (weight, argument.type)) not in constants:
                constants[key] = weight_constant(b, weight, argument.type, name)
            argument.replace_all_uses_with(constants[key])
    for position in sorted(weights, reverse=True):
        block.erase_argument(position)
    if (marks := attribute(function, "arg_attrs")) is not None:
        function.attributes["arg_attrs"] = ir.ArrayAttr.get([m for i, m in enumerate(marks) if i not in weights])
    update_signature(function)


def describe(function: Operation, arguments: Sequence[Port], results: Sequence[Port]) -> None:
    ir = ir_of(function)
    for ports, table in ((arguments, "arg_attrs"), (results, "res_attrs")):
        names = {i: ir.StringAttr.get(port.name) for i, port in enumerate(ports) if port.name}
        shapes = {i: [*map(ir.StringAttr.get, p.dimensions)] for i, p in enumerate(ports) if any(p.dimensions)}
        mark_arguments(function, NAME, names, table)
        mark_arguments(function, DIMENSIONS, {i: ir.ArrayAttr.get(shape) for i, shape in shapes.items()}, table)
        mark_arguments(function, UNSIGNED, {i: ir.UnitAttr.get() for i, p in enumerate(ports) if p.is_unsigned}, table)


def mark_updates(function: Operation, updates: Sequence[Update]) -> None:
    """In the order of their results."""
    (inputs, outputs), b = signature_of(function), Builder.at_start(function)
    unit, marks = b.ir.UnitAttr.get(), {name: dict[int, Attribute]() for name in (DONATED, IN_OUT, STATE)}
    for result, (position, initial) in enumerate(updates, len(outputs) - len(updates)):
        marks[DONATED][position] = b.attr(result)
        if initial is None:
            marks[IN_OUT][position] = unit
        elif any(piece.any() for piece in initial.pieces()):
            marks[STATE][position] = weight_contents(initial, inputs[position], "state")
        else:
            marks[STATE][position] = unit
    for name, values in marks.items():
        mark_arguments(function, name, values)
