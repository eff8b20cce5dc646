from dataclasses import dataclass
from typing import Literal

from ..analysis.program import Program
from ..dialect.bindings import Operation, Value
from ..dialect.builder import Builder
from ..dialect.errors import BufplanError
from ._base import Pass, option, register_pass
from ._kernels.kernel import Kernel, read_kernel
from ._kernels.kernel_emitter import KernelEmitter
from ._kernels.operands import base_of
from ._kernels.schedule import choose_schedule
from ._kernels.vector_memory import advance
from .emit_loops import structured_ops


@register_pass("emit-kernels")
@dataclass(frozen=True)
class EmitKernels(Pass):
    """Replace linalg ops on memrefs by calls to vector kernels. Equal ops share one; the rest stay for `emit-loops`."""

    vector_bits: Literal[32, 64, 128, 256, 512] = option(256, "the width of a vector register")
    strict_fp: bool = option(False, "round as the scalar loops would: no reassociation, FMA or approximations")

    def run(self, program: Program) -> None:
        if program.root.name == "func.func":
            raise BufplanError("emit-kernels adds functions, so it must run on a module", program.root.location)
        names: dict[Kernel, str] = {}
        bases: dict[Value, Value] = {}
        for op in structured_ops(program):
            b, top = Builder.before(op.op), op.op
            while top.parent != program.root and not top.name.startswith(("gpu.", "builtin.")):
                top = top.parent
            if top.name != "func.func" or (call := read_kernel(op, b)) is None:
                continue
            arguments = []
            for m, (memref, offset) in enumerate(call.memrefs):
                base, shift = base_of(memref)
                if base not in bases:
                    at = Builder.after_value(base, op.op.location)
                    address = at.cast_index(at.address(base), at.integer(64))
                    bases[base] = at.value("llvm.inttoptr", [address], at.ir.Type.parse("!llvm.ptr"))
                arguments.append(
                    advance(b, bases[base], b.add(b.mul(offset, call.kernel.element_size(m)), shift), b.integer(8))
                )
            arguments += call.numbers
            if call.kernel not in names:
                names[call.kernel] = program.fresh_name(f"{op.op.name.partition('.')[2]}_kernel{len(names)}")
                self._outline(Builder.before(top, op.op.location), names[call.kernel], call.kernel, arguments)
            b.call(names[call.kernel], arguments)
            op.op.erase()
            program.statistics["calls"] += 1
        program.statistics["kernels"] += len(names)
        program.changed()

    def _outline(self, outside: Builder, name: str, kernel: Kernel, arguments: list[Value]) -> Operation:
        types = [argument.type for argument in arguments]
        function = outside.function(name, types, [])
        function.attributes["passthrough"] = outside.ir.ArrayAttr.get([outside.attr("noinline")])
        block = outside.block(function, types)
        inside = outside.inside(block)
        schedule = choose_schedule(kernel, self.vector_bits // 8, not self.strict_fp)
        KernelEmitter(kernel, schedule, self.strict_fp).emit(inside, list(block.arguments))
        inside.op("func.return")
        return function
