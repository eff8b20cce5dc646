from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ...analysis.overlap import base_of, structured_ops
from ...analysis.program import Program
from ...dialect.bindings import types_of
from ...dialect.builder import Builder
from ...dialect.errors import BufplanError
from ...dialect.handles import Operation, Type, Value
from ...kernels.guard import operands_are_apart
from ...kernels.kernel import Call, Kernel, read_kernel
from ...kernels.kernel_emitter import KernelEmitter
from ...kernels.schedule import Schedule, choose_schedule
from ...kernels.vector_memory import advance
from ...planning.schedule.machine import Machine
from .._base import Pass, option, register_pass


def _function_around(program: Program, op: Operation) -> Operation | None:
    """None for an op that runs elsewhere, as on a GPU."""
    while op.parent is not None and op.parent != program.root and not op.name.startswith(("gpu.", "builtin.")):
        op = op.parent
    return op if op.name == "func.func" else None


def _shared(kernels: list[Kernel]) -> list[Kernel]:
    """The kernel that each op calls. Equal ones are one, which tests the operands that any of them suspects."""
    unsuspecting = [replace(kernel, suspects=()) for kernel in kernels]
    suspects: dict[Kernel, set[tuple[int, int]]] = defaultdict(set)
    for plain, kernel in zip(unsuspecting, kernels):
        suspects[plain].update(kernel.suspects)
    return [replace(k, suspects=tuple(sorted(suspects[k]))) if suspects[k] else k.coalesced() for k in unsuspecting]


def _start_pointers(b: Builder, call: Call, pointers: dict[Value, Value]) -> Iterator[Value]:
    """To the first element of each memref. `pointers` keeps those of the buffers."""
    for m, (memref, offset) in enumerate(call.memrefs):
        base, shift = base_of(memref)
        if base not in pointers:
            at = Builder.after_value(base, b.location)
            address = at.cast_index(at.address(base), at.integer(64))
            pointers[base] = at.value("llvm.inttoptr", [address], at.ir.Type.parse("!llvm.ptr"))
        yield advance(b, pointers[base], b.add(b.mul(offset, call.kernel.element_size(m)), shift), b.integer(8))


@register_pass("emit-kernels")
@dataclass(frozen=True)
class EmitKernels(Pass):
    """Replace linalg ops on memrefs by calls to vector kernels. Equal ops share one; the rest stay for `emit-loops`."""

    vector_bits: Literal[32, 64, 128, 256, 512] = option(256, "the width of a vector register")
    strict_fp: bool = option(False, "round as the scalar loops would: no reassociation, FMA or approximations")

    def run(self, program: Program) -> None:
        if program.root.name == "func.func":
            raise BufplanError("emit-kernels adds functions, so it must run on a module", program.root.location)
        calls = []
        for op, hazards in structured_ops(program):
            function = _function_around(program, op.op)
            if function is not None and (call := read_kernel(op, hazards, Builder.before(op.op))):
                calls.append((function, op.op, call))
        names: dict[Kernel, str] = {}
        pointers: dict[Value, Value] = {}
        for (function, user, call), kernel in zip(calls, _shared([call.kernel for *_, call in calls])):
            b = Builder.before(user)
            arguments = [*_start_pointers(b, call, pointers), *call.numbers]
            if kernel not in names:
                names[kernel] = program.fresh_name(f"{user.name.partition('.')[2]}_kernel{len(names)}")
                self._outline(Builder.before(function, user.location), names[kernel], kernel, types_of(arguments))
            b.call(names[kernel], arguments)
            user.erase()
        program.statistics["calls"] += len(calls)
        program.statistics["kernels"] += len(names)
        program.changed()

    def _outline(self, outside: Builder, name: str, kernel: Kernel, types: list[Type]) -> None:
        function = outside.function(name, types, [])
        function.attributes["passthrough"] = outside.ir.ArrayAttr.get([outside.attr("noinline")])
        block = outside.block(function, types)
        inside = outside.inside(block)
        arguments = list(block.arguments)
        if kernel.suspects:
            apart = operands_are_apart(inside, kernel, arguments)
            overlap = inside.binary("xori", apart, inside.constant(1, apart.type))
            inside.when(apart, lambda b: self._emit_vectorized(b, kernel.coalesced(), arguments))
            inside.when(overlap, lambda b: self._emit_in_order(b, kernel, arguments))
        else:
            self._emit_vectorized(inside, kernel, arguments)
        inside.op("func.return")

    def _emit_vectorized(self, b: Builder, kernel: Kernel, arguments: list[Value]) -> None:
        schedule = choose_schedule(kernel, Machine(self.vector_bits // 8), not self.strict_fp)
        KernelEmitter(kernel, schedule, self.strict_fp).emit(b, arguments)

    def _emit_in_order(self, b: Builder, kernel: Kernel, arguments: list[Value]) -> None:
        """With no reductions to keep in registers, each iteration loads, computes and stores before the next."""
        plain = replace(kernel, loops=tuple(loop._replace(parallel=True) for loop in kernel.loops))
        KernelEmitter(plain, Schedule(None, 1, order=tuple(range(len(plain.loops)))), self.strict_fp).emit(b, arguments)
