"""What a user says of the arguments of entry functions, without editing the IR: shapes, bounds, donations, streams."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..analysis.flow.program import Function, Program
from ..analysis.sizes.symbolic import sizes_of
from ..base.errors import BufplanError
from ..dialect.bindings import (
    argument_name,
    body_of,
    collect,
    ir_of,
    is_private,
    mark_arguments,
    signature_of,
    types_of,
    update_signature,
)
from ..dialect.builder import Builder
from ..dialect.handles import Operation, Type, Value
from ..dialect.plan import MAX_SHAPE, STREAMED
from ..dialect.types import is_tensor, shape_of
from ..passes.rewrite.bufferize.donation import donate
from .manager import run_pipeline

Key = int | str
"""An argument's position, or its name."""
Shapes = Mapping[Key, Sequence[int | None]]

_LARGEST = 1 << 62


@dataclass(frozen=True)
class Arguments:
    """With several entries, a key stands for that argument in each that has it."""

    shapes: Shapes = field(default_factory=dict)
    max_shapes: Shapes = field(default_factory=dict)
    donate: bool | Collection[Key] = False
    stream: Collection[Key] = ()

    def apply(self, root: Operation) -> None:
        """To the public functions."""
        if not (self.shapes or self.max_shapes or self.donate or self.stream):
            return
        run_pipeline(root, "lower-tosa,inline-calls")  # So that shapes reach the results, and updates can be followed.
        with root.context, root.location:
            program = Program(root)
            entries = [function for function in program.functions if not is_private(function.handle)]
            for key, shape in self.shapes.items():
                for function, position in _find(root, entries, key):
                    _fix(function, position, shape)
            for key, shape in self.max_shapes.items():
                for function, position in _find(root, entries, key):
                    _bound(function, position, shape)
            for function, position in (found for key in self.stream for found in _find(root, entries, key)):
                mark_arguments(function.handle, STREAMED, {position: ir_of(root).UnitAttr.get()})
            keys = () if isinstance(self.donate, bool) else self.donate
            chosen = [found for key in keys for found in _find(root, entries, key)]
            for function in entries:
                if self.shapes:
                    _fix_results(function)
                if self.donate:
                    donate(function, None if self.donate is True else [i for owner, i in chosen if owner is function])


def _find(root: Operation, entries: list[Function], key: Key) -> list[tuple[Function, int]]:
    names = {(f, i): argument_name(f.handle, i) for f in entries for i in range(len(signature_of(f.handle)[0]))}
    found = [(function, position) for (function, position), name in names.items() if key in (position, name)]
    if not found or isinstance(key, bool):
        functions, known = " or ".join(f"@{f.name}" for f in entries), [*dict.fromkeys(filter(None, names.values()))]
        hint = f"; the names are {', '.join(map(repr, known[:10])) or 'missing: use positions'}" * isinstance(key, str)
        raise BufplanError(f"{functions or 'the module'} has no argument {key!r}{hint}", root.location)
    return found


def _sizes(function: Function, position: int, shape: Iterable[int | None], what: str) -> list[int | None]:
    """None for a dimension that is left open."""
    type_ = signature_of(function.handle)[0][position]
    try:
        sizes = [None if size is None or size == -1 else operator.index(size) for size in shape]
    except TypeError:
        raise _misfit(function, position, what, shape, "it takes a sequence of integers") from None
    if not hasattr(type_, "element_type") or not type_.has_rank or len(sizes) != len(shape_of(type_) or ()):
        raise _misfit(function, position, what, sizes, "the ranks differ")
    if not all(0 <= size < _LARGEST for size in sizes if size is not None):
        raise _misfit(function, position, what, sizes, "a size is negative or too large")
    return sizes


def _misfit(function: Function, position: int, what: str, shape: object, problem: str) -> BufplanError:
    subject = f"argument {position} of @{function.name}, a {signature_of(function.handle)[0][position]},"
    return BufplanError(f"{subject} cannot have the {what} {shape}: {problem}", function.handle.location)


def _with_shape(type_: Type, sizes: Iterable[int | None]) -> Type:
    ir, shape = ir_of(type_), [old if new is None else new for old, new in zip(type_.shape, sizes)]
    if is_tensor(type_):
        return ir.RankedTensorType.get(shape, type_.element_type, type_.encoding)
    return ir.MemRefType.get(shape, type_.element_type, type_.layout, type_.memory_space)


def _cast(b: Builder, value: Value, type_: Type) -> Value:
    return b.value("tensor.cast" if is_tensor(type_) else "memref.cast", [value], type_)


def _retype(function: Function, results: Sequence[Type]) -> None:
    update_signature(function.handle, results)
    function.changed()


def _fix(function: Function, position: int, shape: Sequence[int | None]) -> None:
    sizes, argument = _sizes(function, position, shape, "shape"), body_of(function.handle).arguments[position]
    old = argument.type
    if any(static >= 0 and size not in (None, static) for static, size in zip(old.shape, sizes)):
        raise _misfit(function, position, "shape", sizes, "a static dimension differs")
    if (new := _with_shape(old, sizes)) == old:
        return
    if not function.program.is_entry(function):
        raise _misfit(function, position, "shape", sizes, "the program itself calls the function")
    argument.set_type(new)
    cast = _cast(Builder.at_start(function.handle), argument, old)
    argument.replace_all_uses_except(cast, cast.owner.operation)
    _retype(function, signature_of(function.handle)[1])


def _fix_results(function: Function) -> None:
    """They get the dimensions that have become constants."""
    if len(collect(function.handle, "func.return")) != 1 or not function.program.is_entry(function):
        return
    (end,) = function.snapshot.named("func.return")
    for position, value in enumerate(end.operands):
        sizes = [size if isinstance(size, int) and size >= 0 else None for size in sizes_of(function).shape(value)]
        old = function.snapshot.types[value]
        if sizes_of(function).is_dynamic(value) and (new := _with_shape(old, sizes)) != old:
            end.handle.operands[position] = _cast(Builder.before(end.handle), end.handle.operands[position], new)
    _retype(function, types_of(end.handle.operands))


def _bound(function: Function, position: int, shape: Sequence[int | None]) -> None:
    sizes, type_ = _sizes(function, position, shape, "bound"), signature_of(function.handle)[0][position]
    bounds = [static if size is None else size for static, size in zip(type_.shape, sizes)]
    if any(bound < max(static, 0) for static, bound in zip(type_.shape, bounds)):
        raise _misfit(function, position, "bound", sizes, "each dimension needs one, no less than its static size")
    mark_arguments(function.handle, MAX_SHAPE, {position: Builder.at_start(function.handle).attr(bounds)})
    function.changed()
