"""Brings the assertions on a function's arguments to its start, where the analysis of sizes can rely on them.

    %y = linalg.exp ins(%x)
    cf.assert %sizes_agree

becomes

    cf.assert %sizes_agree
    %y = linalg.exp ins(%x)
"""

from ....analysis.aliases.dependences import is_tensor_barrier
from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.sizes.expressions import Expr
from ....analysis.sizes.shape_rules import ShapeRules
from ....analysis.sizes.symbolic import SymbolicSizes
from ....dialect.builder import Builder
from .size_emitter import SizeEmitter


def assert_on_entry(function: Function, of_allocs: bool = False) -> None:
    """They keep their order, and pass no other side effect. Sizes that an op needs to agree are asserted to."""
    snapshot, algebra = function.snapshot, SymbolicSizes(function, trusts_prologue=False).algebra
    emit = SizeEmitter.inside(snapshot, Builder.at_start(function.handle))
    rules = ShapeRules(snapshot, algebra.expressions)
    asserted: set[Expr] = set()

    def check(op: Op, condition: Expr, message: object) -> None:
        if condition not in asserted:
            asserted.add(condition)
            emit.builder.location = op.location
            emit.builder.op("cf.assert", [emit(condition)], attributes={"msg": message})

    moved = []
    for op in snapshot.blocks[0].ops:
        if any(is_tensor_barrier(points_to_of(function), inner) for inner in snapshot.within(op)):
            break
        if op.name == "cf.assert":
            condition = algebra.plain(algebra.expressions.number(op.operands[0]))
            if algebra.of(condition):
                moved.append(op)
            elif condition.known_at_entry:
                moved.append(op)
                check(op, condition, op.handle.attributes["msg"])
                algebra.learn(condition)
        for rule in rules.of_sizes(op) if of_allocs and op.name == "memref.alloc" else rules.of(op):
            condition = algebra.plain(rule.condition)
            if condition.known_at_entry and (algebra.of(condition) == 0 or algebra.learn(condition)):
                check(op, condition, f"'{op.name}' {rule.problem}")
    for op in moved:
        op.handle.erase()
    if moved or asserted:
        function.changed()
