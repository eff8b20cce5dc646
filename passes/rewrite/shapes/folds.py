"""The few folds that our pipelines need, in place of `canonicalize`, some of whose patterns miscompile.

    %t = tensor.empty(%n)
    use(tensor.dim %t, 0)

becomes

    use(%n)

Each has a test in lit_tests/passes/tensor/simplify.mlir.
"""

from ....analysis.flow.dominance import dominance_of
from ....analysis.flow.program import Function, Program
from ....analysis.sizes.reader import SizeExpressions
from ....dialect.bindings import collect, constant_of
from ....dialect.builder import SLICE_LISTS, Builder, replace_op, slice_lists
from ....dialect.handles import Operation
from ..._base import run_upstream
from .size_emitter import SizeEmitter

_TRUSTED_PATTERNS = (
    "ChainedTensorCast",
    "ReplaceEmptyTensorStaticShapeDims",
    "FoldSelfCopy",
    # Together, these two stop a loop or a branch from passing on a value that never changes.
    "MakeRegionBranchOpSuccessorInputsDead",
    "RemoveDeadRegionBranchOpSuccessorInputs",
)
_LABELS = ",".join(f'{{anonymous}}::{name},"(anonymous namespace)::{name}"' for name in _TRUSTED_PATTERNS)
"""As GCC and as Clang spell them. A label that matches nothing is accepted in silence."""


def fold_upstream(program: Program) -> None:
    """Runs the trusted patterns and each op's own folder, and erases dead ops and unreachable blocks."""
    run_upstream(program, f"canonicalize{{region-simplify=normal enable-patterns={_LABELS}}}")


def _has_unreachable_ops(function: Function) -> bool:
    snapshot = function.snapshot
    has_branches = any(len(block.region) > 1 for block in snapshot.all_blocks())
    return has_branches and not all(dominance_of(function).reachable(op.point) for op in snapshot.ops)


def erase_unreachable_blocks(program: Program) -> None:
    if any(map(_has_unreachable_ops, program.functions)):
        fold_upstream(program)


def fold_dims(function: Function, name: str) -> None:
    """Replaces each `tensor.dim` or `memref.dim` by the size that its operand was made with."""
    if not function.holds(name):
        return
    snapshot, sizes = function.snapshot, SizeExpressions(function, through_arithmetic=False)
    emitters = {}
    folded = []
    for op in snapshot.named(name):
        size, result = sizes.number(op.results[0]), snapshot.values[op.results[0]]
        is_own = size.name == "value" and size.detail[0] in (op.results[0], op.operands[0])
        if is_own or op.operands[0] in snapshot.arguments:
            continue
        if op.block not in emitters:
            emitters[op.block] = SizeEmitter.inside(snapshot, Builder.before(op.handle))
        emitters[op.block].builder = Builder.before(op.handle)
        result.replace_all_uses_with(emitters[op.block](size))
        folded.append(op)
    for op in folded:
        op.handle.erase()
    if folded:
        function.changed()


def keep_symbols_valid(function: Function) -> None:
    """An affine op may take the `memref.dim` of an alloc as a symbol, but not that of what replaces the alloc."""
    if any(op.name.startswith("affine.") for op in function.snapshot.ops):
        fold_dims(function, "memref.dim")


def _make_static(op: Operation) -> None:
    """Gives a slice its offsets, sizes and strides as attributes, if they are all constants."""
    lists = [[n if isinstance(n, int) else constant_of(n) for n in numbers] for numbers in slice_lists(op)]
    source, old = op.operands[0], op.result.type
    for offset, size, stride, limit in zip(*lists, source.type.shape):
        if offset is None or size is None or stride is None:
            return
        ends = offset, offset + (size - 1) * stride
        if size < 1 or min(ends) < 0 or 0 <= limit <= max(ends):  # Dead code may be out of bounds.
            return
    # The slice drops the same dimensions as before: those were static already.
    found = (new for was, new in zip(op.attributes["static_sizes"], lists[1]) if was < 0)
    b = Builder.before(op)
    type_ = b.ir.RankedTensorType.get([n if n >= 0 else next(found) for n in old.shape], old.element_type, old.encoding)
    new = b.op(op.name, [source], [type_], dict(zip(SLICE_LISTS, lists)), segments=[1, 0, 0, 0]).result
    replace_op(op, [b.cast_tensor(new, old)])


def _fold_constants(program: Program) -> None:
    if not program.holds("cf.assert", "tensor.extract_slice"):
        return
    for op in collect(program.root, "cf.assert", "tensor.extract_slice"):
        if op.name == "tensor.extract_slice" and len(op.operands) > 1:
            _make_static(op)
        elif op.name == "cf.assert" and constant_of(op.operands[0]):
            op.erase()
    program.changed()


def simplify(program: Program) -> None:
    """All the folds. They feed each other: a size becomes a constant, and then a type becomes static."""
    for function in program.functions:
        fold_dims(function, "tensor.dim")
    fold_upstream(program)
    _fold_constants(program)
