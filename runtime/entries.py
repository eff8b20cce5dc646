"""The entry functions of a module: finds them, and prepares them for a plan."""

from collections.abc import Sequence
from typing import cast

from ..base.errors import BufplanError
from ..dialect.bindings import (
    children,
    has_body,
    ir_of,
    is_private,
    mark_arguments,
    signature_of,
    symbol_name,
)
from ..dialect.handles import Operation
from ..dialect.plan import WAS_TENSOR
from ..dialect.types import is_memref, is_tensor
from ..passes.heap.spill_allocas import SpillAllocas
from ..passes.lower.lower_teams import LowerTeams
from ..passes.memref.legalize_layouts import LegalizeLayouts
from ..passes.tensor.check_shapes import CheckShapes, PointerWidth
from ..pipelines.arguments import Arguments
from ..pipelines.manager import Steps, run_pipeline
from .state import check_updates


def find_entry(root: Operation, name: str) -> Operation:
    functions = {symbol_name(op): op for op in children(root) if op.name == "func.func" and has_body(op)}
    if name not in functions:
        known = ", ".join(f"@{known}" for known in list(functions)[:10]) or "none"
        raise BufplanError(f"there is no func.func @{name} with a body; the module has {known}", root.location)
    return functions[name]


def default_entry(root: Operation) -> str:
    """`main`, or else the only public function."""
    functions = [op for op in children(root) if op.name == "func.func" and has_body(op)]
    public = [symbol_name(op) for op in functions if not is_private(op)]
    return public[0] if len(public) == 1 and "main" not in map(symbol_name, functions) else "main"


def _export_only(root: Operation, names: Sequence[str]) -> None:
    """Makes the entries public and every other function private: nobody else will call them."""
    if not names or len(set(names)) < len(names):
        raise BufplanError(f"name each entry function once, and at least one; got {list(names)}", root.location)
    entries = [find_entry(root, name) for name in names]
    for op in children(root):
        if op.name == "func.func":
            visibility = "public" if op in entries else "private"
            op.attributes["sym_visibility"] = ir_of(op).StringAttr.get(visibility, op.context)


def _mark_tensors(entry: Operation) -> None:
    inputs = signature_of(entry)[0]
    if any(map(is_memref, inputs)):
        with entry.context:
            mark_arguments(
                entry, WAS_TENSOR, {i: ir_of(entry).UnitAttr.get() for i, t in enumerate(inputs) if is_tensor(t)}
            )


def before_planning(pointer_width: int) -> Steps:
    """The passes that make a program safe to run."""
    return [LowerTeams(), LegalizeLayouts(), SpillAllocas(), CheckShapes(cast(PointerWidth, pointer_width))]


def prepare_entries(root: Operation, names: Sequence[str], arguments: Arguments, pointer_width: int = 64) -> None:
    """What comes before the plan, wherever we compile a program."""
    _export_only(root, names)
    for name in names:
        _mark_tensors(entry := find_entry(root, name))
        with root.context, root.location:
            check_updates(entry)
    run_pipeline(root, "symbol-dce,lower-tosa")
    arguments.apply(root)
    run_pipeline(root, before_planning(pointer_width))
