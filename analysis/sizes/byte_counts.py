"""Sums and products of run-time sizes that notice when they overflow."""

from collections.abc import Iterable

from .expressions import Expr
from .reader import SizeExpressions


class ByteCounts:
    """Arithmetic on counts that are not negative. The results are exact where all `conditions` hold."""

    def __init__(self, sizes: SizeExpressions, pointer_width: int) -> None:
        self.sizes = sizes
        self.conditions: dict[Expr, None] = {}
        self._largest = (1 << pointer_width - 1) - 1

    def add(self, a: Expr, b: Expr | int) -> Expr:
        total = self.sizes.make("addi", a, b)
        if total is not a:
            self._require(self.sizes.compare("sge", total, 0))
        return total

    def product(self, factors: Iterable[Expr | int]) -> Expr:
        make = self.sizes.make
        product = make("constant", detail=1)
        for factor in factors:
            grown = make("muli", product, factor)
            if grown is not product and grown is not factor and grown.constant is None:
                room = make("divui", self._largest, make("maxsi", factor, 1))
                self._require(self.sizes.compare("sle", product, room))
            product = grown
        return product

    def _require(self, condition: Expr) -> None:
        if not condition.constant:
            self.conditions[condition] = None
