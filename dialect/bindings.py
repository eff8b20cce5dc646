"""Finds the MLIR bindings that an object came from.

Projects vendor the bindings under their own name, and some of them cannot share a process with `mlir`.
So IR objects have no static class here; the aliases say what a value is meant to be.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

Attribute: TypeAlias = Any
Context: TypeAlias = Any
Location: TypeAlias = Any
Operation: TypeAlias = Any
Type: TypeAlias = Any
Value: TypeAlias = Any


@cache
def _sibling(cls: type, name: str) -> Any:
    native = next(base for base in cls.__mro__ if "._mlir_libs" in base.__module__)
    return import_module(f"{native.__module__.split('._mlir_libs')[0]}.{name}")


def module_of(obj: Any, name: str) -> Any:
    """The submodule `name` of the bindings that `obj` belongs to."""
    return _sibling(type(obj), name)  # type: ignore[arg-type]


def ir_of(obj: Any) -> Any:
    """The `ir` module of the bindings that `obj` belongs to."""
    return module_of(obj, "ir")


def attribute(op: Operation, name: str) -> Attribute | None:
    """None also for the elements of a constant that the bindings cannot wrap, such as complex ones."""
    attributes = op.attributes
    try:
        return attributes[name] if name in attributes else None  # noqa: SIM401 (not every host's map has `get`)
    except TypeError:
        return None


def int_attribute(op: Operation, name: str, default: int = 0) -> int:
    found = attribute(op, name)
    return default if found is None else found.value


def attributes_of(op: Operation) -> dict[str, Attribute]:
    attributes = op.attributes
    names = [attributes[i].name for i in range(len(attributes))]  # `.attr` would abort where `attribute` gives None.
    return {name: value for name in names if (value := attribute(op, name)) is not None}


def defining_op(value: Value) -> Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir_of(value).Block) else owner.operation


def constant_of(value: Value) -> int | float | None:
    """The number that a scalar `arith.constant` holds."""
    op = defining_op(value)
    return None if op is None or op.name != "arith.constant" else getattr(attribute(op, "value"), "value", None)


def has_uses(value: Value) -> bool:
    return next(iter(value.uses), None) is not None


def body_of(op: Operation) -> Any:
    return op.regions[0].blocks[0]


def children(op: Operation) -> Iterator[Operation]:
    for region in op.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation


def collect(root: Operation, wanted: Callable[[str], bool]) -> list[Operation]:
    """The ops under `root` whose name is wanted, inner ones first."""
    found = []
    advance = ir_of(root).WalkResult.ADVANCE

    def visit(op: Operation) -> Any:
        if wanted(op.name):
            found.append(op)
        return advance

    root.walk(visit)
    return found


def symbol_name(op: Operation) -> str:
    return op.attributes["sym_name"].value


def argument_attribute(function: Operation, index: int, name: str, table: str = "arg_attrs") -> Attribute | None:
    entries = attribute(function, table)
    if entries is None:
        return None
    entry = ir_of(function).DictAttr(entries[index])
    return entry[name] if name in entry else None  # noqa: SIM401
