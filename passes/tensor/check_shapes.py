from ...analysis.expressions import Expr
from ...analysis.program import Function, Program
from ...analysis.shape_rules import Rule, ShapeRules
from ...analysis.sizes import SizeExpressions
from ...analysis.snapshot import Block, Op
from ...dialect.builder import Builder
from .._base import Pass, register_pass
from ..rewrite.decompose import decompose
from ..rewrite.size_emitter import SizeEmitter


def _starts(block: Block) -> list[Op]:
    """For each op, the first of those that no assertion parts from it. The program's own message comes first."""
    starts = block.ops[:1]
    for previous, op in zip(block.ops, block.ops[1:]):
        starts.append(op if previous.traits.asserts else starts[-1])
    return starts


class _Places:
    """Where a rule is checked: as early in the block of its op as its values allow."""

    def __init__(self) -> None:
        self._starts: dict[Block, list[Op]] = {}

    def of(self, rule: Rule) -> Op | None:
        op = rule.op
        if (parent := op.block.parent) and parent.name == "scf.forall.in_parallel":
            op = parent
        elif parent and not parent.traits.open_regions:
            return None
        if not rule.condition.known_at_entry:
            return op
        if op.block not in self._starts:
            self._starts[op.block] = _starts(op.block)
        return self._starts[op.block][op.position]


@register_pass("check-shapes")
class CheckShapes(Pass):
    """Assert that the run-time sizes which must agree do. The JIT and `bufplan-compile` run this first."""

    def run(self, program: Program) -> None:
        decompose(program)
        super().run(program)

    def run_on_function(self, function: Function) -> None:
        snapshot, places = function.snapshot, _Places()
        emitters: dict[Op, SizeEmitter] = {}
        checked: set[tuple[Expr, Block]] = set()
        for rule in list(ShapeRules(snapshot, SizeExpressions(function))):
            place = places.of(rule)
            if place is None or not checked.isdisjoint((rule.condition, b) for b in (place.block, snapshot.blocks[0])):
                continue
            checked.add((rule.condition, place.block))
            if place not in emitters:
                emitters[place] = SizeEmitter.inside(snapshot, Builder.before(place.handle))
            emit = emitters[place]
            emit.builder.location = rule.op.location
            emit.builder.check(emit(rule.condition), rule.problem)
        if checked:
            function.program.statistics["checks"] += len(checked)
            function.changed()
