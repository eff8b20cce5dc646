"""Builds the functions through which Python and C call compiled code."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import cast

from ...base.layout import descriptor_fields
from ...dialect.builder import Builder, Index
from ...dialect.handles import Operation, Type, Value
from ...dialect.types import is_memref, space_name
from ...kernels.vectors.memory import advance


class Boundary:
    """A public function whose arguments are all pointers."""

    def __init__(self, beside: Operation, name: str, count: int, pointer_width: int) -> None:
        outside = Builder.before(beside)
        self.pointer = outside.ir.Type.parse("!llvm.ptr")
        self.word = outside.integer(pointer_width)
        _, inside, self.arguments = outside.define(name, [self.pointer] * count, private=False)
        self.b = Builder.before(inside.op("func.return"))

    def lowered(self, type_: Type) -> Type:
        """The LLVM type that a value becomes."""
        ir = self.b.ir
        if is_memref(type_):
            space = space_name(type_)
            pointer = f"ptr<{space}>" if space.isdigit() else "ptr"
            arrays = f", array<{type_.rank} x {self.word}>" * 2 if type_.rank else ""
            return ir.Type.parse(f"!llvm.struct<({pointer}, {pointer}, {self.word}{arrays})>")
        if isinstance(type_, ir.ComplexType):
            return ir.Type.parse(f"!llvm.struct<({type_.element_type}, {type_.element_type})>")
        if isinstance(type_, ir.IntegerType):
            return self.b.integer(type_.width)
        return self.word if isinstance(type_, ir.IndexType) else type_

    def cast(self, value: Value, type_: Type) -> Value:
        return value if value.type == type_ else self.b.value("builtin.unrealized_conversion_cast", [value], type_)

    def at(self, pointer: Value, index: int, element: Type) -> Value:
        return advance(self.b, pointer, index, element)

    def read(self, pointer: Value, type_: Type) -> Value:
        return self.cast(self.b.value("llvm.load", [pointer], self.lowered(type_)), type_)

    def write(self, value: Value, pointer: Value) -> None:
        value = self.cast(value, self.lowered(value.type))
        if value.type == self.b.integer(1):
            value = self.b.value("arith.extui", [value], self.b.integer(8))
        self.b.op("llvm.store", [value, pointer])

    def call(self, name: str, arguments: Sequence[Value], results: Sequence[Type]) -> list[Value]:
        """A call that LLVM inlines before all else: its other passes are quadratic in a call's arguments."""
        call = self.b.call(name, arguments, results)
        call.attributes["always_inline"] = self.b.ir.UnitAttr.get()
        return list(call.results)

    def entry(self, table: Value, index: int) -> Value:
        """Of an array of pointers."""
        return self.read(self.at(table, index, self.pointer), self.pointer)

    def address(self, pointer: Value) -> Value:
        return self.b.cast_index(self.b.value("llvm.ptrtoint", [pointer], self.word), self.b.index)

    def dense_memref(self, pointer: Value, type_: Type, dynamic: Iterable[Index]) -> Value:
        b, rest = self.b, iter(dynamic)
        sizes = [n if n >= 0 else next(rest) for n in type_.shape]
        strides = [reduce(b.mul, sizes[d + 1 :], cast(Index, 1)) for d in range(type_.rank)]
        if type_.memory_space is not None:
            elsewhere = b.ir.Type.parse(f"!llvm.ptr<{type_.memory_space.value}>")
            pointer = b.value("llvm.addrspacecast", [pointer], elsewhere)
        words = [b.cast_index(b.materialize(number), self.word) for number in (0, *sizes, *strides)]
        descriptor = b.value("llvm.mlir.poison", [], self.lowered(type_))
        for at, field in zip(descriptor_fields(type_.rank), [pointer, pointer, *words]):
            descriptor = b.value("llvm.insertvalue", [descriptor, field], descriptor.type, position=at)
        return self.cast(descriptor, type_)
