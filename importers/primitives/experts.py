"""The product of a mixture of experts: each row has a matrix of its own, and only the chosen ones are read."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import add_product, as_float, clamped, compute, element, rows_of, sum_type, with_rows


def by_experts(b: Builder, rows: Value, matrices: Value, choices: Value) -> list[Value]:
    """A matrix has the weights of each output in a row."""
    narrow, outputs = rows.type.element_type, b.dim(matrices, 1)
    zero = b.constant(0, sum_type(b, narrow))

    def multiply(b: Builder, number: Value, results: list[Value]) -> list[Value]:
        choice = clamped(b, b.cast_index(element(b, choices, [number]), b.index), b.dim(matrices, 0))
        factors = [rows_of(b, rows, 0, number, 1), rows_of(b, matrices, 0, choice, 1)]
        sums = compute(b, "ik,0jk->ij", factors, b.filled([1, outputs], zero), add_product)
        row = compute(b, "ij->ij", [sums], narrow, lambda b, total: as_float(b, total, narrow))
        return [with_rows(b, results[0], 0, number, row)]

    return b.loop(0, b.dim(rows, 0), 1, multiply, [b.empty([b.dim(rows, 0), outputs], narrow)])
