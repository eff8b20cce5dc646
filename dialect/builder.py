"""Creates ops by name, so that the same code runs in any bindings."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate, chain
from types import ModuleType
from typing import TypeAlias, cast

from ..base.errors import Location
from .bindings import body_of, children, defining_op, ir_of, types_of
from .handles import Attribute, BlockHandle, InsertionPoint, Operation, Type, Value
from .types import element_bytes, is_tensor, with_element

Index: TypeAlias = "int | Value"
"""An index that is folded while it is a Python int."""

LoopBody: TypeAlias = "Callable[[Builder, Value, list[Value]], Sequence[Value] | None]"
"""It takes the index and the carried values of an `scf.for`, and returns their next values."""

Row = Sequence[object]
"""The subscripts of an operand. An int is the index of that loop, and anything else prints as an affine expression."""
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()
SLICE_LISTS = ("static_offsets", "static_sizes", "static_strides")


def _spelled(row: Row) -> list[str]:
    return [f"d{subscript}" if isinstance(subscript, int) else str(subscript) for subscript in row]


class Builder:
    """An insertion point and a location. Needs the context to be current."""

    def __init__(self, point: InsertionPoint, location: Location, index_type: Type | None = None) -> None:
        self.ir = ir_of(point)
        self.point = point
        self.location = location
        self.index = self.ir.IndexType.get() if index_type is None else index_type
        self._constants: dict[tuple[str, Type], Value] = {}

    @classmethod
    def here(cls, ir: ModuleType) -> Builder:
        return cls(ir.InsertionPoint.current, ir.Location.current)

    @classmethod
    def before(cls, op: Operation, location: Location | None = None) -> Builder:
        return cls(ir_of(op).InsertionPoint(op), op.location if location is None else location)

    @classmethod
    def after(cls, op: Operation) -> Builder:
        return cls(ir_of(op).InsertionPoint.after(op), op.location)

    @classmethod
    def at_start(cls, op: Operation) -> Builder:
        return cls(ir_of(op).InsertionPoint.at_block_begin(body_of(op)), op.location)

    @classmethod
    def after_value(cls, value: Value, location: Location) -> Builder:
        op, points = defining_op(value), ir_of(value).InsertionPoint
        return cls(points.at_block_begin(value.owner) if op is None else points.after(op), location)

    def inside(self, block: BlockHandle) -> Builder:
        """Appends to a block that this builder's position dominates."""
        inner = Builder(self.ir.InsertionPoint(block), self.location, self.index)
        inner._constants = dict(self._constants)
        return inner

    def integer(self, width: int) -> Type:
        return self.ir.IntegerType.get_signless(width)

    def attr(self, value: object) -> Attribute:
        """Strings, ints (i64), lists of ints (dense i64) and types as attributes."""
        if isinstance(value, str):
            return self.ir.StringAttr.get(value)
        if isinstance(value, int):
            return self.ir.IntegerAttr.get(self.integer(64), value)
        if isinstance(value, list):
            return self.ir.DenseI64ArrayAttr.get(value)
        return self.ir.TypeAttr.get(value) if isinstance(value, self.ir.Type) else cast(Attribute, value)

    def op(
        self,
        name: str,
        operands: Iterable[Value] = (),
        results: Iterable[Type] = (),
        attributes: Mapping[str, object] | None = None,
        segments: Sequence[int] | None = None,
        regions: int = 0,
    ) -> Operation:
        attrs = {key: self.attr(value) for key, value in attributes.items()} if attributes else {}
        if segments is not None:
            attrs["operandSegmentSizes"] = self.ir.DenseI32ArrayAttr.get(list(segments))
        create = self.ir.Operation.create
        return create(name, list(results), list(operands), attrs, None, regions, self.location, self.point).operation

    def value(self, name: str, operands: Sequence[Value], result: Type | None = None, **attributes: object) -> Value:
        """The single result of a new op. Its type defaults to that of the last operand."""
        return self.op(name, operands, [operands[-1].type if result is None else result], attributes).result

    def clone(self, op: Operation, mapping: dict[Value, Value]) -> Operation:
        """Copies `op` with its uses mapped, and maps its results to those of the copy."""
        copy = op.clone(self.point).operation
        self.remap(copy, mapping)
        mapping.update(zip(op.results, copy.results))
        return copy

    @staticmethod
    def remap(op: Operation, mapping: dict[Value, Value]) -> None:
        """Replaces the uses in `op` and in its regions."""
        pending = [op] if mapping else []
        while pending:
            user = pending.pop()
            for position, operand in enumerate(user.operands):
                if operand in mapping:
                    user.operands[position] = mapping[operand]
            if len(user.regions):
                pending += children(user)

    def constant(self, number: int | float, type_: Type | None = None) -> Value:
        type_ = self.index if type_ is None else type_
        key = (repr(number), type_)
        if key not in self._constants:
            is_vector = isinstance(type_, self.ir.VectorType)
            scalar = type_.element_type if is_vector else type_
            is_float = isinstance(scalar, self.ir.FloatType)
            attr = self.ir.FloatAttr.get(scalar, float(number)) if is_float else self.ir.IntegerAttr.get(scalar, number)
            attr = self.ir.DenseElementsAttr.get_splat(type_, attr) if is_vector else attr
            self._constants[key] = self.op("arith.constant", [], [type_], {"value": attr}).result
        return self._constants[key]

    def zero(self, type_: Type) -> Value:
        if not isinstance(type_, self.ir.ComplexType):
            return self.constant(0, type_)
        return self.value("complex.create", [self.constant(0, type_.element_type)] * 2, type_)

    def materialize(self, index: Index) -> Value:
        return self.constant(index) if isinstance(index, int) else index

    def cast_index(self, value: Value, type_: Type) -> Value:
        if value.type == type_:
            return value
        if not isinstance(value.type, self.ir.IndexType) and not isinstance(type_, self.ir.IndexType):
            return self.value("arith.extsi" if value.type.width < type_.width else "arith.trunci", [value], type_)
        return self.value("arith.index_cast", [value], type_)

    def extend(self, integer: Value, type_: Type, is_signed: bool) -> Value:
        return self.value("arith.extsi" if is_signed else "arith.extui", [integer], type_)

    def binary(self, name: str, a: Index, b: Index) -> Value:
        return self.value(f"arith.{name}", [self.materialize(a), self.materialize(b)])

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int):
            return a + b if isinstance(b, int) else self.add(b, a)
        return a if isinstance(b, int) and b == 0 else self.binary("addi", a, b)

    def mul(self, a: Index, b: Index) -> Index:
        if isinstance(a, int):
            return a * b if isinstance(b, int) else self.mul(b, a)
        return (a if b else 0) if isinstance(b, int) and b in (0, 1) else self.binary("muli", a, b)

    def sum(self, a: Value, b: Value) -> Value:
        """Of two floats or two integers."""
        return self.binary("addf" if isinstance(a.type, self.ir.FloatType) else "addi", a, b)

    def dot(self, left: Iterable[Index], right: Iterable[Index], start: Index = 0) -> Index:
        for a, b in zip(left, right):
            start = self.add(start, self.mul(a, b))
        return start

    def compare(self, predicate: str, a: Index, b: Index) -> Value:
        operands = [self.materialize(a), self.materialize(b)]
        flags = with_element(operands[0].type, self.integer(1))
        return self.value("arith.cmpi", operands, flags, predicate=PREDICATES.index(predicate))

    def compare_floats(self, predicate: str, a: Value, b: Value) -> Value:
        flags = with_element(a.type, self.integer(1))
        return self.value("arith.cmpf", [a, b], flags, predicate=FLOAT_PREDICATES.index(predicate))

    def select(self, condition: Value, a: Index, b: Index) -> Value:
        return self.value("arith.select", [condition, self.materialize(a), self.materialize(b)])

    def quotient_overflows(self, dividend: Value, divisor: Value) -> Value:
        """Whether they are the least integer, which alone is negative with and without a minus, and -1."""
        zero = self.constant(0, divisor.type)
        is_least = self.compare("slt", self.binary("andi", dividend, self.binary("subi", zero, dividend)), zero)
        return self.binary("andi", is_least, self.compare("eq", divisor, self.constant(-1, divisor.type)))

    def loop(
        self, lower: Index, upper: Index, step: Index, body: LoopBody, carried: Sequence[Value] = ()
    ) -> list[Value]:
        types = [value.type for value in carried]
        op = self.op("scf.for", [*map(self.materialize, (lower, upper, step)), *carried], types, regions=1)
        block = self.block(op, [self.index, *types])
        inner = self.inside(block)
        index, *arguments = block.arguments
        yielded = body(inner, index, arguments)
        inner.op("scf.yield", yielded if carried and yielded else [])
        return list(op.results)

    def parallel(
        self, count: Index, body: Callable[[Builder, Value], object], inits: Sequence[Value] = ()
    ) -> Operation:
        """An `scf.parallel` from 0 to `count`. With `inits`, the body must end in its reduction."""
        bounds = [*map(self.materialize, (0, count, 1))]
        op = self.op("scf.parallel", [*bounds, *inits], types_of(inits), segments=[1, 1, 1, len(inits)], regions=1)
        block = self.block(op, [self.index])
        body(inner := self.inside(block), block.arguments[0])
        if not inits:
            inner.op("scf.reduce")
        return op

    def run_of(self, count: Index, number: Index, runs: Index) -> tuple[Value, Value]:
        """The start and the end of one of several nearly equal runs of `count` items. None is longer than the first."""
        ends = (self.add(self.mul(count, boundary), self.add(runs, -1)) for boundary in (number, self.add(number, 1)))
        start, stop = (self.binary("divui", end, runs) for end in ends)
        return start, stop

    def when(self, condition: Value, body: Callable[[Builder], object]) -> None:
        inner = self.inside(self.block(self.op("scf.if", [condition], regions=2), []))
        body(inner)
        inner.op("scf.yield")

    def jump(self, target: BlockHandle, operands: Sequence[Value]) -> None:
        self.ir.Operation.create(
            "cf.br", operands=list(operands), successors=[target], loc=self.location, ip=self.point
        )

    def block(self, op: Operation, types: Sequence[Type]) -> BlockHandle:
        return self.ir.Block.create_at_start(op.regions[0], list(types), [self.location] * len(types))

    def indexing_maps(self, rows: Sequence[Row], loops: int) -> Attribute:
        indices, results = ", ".join(_spelled(range(loops))), (", ".join(_spelled(row)) for row in rows)
        return self.ir.Attribute.parse(f"[{', '.join(f'affine_map<({indices}) -> ({row})>' for row in results)}]")

    def generic(
        self, inputs: Sequence[Value], inits: Sequence[Value], rows: Sequence[Row], loops: int
    ) -> tuple[Operation, Builder, list[Value]]:
        """A `linalg.generic`, a builder for its body, and the body's arguments.

        There is a row for each operand. A loop is parallel if it is a subscript of each init.
        """
        indices = _spelled(range(loops))
        parallel = set(indices).intersection(*map(_spelled, rows[len(inputs) :]))
        kinds = ", ".join(f"#linalg.iterator_type<{'parallel' if d in parallel else 'reduction'}>" for d in indices)
        parse, operands = self.ir.Attribute.parse, [*inputs, *inits]
        attributes = {"indexing_maps": self.indexing_maps(rows, loops), "iterator_types": parse(f"[{kinds}]")}
        op = self.op(
            "linalg.generic", operands, [*filter(is_tensor, types_of(inits))], attributes, [len(inputs), len(inits)], 1
        )
        block = self.block(op, [getattr(operand.type, "element_type", operand.type) for operand in operands])
        return op, self.inside(block), list(block.arguments)

    def function(self, name: str, inputs: Sequence[Type], results: Sequence[Type], private: bool = True) -> Operation:
        """A `func.func` without a body."""
        attributes = {"sym_name": name, "function_type": self.ir.FunctionType.get(list(inputs), list(results))}
        visibility = {"sym_visibility": "private"} if private else {}
        return self.op("func.func", attributes=attributes | visibility, regions=1)

    def define(
        self, name: str, inputs: Sequence[Type], results: Sequence[Type] = (), private: bool = True
    ) -> tuple[Operation, Builder, list[Value]]:
        """A `func.func`, a builder for its body, and its arguments."""
        block = self.block(function := self.function(name, inputs, results, private), inputs)
        return function, self.inside(block), list(block.arguments)

    def call(self, callee: str, operands: Sequence[Value] = (), results: Sequence[Type] = ()) -> Operation:
        return self.op("func.call", operands, results, {"callee": self.ir.FlatSymbolRefAttr.get(callee)})

    def check(self, condition: Value, message: str) -> None:
        self.op("cf.assert", [condition], attributes={"msg": message})

    def alloc(self, type_: Type, sizes: Sequence[Value] = (), **attributes: object) -> Value:
        return self.op("memref.alloc", sizes, [type_], attributes, segments=[len(sizes), 0]).result

    def copy_of(self, source: Value, aligned: bool = True, type_: Type | None = None) -> Value:
        """In a new alloc, which by default has the type of the source."""
        type_ = source.type if type_ is None else type_
        sizes = [self.materialize(self.dim(source, d)) for d, size in enumerate(type_.shape) if size < 0]
        copy = self.alloc(type_, sizes, **({"alignment": 64} if aligned else {}))
        self.op("memref.copy", [source, copy])
        return copy

    def stack_array(self, count: int, element: Type) -> Value:
        return self.op("memref.alloca", [], [self.ir.MemRefType.get([count], element)], segments=[0, 0]).result

    def load(self, memref: Value, indices: Sequence[Value]) -> Value:
        return self.value("memref.load", [memref, *indices], memref.type.element_type)

    def store(self, value: Value, memref: Value, indices: Sequence[Value]) -> None:
        self.op("memref.store", [value, memref, *indices])

    def dim(self, shaped: Value, dimension: int) -> Index:
        size = shaped.type.shape[dimension]
        if size >= 0:
            return size
        name = "memref.dim" if isinstance(shaped.type, self.ir.MemRefType) else "tensor.dim"
        index = self.ir.IndexType.get()
        return self.cast_index(self.value(name, [shaped, self.constant(dimension, index)], index), self.index)

    def byte_size(self, type_: Type, sizes: Iterable[Index]) -> Index:
        return reduce(self.mul, sizes, cast(Index, element_bytes(type_.element_type) or 0))

    def dynamic_sizes(self, shaped: Value) -> list[Value]:
        return [self.materialize(self.dim(shaped, d)) for d, size in enumerate(shaped.type.shape) if size < 0]

    def cast_tensor(self, tensor: Value, type_: Type) -> Value:
        return tensor if tensor.type == type_ else self.value("tensor.cast", [tensor], type_)

    def static_and_dynamic(self, sizes: Sequence[Index]) -> tuple[list[int], list[Value]]:
        """Sizes as an op takes them: a static list with gaps, and the operands that fill those."""
        static = [size if isinstance(size, int) else self.ir.ShapedType.get_dynamic_size() for size in sizes]
        return static, [size for size in sizes if not isinstance(size, int)]

    def empty(self, sizes: Sequence[Index], element: Type) -> Value:
        shape, dynamic = self.static_and_dynamic(sizes)
        return self.value("tensor.empty", dynamic, self.ir.RankedTensorType.get(shape, element))

    def filled(self, sizes: Sequence[Index], value: Value) -> Value:
        op, body, (scalar, _) = self.generic(
            [value], [self.empty(sizes, value.type)], [[], range(len(sizes))], len(sizes)
        )
        body.op("linalg.yield", [scalar])
        return op.result

    def slice(self, tensor: Value, *lists: Sequence[Index], into: Value | None = None) -> Value:
        """Of offsets, sizes and steps. With `into`, it is that with the tensor in the place of its slice."""
        static, dynamic = zip(*map(self.static_and_dynamic, lists))
        type_ = self.ir.RankedTensorType.get(static[1], tensor.type.element_type)
        if into is None:
            name, tensors = "tensor.extract_slice", [tensor]
        else:
            name, tensors, type_ = "tensor.insert_slice", [self.cast_tensor(tensor, type_), into], into.type
        operands, segments = [*tensors, *chain(*dynamic)], [*[1] * len(tensors), *map(len, dynamic)]
        return self.op(name, operands, [type_], dict(zip(SLICE_LISTS, static)), segments).result

    def leading_part(self, tensor: Value, sizes: Sequence[Index], steps: Sequence[int] = ()) -> Value:
        """The slice of these sizes that starts at the first element."""
        return self.slice(tensor, [0] * len(sizes), sizes, steps or [1] * len(sizes))

    def pad(self, tensor: Value, low: list[int], high: Sequence[Index], filler: Value, type_: Type) -> Value:
        static, dynamic = self.static_and_dynamic(high)
        lists = {"static_low": low, "static_high": static}
        op = self.op("tensor.pad", [tensor, *dynamic], [type_], lists, [1, 0, len(dynamic)], regions=1)
        self.inside(self.block(op, [self.index] * len(low))).op("tensor.yield", [filler])
        return op.result

    def padded(self, tensor: Value, low: list[int], high: list[int], filler: Value) -> Value:
        """By static amounts. If those are all zero, it is the tensor itself."""
        if not any(low + high):
            return tensor
        shape = [size if size < 0 else size + sum(ends) for size, *ends in zip(tensor.type.shape, low, high)]
        return self.pad(tensor, low, high, filler, self.ir.RankedTensorType.get(shape, tensor.type.element_type))

    def _reassociation(self, counts: Sequence[int]) -> Attribute:
        array, ends = self.ir.ArrayAttr.get, accumulate(counts)
        return array([array([self.attr(d) for d in range(end - count, end)]) for count, end in zip(counts, ends)])

    def expand_shape(self, tensor: Value, counts: Sequence[int], type_: Type, sizes: Sequence[Value]) -> Value:
        """Makes `counts[d]` dimensions of each dimension d."""
        if type_ == tensor.type:
            return tensor
        attributes = {"reassociation": self._reassociation(counts), "static_output_shape": list(type_.shape)}
        return self.op("tensor.expand_shape", [tensor, *sizes], [type_], attributes).result

    def collapse_shape(self, tensor: Value, counts: Sequence[int]) -> Value:
        """Makes dimension d of the next `counts[d]` dimensions."""
        if len(counts) == tensor.type.rank:
            return tensor
        type_ = self.collapsed_type(tensor.type, counts)
        return self.value("tensor.collapse_shape", [tensor], type_, reassociation=self._reassociation(counts))

    def collapsed_type(self, type_: Type, counts: Sequence[int]) -> Type:
        groups = [type_.shape[end - count : end] for count, end in zip(counts, accumulate(counts))]
        shape = [math.prod(group) if min(group) >= 0 else self.ir.ShapedType.get_dynamic_size() for group in groups]
        return self.ir.RankedTensorType.get(shape, type_.element_type)

    def address(self, memref: Value) -> Value:
        return self.value("memref.extract_aligned_pointer_as_index", [memref], self.ir.IndexType.get())

    def metadata(self, memref: Value) -> list[Value]:
        """The base buffer, the offset, and then each stride of a strided memref."""
        type_ = memref.type
        base = self.ir.MemRefType.get([], type_.element_type, memory_space=type_.memory_space, loc=self.location)
        results = [base] + [self.ir.IndexType.get()] * (1 + 2 * type_.rank)
        values = list(self.op("memref.extract_strided_metadata", [memref], results).results)
        return values[:2] + values[2 + type_.rank :]

    def subview(self, memref: Value, *lists: Sequence[Index]) -> Value:
        """Of offsets, sizes and steps. It drops no dimension."""
        (strides, start), unknown = memref.type.get_strides_and_offset(), self.ir.ShapedType.get_dynamic_size()
        static, dynamic = zip(*map(self.static_and_dynamic, lists))

        def product(x: int, y: int) -> int:
            return 0 if 0 in (x, y) else unknown if unknown in (x, y) else x * y

        parts = [start, *map(product, static[0], strides)]
        offset, steps = unknown if unknown in parts else sum(parts), [*map(product, static[2], strides)]
        layout, space = self.ir.StridedLayoutAttr.get(offset, steps), memref.type.memory_space
        type_ = self.ir.MemRefType.get(static[1], memref.type.element_type, layout, space, loc=self.location)
        operands, lists_by_name = [memref, *chain(*dynamic)], dict(zip(SLICE_LISTS, static))
        return self.op("memref.subview", operands, [type_], lists_by_name, [1, *map(len, dynamic)]).result

    def strided_view(
        self, base: Value, type_: Type, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
    ) -> Value:
        """A `memref.reinterpret_cast` to a strided type. The numbers count only where the type does not tell."""
        static_strides, static_offset = type_.get_strides_and_offset()
        static = {"static_offsets": [static_offset], "static_sizes": type_.shape, "static_strides": static_strides}
        unknown = self.ir.ShapedType.get_dynamic_size()
        dynamic = [
            [self.materialize(given) for given, known in zip(numbers, entries) if known == unknown]
            for numbers, entries in zip(([offset], sizes, strides), static.values())
        ]
        operands = [base, *(value for values in dynamic for value in values)]
        return self.op("memref.reinterpret_cast", operands, [type_], static, [1, *map(len, dynamic)]).result


def slice_lists(op: Operation) -> list[list[Index]]:
    """The offsets, sizes and strides of a subview or a slice."""
    count = sum(list(op.attributes["operandSegmentSizes"])[-3:])
    operands = iter(list(op.operands)[len(op.operands) - count :])
    dynamic = ir_of(op).ShapedType.get_dynamic_size()
    return [[next(operands) if n == dynamic else n for n in op.attributes[name]] for name in SLICE_LISTS]


def uses_of(value: Value) -> list[tuple[Operation, int]]:
    """Each user with the position of its operand, so that they can be changed."""
    return [(use.owner.operation, use.operand_number) for use in value.uses]


def wrap(value: Value, make: Callable[[Value], Value]) -> None:
    """Gives the present users of a value what is made of it."""
    uses, new = uses_of(value), make(value)
    for user, position in uses:
        user.operands[position] = new


def replace_op(op: Operation, values: Iterable[Value]) -> None:
    for old, new in zip(op.results, values):
        old.replace_all_uses_with(new)
    op.erase()
