"""What is known of a framework's object before it is imported. None of this loads the compiler."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, cast

from ..base.calls import Flattener
from ..base.errors import BufplanError
from ..base.sources import InputFile, digest_of

if TYPE_CHECKING:
    from jax.stages import Lowered
    from torch.export import ExportedProgram
    from torch.fx import Graph

    from ..dialect.handles import Module

EXPORTED_PROGRAM, ATEN_GRAPH, LOWERED = "torch.export.ExportedProgram", "torch.fx.Graph", "jax.stages.Lowered"


def is_a(source: object, kind: str) -> bool:
    """Whoever has such an object has imported its framework."""
    module, _, name = kind.rpartition(".")
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def text_of(source: object) -> bytes:
    """Of JAX's `Lowered`; or of a module or an op of any bindings, in the form that all of them read."""
    if is_a(source, LOWERED):
        return cast("Lowered", source).as_text(debug_info=True).encode()
    if not hasattr(source, "operation"):
        raise BufplanError(f"expected MLIR text, a Path or a module, not {type(source).__name__}")
    return cast("Module", source).operation.get_asm(binary=True, print_generic_op_form=True, enable_debug_info=True)


def identity_of(source: object) -> object | None:
    """Plain data that differs if the imported program may. None if we cannot be sure of that."""
    if isinstance(source, InputFile):
        return source.digest()
    if isinstance(source, Mapping):
        parts = [(name, identity_of(program)) for name, program in source.items()]
        return parts if all(identity for _, identity in parts) else None
    if is_a(source, EXPORTED_PROGRAM) or is_a(source, ATEN_GRAPH):
        from .pytorch.identity import Unkeyable, graph_identity, program_identity

        try:
            if is_a(source, ATEN_GRAPH):
                return graph_identity(cast("Graph", source))
            return program_identity(cast("ExportedProgram", source))
        except Unkeyable:
            return None
    digest = digest_of([text_of(source)])
    if is_a(source, LOWERED):
        lowered = cast("Lowered", source)
        kept = sorted(lowered._lowering.compile_args["kept_var_idx"])
        return digest, repr((lowered.args_info, lowered.out_info, kept))
    return digest, cast("Module", source).operation.context.allow_unregistered_dialects


def flattener_of(source: object, entry: str) -> Flattener | None:
    if isinstance(source, Mapping):
        return flattener_of(source[entry], entry)
    if is_a(source, LOWERED):
        from .stablehlo.calls import flatten_call as flatten_trees

        return partial(flatten_trees, cast("Lowered", source).in_tree)
    if is_a(source, EXPORTED_PROGRAM):
        from .pytorch.calls import flatten_call, parameters_of

        return partial(flatten_call, parameters_of(cast("ExportedProgram", source)))
    return None
