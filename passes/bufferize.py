from dataclasses import dataclass

from ..analysis.program import Function, Program
from ..dialect.bindings import Operation, attribute, children, collect, ir_of, symbol_name
from ..dialect.builder import Builder
from ..dialect.plan import OWNED
from ..dialect.types import is_tensor
from ._base import Pass, option, register_pass, run_upstream
from ._decompose import decompose
from ._frees import mark, place_frees

_USERS = "bufplan.users_own"
_WRITABLE = "bufferization.writable"
_ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map "
    "allow-return-allocs-from-loops allow-unknown-ops}"
)


def _set_writable(function: Operation, tensors: list[bool], protect: bool) -> None:
    ir, old = ir_of(function), attribute(function, "arg_attrs")
    entries = [{e.name: e.attr for e in entry} for entry in ([()] * len(tensors) if old is None else old)]
    for entry in (entry for entry, is_tensor_ in zip(entries, tensors) if is_tensor_):
        entry.pop(_WRITABLE, None)
        entry.update({_WRITABLE: ir.BoolAttr.get(False)} if protect else {})
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in entries])


def _own_results(function: Function, results: list[int]) -> None:
    """Copies each result that is not surely a buffer of its own, so that the caller can always free it."""
    snapshot, points_to = function.snapshot, function.points_to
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
            b, source = Builder.before(end.handle), snapshot.values[value]
            if source.type.has_rank:
                copy = b.alloc(source.type, b.dynamic_sizes(source), alignment=64)
                b.op("memref.copy", [source, copy])
                end.handle.operands[position] = copy
    function.changed()


@register_pass("bufferize")
@dataclass(frozen=True)
class Bufferize(Pass):
    """Turn tensors into identity-layout memrefs. Arguments are never written, and results belong to the caller."""

    frees: bool = option(True, "free the new buffers; without this, `plan-memory` must follow")

    def run(self, program: Program) -> None:
        root = program.root
        if collect(root, ("bufferization.clone", "bufferization.dealloc").__contains__):
            run_upstream(root, "convert-bufferization-to-memref")
            program.changed()
        if not program.uses_tensors:
            return
        decompose(program)
        functions = [op for op in children(root) if op.name == "func.func"]
        signatures = {symbol_name(op): op.attributes["function_type"].value for op in functions}
        arguments = {name: [is_tensor(t) for t in type_.inputs] for name, type_ in signatures.items()}
        results = {name: [i for i, t in enumerate(type_.results) if is_tensor(t)] for name, type_ in signatures.items()}
        for function in program.functions:
            _set_writable(function.handle, arguments[function.name], protect=True)
        for alloc in collect(root, "memref.alloc".__eq__):
            mark(alloc, marker=_USERS)
        run_upstream(root, f"convert-elementwise-to-linalg,{_ONE_SHOT},canonicalize")
        for op in collect(root, ("memref.alloc", "func.call").__contains__):
            if op.name == "func.call":
                if owned := results.get(op.attributes["callee"].value):
                    mark(op, owned)
            elif attribute(op, _USERS) is None:
                mark(op)
            else:
                del op.attributes[_USERS]
        program.changed()
        for function in program.functions:
            _set_writable(function.handle, arguments[function.name], protect=False)
            _own_results(function, results[function.name])
            if self.frees:
                place_frees(function)
