"""Tensors to memrefs, with an owner for each new buffer.

    %y = linalg.exp ins(%x : tensor<8xf32>) outs(tensor.empty())

becomes

    %y = memref.alloc()
    linalg.exp ins(%x : memref<8xf32>) outs(%y)
"""

from dataclasses import dataclass

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.program import Function, Program
from ...dialect.bindings import attribute, children, collect, ir_of, mark_arguments, signature_of, symbol_name
from ...dialect.builder import Builder
from ...dialect.handles import Type
from ...dialect.plan import OWNED, donations, has_io_in_arena
from ...dialect.types import is_tensor
from .._base import Pass, option, register_pass
from ..rewrite.bufferize.donation import drop_impossible_aliases, return_in_arguments
from ..rewrite.bufferize.one_shot import one_shot_bufferize
from ..rewrite.frees.heap import lower_deallocs, mark, place_frees
from ..rewrite.linalg.decompose import decompose
from ..rewrite.shapes.folds import erase_unreachable_blocks, fold_upstream

_USERS = "bufplan.users_own"
_USERS_OPS = ("memref.alloc", "memref.dealloc")
_WRITABLE = "bufferization.writable"


def _tensors(types: list[Type]) -> list[int]:
    return [position for position, type_ in enumerate(types) if is_tensor(type_)]


def _take_ownership(function: Function, tensor_arguments: list[int], tensor_results: dict[str, list[int]]) -> None:
    """Marks the buffers that came from tensors as ours to free, unless the user frees them as memrefs."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    theirs = {op for op in snapshot.named(*_USERS_OPS) if attribute(op.handle, _USERS) is not None}
    ours = {op: [0] for op in function.allocs.values() if op not in theirs}
    ours |= {op: tensor_results.get(op.callee, []) for op in snapshot.named("func.call")}
    not_theirs = {op.results[i] for op, results in ours.items() for i in results}
    not_theirs.update(snapshot.arguments[position] for position in tensor_arguments)
    not_theirs.update(op.results[0] for op in snapshot.named("memref.get_global"))
    # A free that came from `dealloc_tensor` cannot know which tensors have come to share a buffer.
    frees = (op for op in snapshot.named("memref.dealloc") if op not in theirs)
    unsafe = {op for op in frees if not not_theirs.isdisjoint(points_to.buffers(op.operands[0]))}
    for op, results in ours.items():
        if unfreed := [i for i in results if unsafe.issuperset(points_to.frees.get(op.results[i], ()))]:
            mark(op.handle, unfreed)
    for op in theirs:
        del op.handle.attributes[_USERS]
    for op in unsafe:
        op.handle.erase()
    if unsafe:
        function.changed()


def _own_results(function: Function, results: list[int]) -> None:
    """Copies each result that is not surely a buffer of its own, so that the caller can always free it."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    returns = snapshot.named("func.return")
    for end in returns:
        taken = set()
        for position in results:
            value = end.operands[position]
            root = points_to.root.get(value)
            maker = None if root is None else snapshot.defining_op(root)
            if root is None:
                continue
            fresh = maker and attribute(maker.handle, OWNED) is not None and points_to.buffers(root) == {root}
            always = maker and (maker.block is end.block or (len(returns) == 1 and maker.block is snapshot.blocks[0]))
            if fresh and always and root not in taken:
                taken.add(root)
                continue
            if snapshot.types[value].has_rank:
                end.handle.operands[position] = Builder.before(end.handle).copy_of(snapshot.values[value])
                function.changed()


def _in_a_state(function: Function, results: list[int]) -> list[int]:
    """Those that may lie in an argument which is about to get a new value."""
    snapshot, buffers = function.snapshot, points_to_of(function).buffers
    states = {snapshot.arguments[i] for i, result in donations(function.handle).items() if result is not None}
    returns = snapshot.named("func.return")
    return [
        result for result in results if any(not states.isdisjoint(buffers(end.operands[result])) for end in returns)
    ]


def _drop_alignment(function: Function) -> None:
    """Of the buffers that stand for tensors, but that upstream did not make."""
    for alloc in collect(function.handle, "memref.alloc"):
        if attribute(alloc, OWNED) is not None and attribute(alloc, "alignment") is not None:
            del alloc.attributes["alignment"]


@register_pass("bufferize")
@dataclass(frozen=True)
class Bufferize(Pass):
    """Turn tensors into identity-layout memrefs. Only donated arguments are written; results belong to the caller."""

    frees: bool = option(True, "free the new buffers; without this, `plan-memory` must follow")
    aligned: bool = option(True, "align the new buffers and constants to 64 bytes, and not just for their elements")

    def run(self, program: Program) -> None:
        root = program.root
        lower_deallocs(program)
        if not program.uses_tensors:
            return
        erase_unreachable_blocks(program)  # An op there may use its own result, which kills upstream's analysis.
        decompose(program)
        functions = [op for op in children(root) if op.name == "func.func"]
        arguments = {symbol_name(op): _tensors(signature_of(op)[0]) for op in functions}
        results = {symbol_name(op): _tensors(signature_of(op)[1]) for op in functions}
        for function in program.functions:
            drop_impossible_aliases(function)
            donated, flag = donations(function.handle), ir_of(root).BoolAttr.get
            mark_arguments(function.handle, _WRITABLE, {i: flag(i in donated) for i in arguments[function.name]})
        for op in collect(root, *_USERS_OPS):
            mark(op, marker=_USERS)
        one_shot_bufferize(program, self.aligned)
        fold_upstream(program)
        for function in program.functions:
            _take_ownership(function, arguments[function.name], results)
        for function in program.functions:
            mark_arguments(function.handle, _WRITABLE, dict.fromkeys(arguments[function.name]))
            aliased = set(donations(function.handle).values()).intersection(results[function.name])
            others = [result for result in results[function.name] if result not in aliased]
            _own_results(function, _in_a_state(function, others) if has_io_in_arena(function.handle) else others)
            if aliased:
                return_in_arguments(function)
            if not self.aligned:
                _drop_alignment(function)
            if self.frees:
                place_frees(function)
