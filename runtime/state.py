"""What lasts from call to call, as Python and C see it: one block for all entries, and a function that resets it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.errors import BufplanError
from ..dialect.bindings import (
    attribute,
    body_of,
    collect,
    ir_of,
    mark_arguments,
    signature_of,
    symbol_name,
    update_signature,
)
from ..dialect.builder import Builder
from ..dialect.constants import has_bytes, weight_in
from ..dialect.handles import Attribute, Operation, Type, Value
from ..dialect.plan import DONATED, donations
from ..dialect.state import STATE, initial_value, state_positions, updated_positions, verify_updates
from ..dialect.types import element_alignment, static_bytes
from .host.buffer_info import ALIGNMENT
from .host.signature import RESET, Parameter, StateBlock, StatePart
from .llvm.boundary import Boundary
from .signatures import parameter_of


def check_updates(function: Operation) -> None:
    """On tensors. From here on, a new value is known to have the shape of its argument."""
    verify_updates(function)
    if not (updated := updated_positions(function)):
        return
    results = donations(function)
    for end in collect(function, "func.return"):
        b = Builder.before(end)
        for position in updated:
            old, new = body_of(function).arguments[position], end.operands[results[position] or 0]
            for d in (d for d, sizes in enumerate(zip(old.type.shape, new.type.shape)) if min(sizes) < 0):
                message = f"the update of argument {position} changes its shape"
                b.check(b.compare("eq", b.dim(old, d), b.dim(new, d)), message)


def drop_new_values(function: Operation) -> None:
    """Of a finished plan, in which they lie in their arguments."""
    if not (updated := updated_positions(function)):
        return
    ir, kept = ir_of(function), signature_of(function)[1][: -len(updated)]
    for end in collect(function, "func.return"):
        Builder.before(end).op("func.return", list(end.operands)[: len(kept)])
        end.erase()
    if (marks := attribute(function, "res_attrs")) is not None:
        function.attributes["res_attrs"] = ir.ArrayAttr.get(list(marks)[: len(kept)])
    update_signature(function, kept)
    mark_arguments(function, DONATED, dict.fromkeys(updated, ir.UnitAttr.get()))


class _Variable(NamedTuple):
    parameter: Parameter
    type: Type
    initial: Attribute | None
    function: Operation


def _variables_of(function: Operation, pointer_width: int) -> Iterator[_Variable]:
    for position in state_positions(function):
        parameter = parameter_of(function, position, "arg_attrs", pointer_width)
        yield _Variable(parameter, signature_of(function)[0][position], initial_value(function, position), function)


def _start_alike(first: _Variable, second: _Variable) -> bool:
    if first.initial is None or second.initial is None:
        return first.initial is second.initial
    if not has_bytes(first.initial) or not has_bytes(second.initial):
        return first.initial == second.initial
    one, other = (weight_in(value, first.function.location) for value in (first.initial, second.initial))
    return one == other or one.array(f"V{one.width}").tobytes() == other.array(f"V{other.width}").tobytes()


class State:
    """That of some entries with finished plans. Variables of one name are one."""

    def __init__(self, entries: Sequence[Operation], pointer_width: int) -> None:
        self._entries, self._width, self._variables = entries, pointer_width, dict[str, _Variable]()
        for new in (variable for entry in entries for variable in _variables_of(entry, pointer_width)):
            old = self._variables.setdefault(new.parameter.name or "", new)
            if old.type != new.type or not _start_alike(old, new):
                sharers = f"@{symbol_name(old.function)} and @{symbol_name(new.function)}"
                message = f"{sharers} share the state '{new.parameter.name}', but not its type and its initial value"
                raise BufplanError(message, new.function.location)
        self.block = self._laid_out() if self._variables else None

    def _laid_out(self) -> StateBlock:
        """Those whose sizes have the most factors of two come first. So each is aligned, and there are no gaps."""
        sizes = {name: static_bytes(own.type, self._width) or 0 for name, own in self._variables.items()}
        offsets, end = dict[str, int](), 0
        for name in sorted(sizes, key=lambda name: -min(sizes[name] & -sizes[name], ALIGNMENT)):
            offsets[name], end = end, end + sizes[name]
        alignment = max(element_alignment(own.type.element_type, self._width) for own in self._variables.values())
        return StateBlock(end, alignment, [StatePart(v.parameter, offsets[n]) for n, v in self._variables.items()])

    def _memref(self, boundary: Boundary, block: Value, name: str) -> Value:
        assert self.block is not None
        start = boundary.at(block, self.block.part(name).offset, boundary.b.integer(8))
        return boundary.dense_memref(start, self._variables[name].type, [])

    def arguments(self, boundary: Boundary, block: Value, entry: Operation) -> list[Value]:
        """For a call of that entry. `block` is a pointer."""
        return [self._memref(boundary, block, own.parameter.name or "") for own in _variables_of(entry, self._width)]

    def add_reset(self, is_zeroed: bool) -> None:
        """Defines `RESET` on a pointer to the block, and takes the initial values off the entries."""
        boundary = Boundary(self._entries[0], RESET, 1, self._width)
        b, outside = boundary.b, Builder.before(self._entries[0])
        for number, (name, (_, type_, initial, _)) in enumerate(self._variables.items()):
            if initial is None and is_zeroed:
                continue
            part, symbol = self._memref(boundary, boundary.arguments[0], name), f"{RESET}_{number}"
            if initial is None or getattr(initial, "is_splat", False):
                element = type_.element_type
                filler = b.zero(element) if initial is None else b.constant(initial.get_splat_value().value, element)
                _, body, _ = b.generic([], [part], [range(type_.rank)], type_.rank)
                body.op("linalg.yield", [filler])
                continue
            attributes = {"sym_name": symbol, "sym_visibility": "private", "type": type_, "initial_value": initial}
            outside.op("memref.global", attributes=attributes | {"constant": b.ir.UnitAttr.get()})
            source = b.op("memref.get_global", [], [type_], {"name": b.ir.FlatSymbolRefAttr.get(symbol)}).result
            b.op("memref.copy", [source, part])
        for entry in self._entries:
            mark_arguments(entry, STATE, dict.fromkeys(state_positions(entry)))
