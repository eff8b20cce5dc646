"""Finds the MLIR bindings that an object came from, and reads IR through them.

Projects vendor the bindings under their own name, and some of them cannot share a process with `mlir`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import cast

from ..base.errors import BufplanError
from .handles import Attribute, BlockHandle, Operation, Type, Value

_NAME_ATTRIBUTES = ("bufplan.name", "ml_program.identifier", "iree.abi.name", "jax.arg_info", "jax.result_info")

MAX_NESTING = 200  # Regions. The analyses recurse into them, within Python's limit of 1,000 frames.


@cache
def _sibling(cls: type, name: str) -> ModuleType:
    native = next(base for base in cls.__mro__ if "._mlir_libs" in base.__module__)
    return import_module(f"{native.__module__.split('._mlir_libs')[0]}.{name}")


def module_of(obj: object, name: str) -> ModuleType:
    """The submodule `name` of the bindings that `obj` belongs to."""
    return _sibling(type(obj), name)  # type: ignore[arg-type]


def ir_of(obj: object) -> ModuleType:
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
    entries = cast(Attribute, op.attributes)
    names = [entries[i].name for i in range(len(entries))]  # `.attr` would abort where `attribute` gives None.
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


def body_of(op: Operation) -> BlockHandle:
    return op.regions[0].blocks[0]


def has_body(op: Operation) -> bool:
    return len(op.regions) > 0 and len(op.regions[0].blocks) > 0


def children(op: Operation) -> Iterator[Operation]:
    for region in op.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation


def collect(root: Operation, *wanted: str | Callable[[str], object]) -> list[Operation]:
    """The ops under `root` that have one of these names, or a name that passes one test. Inner ones come first."""
    found, advance = [], ir_of(root).WalkResult.ADVANCE
    is_wanted = wanted[0] if callable(wanted[0]) else frozenset(wanted).__contains__

    def visit(op: Operation) -> object:
        if is_wanted(op.name):
            found.append(op)
        return advance

    root.walk(visit)
    return found


def names_under(root: Operation) -> set[str]:
    """Those of all ops, at any depth."""
    names, advance = set[str](), ir_of(root).WalkResult.ADVANCE
    root.walk(lambda op: names.add(op.name) or advance)  # type: ignore[func-returns-value]
    return names


def symbol_name(op: Operation) -> str:
    try:
        return op.attributes["sym_name"].value
    except RuntimeError:
        raise BufplanError("the name of this symbol is not valid UTF-8", op.location) from None


def is_private(function: Operation) -> bool:
    return getattr(attribute(function, "sym_visibility"), "value", None) == "private"


def argument_attribute(function: Operation, index: int, name: str, table: str = "arg_attrs") -> Attribute | None:
    entries = attribute(function, table)
    if entries is None:
        return None
    entry = ir_of(function).DictAttr(entries[index])
    return entry[name] if name in entry else None  # noqa: SIM401


def argument_name(function: Operation, index: int, table: str = "arg_attrs") -> str | None:
    given = (argument_attribute(function, index, key, table) for key in _NAME_ATTRIBUTES)
    names = (name for name in given if isinstance(name, ir_of(function).StringAttr))
    return next((name.value_bytes.decode(errors="replace") for name in names), None)


def signature_of(function: Operation) -> tuple[list[Type], list[Type]]:
    """The types of a `func.func`'s arguments, and of its results."""
    type_ = function.attributes["function_type"].value
    return list(type_.inputs), list(type_.results)


def update_signature(function: Operation, results: Sequence[Type] | None = None) -> None:
    """Makes the type of a `func.func` follow the arguments of its body. Its results stay, unless others are given."""
    ir, inputs = ir_of(function), types_of(body_of(function).arguments)
    outputs = signature_of(function)[1] if results is None else list(results)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def listed(values: Sequence[Value]) -> list[Value]:
    """Faster than `list`: iterating ends in a C++ exception."""
    return [values[i] for i in range(len(values))]


def ops_in(block: BlockHandle) -> list[Operation]:
    """It stops at the count, for the same reason."""
    views = block.operations
    return [view.operation for view in islice(views, len(views))]


def reassociation(reshape: Operation) -> list[list[int]]:
    """For each collapsed dimension, the expanded ones."""
    return [[d.value for d in group] for group in reshape.attributes["reassociation"]]


def permutation(transpose: Operation) -> list[int]:
    """For each dimension of a `memref.transpose`, that of its source."""
    return [result.maybe_downcast().position for result in transpose.attributes["permutation"].value.results]


def mark_arguments(
    function: Operation, name: str, values: Mapping[int, Attribute | None], table: str = "arg_attrs"
) -> None:
    """Sets an attribute on the arguments at some positions, or with None removes it. `res_attrs` is for results."""
    if not values:  # Upstream aborts on an empty table.
        return
    ir, old, types = ir_of(function), attribute(function, table), signature_of(function)[table == "res_attrs"]
    entries = [{e.name: e.attr for e in entry} for entry in old or [()] * len(types)]
    for position, value in values.items():
        entries[position][name] = value
    kept = [{key: value for key, value in entry.items() if value is not None} for entry in entries]
    function.attributes[table] = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in kept])
