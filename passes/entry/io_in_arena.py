from ...analysis.flow.program import Function
from ...base.errors import BufplanError
from ...dialect.bindings import ir_of, is_private, mark_arguments
from ...dialect.plan import DONATED, IO_IN_ARENA, STREAMED, donations, marked_positions
from .._base import Pass, register_pass


@register_pass("io-in-arena")
class IoInArena(Pass):
    """Have later passes plan the arguments and results of public functions in the arena, and reuse their bytes."""

    def run_on_function(self, function: Function) -> None:
        if is_private(function.handle):
            return
        if not function.program.is_entry(function):
            message = f"the arguments of @{function.name} cannot lie in its arena: the program itself calls it"
            raise BufplanError(message, function.handle.location)
        snapshot, unit = function.snapshot, ir_of(function.handle).UnitAttr.get()
        tensors = (position for position, value in enumerate(snapshot.arguments) if snapshot.is_tensor[value])
        kept = {*donations(function.handle), *marked_positions(function.handle, STREAMED)}
        mark_arguments(function.handle, DONATED, {i: unit for i in tensors if i not in kept})
        function.handle.attributes[IO_IN_ARENA] = unit
        function.changed()
