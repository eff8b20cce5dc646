"""The one op whose result has a size that data decides. Masks, `nonzero` and `unique` are gathers by it."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import changed_if, compute, element, insert


def chosen(b: Builder, flags: Value) -> list[Value]:
    """The positions of those that are set, in a vector."""
    wide = b.integer(64)

    def add(b: Builder, flag: Value, total: Value) -> Value:
        return b.binary("addi", total, b.value("arith.extui", [flag], wide))

    count = b.cast_index(element(b, compute(b, "i->", [flags], b.filled([], b.constant(0, wide)), add)), b.index)

    def visit(b: Builder, position: Value, carried: list[Value]) -> list[Value]:
        def append(b: Builder, carried: list[Value]) -> list[Value]:
            positions, end = carried
            return [insert(b, b.cast_index(position, wide), positions, [end]), b.binary("addi", end, 1)]

        is_set = b.binary("andi", element(b, flags, [position]), b.compare("ult", carried[1], count))
        return changed_if(b, is_set, carried, append)

    return b.loop(0, b.dim(flags, 0), 1, visit, [b.empty([count], wide), b.constant(0)])[:1]
