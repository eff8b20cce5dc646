from dataclasses import dataclass

from ..analysis.program import Function, Program
from ..analysis.snapshot import Op
from ..dialect.bindings import collect
from ..dialect.builder import Builder
from ..dialect.plan import KEEP
from ..dialect.types import element_bytes
from ._base import Pass, register_pass, run_upstream
from ._decompose import decompose
from .rematerialize import clone_at_uses, unshare_fills

_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape", "tensor.cast")


def _repeats(function: Function, value: int) -> bool:
    """Whether fusing a computation into the users of `value` could run it more than once, or keep it scalar."""
    for user in function.snapshot.users[value]:
        structured = function.structured.get(user)
        if structured:
            inputs = [i for i in range(structured.inputs) if user.operands[i] == value]
            if inputs and (not structured.is_pure or not all(map(structured.spans, inputs))):
                return True
        if (
            (user.name in _RESHAPES or (structured and structured.is_copy))
            and user.results
            and _repeats(function, user.results[0])
        ):
            return True
    return False


def _fuses_everywhere(function: Function, op: Op) -> bool:
    """Whether an op with several users is so cheap that each may compute it again: a view, or a widening."""
    structured, snapshot = function.structured.get(op), function.snapshot
    users = snapshot.users[op.results[0]]
    if (
        not structured
        or not structured.is_elementwise
        or not structured.is_pure
        or len(users) < 2
        or structured.inputs != 1
    ):
        return False
    if not all(
        u in function.structured and op.results[0] not in u.operands[function.structured[u].inputs :] for u in users
    ):
        return False
    if structured.is_copy:
        return all(function.structured[user].is_pure for user in users)
    sizes = [element_bytes(getattr(snapshot.types[v], "element_type", snapshot.types[v])) or 0 for v in op.operands[:2]]
    return len(structured.body) == 2 and sizes[0] < sizes[1] and not _repeats(function, op.results[0])


def _keep_apart(function: Function) -> None:
    """Upstream fuses only a producer with one use, so a second use holds it back."""
    for op, structured in function.structured.items():
        if structured.is_elementwise and not structured.is_copy:
            for result in op.results:
                if not structured.is_pure or _repeats(function, result):
                    Builder.after(op.handle).op(KEEP, [function.snapshot.values[result]])


@register_pass("fuse-elementwise")
@dataclass(frozen=True)
class FuseElementwise(Pass):
    """Fuse elementwise ops on tensors, and fold transposes into indexing maps, without repeating real work."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        decompose(program)
        run_upstream(program.root, "convert-elementwise-to-linalg,linalg-generalize-named-ops,canonicalize,cse")
        for _ in range(2):  # The first round leaves cheap producers with several users for the second.
            program.changed()
            for function in program.functions:
                clone_at_uses(function, lambda op, function=function: _fuses_everywhere(function, op))  # type: ignore[misc]
                _keep_apart(function)
            run_upstream(program.root, "linalg-fuse-elementwise-ops")
            for keep in collect(program.root, KEEP.__eq__):
                keep.erase()
            run_upstream(program.root, "resolve-shaped-type-result-dims,canonicalize,cse")
        program.changed()
        for function in program.functions:
            unshare_fills(function)
