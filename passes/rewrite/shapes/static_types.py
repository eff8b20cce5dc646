"""Gives tensors the static dimensions that the analysis of sizes finds. Users that cannot take them get a cast.

    %t = tensor.empty(%eight) : tensor<?xf32>

becomes

    %t = tensor.empty() : tensor<8xf32>
"""

from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....dialect.bindings import attributes_of, ir_of, types_of
from ....dialect.builder import SLICE_LISTS, Builder, Index, slice_lists
from ....dialect.handles import Operation, Type, Value

_TAKE_ANY_TYPES = ("tensor.collapse_shape", "tensor.concat", "tensor.pad", "tensor.insert", "tensor.extract")


def _is_valid(op: Operation) -> bool:
    try:
        return op.verify()
    except ir_of(op).MLIRError:
        return False


class _Refiner:
    def __init__(self, function: Function) -> None:
        self._snapshot, self._sizes = function.snapshot, sizes_of(function)
        self._refined: dict[ValueId, Value] = {}

    def type_of(self, value: ValueId) -> Type:
        type_ = self._snapshot.types[value]
        if not self._snapshot.is_tensor[value] or not self._sizes.is_dynamic(value):
            return type_
        sizes = zip(self._sizes.shape(value), type_.shape)
        shape = [size if isinstance(size, int) and size > 0 else old for size, old in sizes]
        return ir_of(type_).RankedTensorType.get(shape, type_.element_type, type_.encoding)

    def _operand(self, b: Builder, op: Op, position: int) -> Value:
        value = op.operands[position]
        given = self._refined[value] if value in self._refined else op.handle.operands[position]
        return b.cast_tensor(given, self.type_of(value))

    def refine(self, op: Op) -> bool:
        """False if the op stays as it is. One that would be invalid does: it can never run."""
        b, types = Builder.before(op.handle), [*map(self.type_of, op.results)]
        if op.name == "tensor.cast" and self._snapshot.shape(op.operands[0]) is not None:
            if self.type_of(op.operands[0]) == types[0]:
                self._refined[op.results[0]] = self._operand(b, op, 0)
            return False
        if (new := self._rebuilt(b, op, types)) is None:
            return False
        if not _is_valid(new):
            new.erase()
            return False
        for result, value in zip(op.results, new.results):
            old, self._refined[result] = self._snapshot.values[result], value
            old.replace_all_uses_with(b.cast_tensor(value, old.type))
        return True

    def _rebuilt(self, b: Builder, op: Op, types: list[Type]) -> Operation | None:
        if op.name in _TAKE_ANY_TYPES or (op.traits.structured and not op.regions):
            operands = [self._operand(b, op, position) for position in range(len(op.handle.operands))]
            new = b.clone(op.handle, {})
            for position, operand in enumerate(operands):
                new.operands[position] = operand
            for result, type_ in zip(new.results, types):
                result.set_type(type_)
            return new
        if op.name in ("tensor.extract_slice", "tensor.insert_slice"):
            return self._slice(b, op, types)
        if op.name not in ("tensor.empty", "tensor.expand_shape"):
            return None
        sources = [] if op.traits.blank else [self._operand(b, op, 0)]
        listed = op.handle.result.type.shape if op.traits.blank else op.handle.attributes["static_output_shape"]
        sizes = zip(list(op.handle.operands)[len(sources) :], (n for old, n in zip(listed, types[0].shape) if old < 0))
        attributes = attributes_of(op.handle) | ({"static_output_shape": list(types[0].shape)} if sources else {})
        return b.op(op.name, [*sources, *(size for size, known in sizes if known < 0)], types, attributes)

    def _slice(self, b: Builder, op: Op, types: list[Type]) -> Operation:
        lists = []
        for given, found, least in zip(slice_lists(op.handle), self._sizes.slice_lists(op), (0, 1, 1)):
            numbers: list[Index] = [n if isinstance(n, int) and n >= least else old for old, n in zip(given, found)]
            lists.append(b.static_and_dynamic(numbers))
        tensors = [self._operand(b, op, position) for position in range((op.traits.sliced or 0) + 1)]
        operands = [*tensors, *(value for _, dynamic in lists for value in dynamic)]
        segments = [*[1] * len(tensors), *(len(dynamic) for _, dynamic in lists)]
        return b.op(op.name, operands, types, dict(zip(SLICE_LISTS, (static for static, _ in lists))), segments)


def refine_types(function: Function) -> None:
    snapshot, refiner = function.snapshot, _Refiner(function)
    values = (ValueId(value) for value, is_tensor in enumerate(snapshot.is_tensor) if is_tensor)
    gaining = {value for value in values if refiner.type_of(value) != snapshot.types[value]}
    ops = [op for op in snapshot.ops if not gaining.isdisjoint((*op.operands, *op.results))]
    # An op is cloned with its body, in which the results of earlier ones have been replaced by then.
    for op in reversed([op for op in ops if types_of(op.handle.results) and refiner.refine(op)]):
        op.handle.erase()
    if ops:
        function.changed()
