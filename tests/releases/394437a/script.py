"""Uses each public package."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mlir import ir, passmanager
from mlir.dialects import arith, func

from bufplan.analysis import BufferLiveness, Program
from bufplan.dialect import OpSemantics, declare_op, declare_ops_from_file, load_dialect
from bufplan.passes import LoopEmitter, Pass, register_pass
from bufplan.pipelines import BufplanError, add_passes
from bufplan.planning import Buffer, PackingError, Piece, solve, validate
from bufplan.runtime import BufferInfo, BufferKind, BufferTable, jit

HERE = Path(__file__).parent
seen = []
declare_ops_from_file(HERE / "ops.json")
declare_op("old.send", lambda op: OpSemantics("all", (), (), (), (), {}, "concurrent", True))


@register_pass("look")
@dataclass(frozen=True)
class Look(Pass):
    """Note which allocs meet."""

    first_name: str = ""

    def run_on_function(self, function):
        a, b, kept, _, inner = function.allocs
        (window,) = function.snapshot.named("old.window")
        assert function.snapshot.ids[function.snapshot.values[a]] == a
        assert function.dominance.dominates(function.allocs[a].point, window.point)
        assert function.points_to.buffers(window.results[0]) == {a} and function.points_to.operand_forwarded(window, 0)
        assert function.useranges.of(a).interferes(function.useranges.of(inner))
        assert function.useranges.of(a).union(function.useranges.of(b)).intervals == [(4, 8), (11, 12)]
        assert BufferLiveness(function).live_out_buffers == {kept} and not BufferLiveness(function).may_interfere(a, b)
        seen.append((self.first_name, function.name))


with ir.Context() as context, ir.Location.unknown():
    context.allow_unregistered_dialects = True
    load_dialect(context)
    module = ir.Module.parseFile(str(HERE / "ops.mlir"))
    manager = passmanager.PassManager("builtin.module")
    add_passes(manager, "look{first-name=x},plan-memory{alignment=16 effort=low},verify-plan,lower-plan")
    manager.run(module.operation)
    assert seen == [("x", "f")] and len(Program(module.operation)["f"].allocs) == 3

    with ir.InsertionPoint((module := ir.Module.create()).body):

        @func.func(ir.Type.parse("memref<2x3xindex>"))
        def table(out):
            LoopEmitter(out, index_width=32).emit_elements(lambda indices: arith.muli(*indices))


jit(module, "table", "", strict_fp=True)(products := np.zeros((2, 3), np.int64))
assert products.tolist() == [[0, 0, 0], [0, 1, 2]]

main = jit(HERE / "program.mlir", entry="main", pipeline="bufplan-optimize{split=false}", progress=seen.append)
assert main(x := np.ones((4, 8), np.float32))[3, 3] == 256
assert main.arena_bytes == main.arena_bytes_for(x) == main.last_call.peak_bytes and not main.last_call.leaked_bytes

buffers = [Buffer.live(8, (0, 2), (5, 9)), Buffer(4, (Piece(1, 3, 0, 4),), 4), Buffer.live(8, (3, 5), pin=0)]
solution = solve(buffers, capacity=None, effort="default")
validate(buffers, solution.offsets)
assert (solution.height, solution.lower_bound, solution.optimal) == (12, 12, True)

for call, kind in ((lambda: solve(buffers, 8), PackingError), (lambda: main(), BufplanError)):
    try:
        call()
    except kind as error:
        seen.append(error)
assert seen[-2].proven and "takes 1 arguments" in str(seen[-1])

infos = BufferTable([BufferInfo(BufferKind.ENTRY_PARAMETER, 96, 0), BufferInfo(BufferKind.TEMP, 120)], [1])
assert infos.buffers[0].encode() == (386, 0) and infos.aligned_bytes(BufferKind.TEMP) == 128
