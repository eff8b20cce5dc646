"""Gives an imported function its weights, and what the framework says of its arguments and results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..dialect.bindings import (
    attribute,
    body_of,
    children,
    has_uses,
    ir_of,
    is_private,
    mark_arguments,
    update_signature,
)
from ..dialect.builder import Builder
from ..dialect.constants import shared_constant
from ..dialect.handles import Module, Operation
from ..dialect.plan import DIMENSIONS, NAME, UNSIGNED


class Weight(NamedTuple):
    """The converters get it as an argument, so that its data does not pass through them."""

    name: str
    array: np.ndarray


class Port(NamedTuple):
    """An argument or a result."""

    name: str | None
    dimensions: Sequence[str] = ()
    """The name of each dynamic one, and nothing for the others."""
    is_unsigned: bool = False


def entry_of(module: Module) -> Operation:
    return next(op for op in children(module.operation) if op.name == "func.func" and not is_private(op))


def bind_weights(function: Operation, weights: Mapping[int, Weight]) -> None:
    """Turns the arguments at some positions into constants."""
    ir, block, b = ir_of(function), body_of(function), Builder.at_start(function)
    for position, (name, array) in weights.items():
        if has_uses(argument := block.arguments[position]):
            argument.replace_all_uses_with(shared_constant(b, array, argument.type, name))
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
