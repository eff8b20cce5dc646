"""Kernels in the place of linalg ops.

    linalg.matmul ins(%a, %b) outs(%c)

becomes

    func.call @matmul_kernel0(%a_start, %b_start, %c_start)
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import pairwise
from typing import cast

from ...analysis.aliases.overlap import Overlaps, base_of, structured_ops
from ...analysis.flow.program import Function, Program
from ...base.errors import BufplanError
from ...base.polynomial import symbols_of, terms_of
from ...dialect.bindings import collect, symbol_name, types_of
from ...dialect.builder import Builder, Index
from ...dialect.handles import Operation, Type, Value
from ...dialect.plan import SUM
from ...kernels.fusing import with_finish, with_start
from ...kernels.guard import operands_are_apart
from ...kernels.kernel import Kernel, KernelCall, read_kernel
from ...kernels.kernel_emitter import KernelEmitter
from ...kernels.schedule import Schedule, choose_schedule
from ...kernels.sharing import Code, shared_code
from ...kernels.sums import with_sum_in_registers
from ...kernels.threads import on_threads
from ...kernels.vectors.memory import advance
from ...planning.kernel_cost import in_memory_order
from ...planning.machine import VectorBits
from .._base import ForMachine, Pass, option, register_pass
from ..rewrite.linalg.sum_loops import contract_sums, expand_sums
from ..rewrite.shapes.size_emitter import PolynomialEmitter


def _function_around(program: Program, op: Operation) -> Function | None:
    """None for an op that runs elsewhere, as on a GPU."""
    while op.parent is not None and op.parent != program.root and not op.name.startswith(("gpu.", "builtin.")):
        op = op.parent
    return program[symbol_name(op)] if op.name == "func.func" and op.parent == program.root else None


def _next_accesses(program: Program) -> dict[Operation, Operation]:
    """For each op that does more than compute scalars and views, the next such op in its block."""
    found: dict[Operation, Operation] = {}
    for block in (block for function in program.functions for block in function.snapshot.all_blocks()):
        found.update(pairwise(op.handle for op in block.ops if any(op.modes) or op.side_effects or op.regions))
    return found


def _with_common_suspects(kernels: list[Kernel]) -> list[Kernel]:
    """Equal kernels stay equal: each tests the operands that any of them suspects. The others are coalesced."""
    unsuspecting = [replace(kernel, suspects=()).anonymous() for kernel in kernels]
    suspects: dict[Kernel, set[tuple[int, int]]] = defaultdict(set)
    for plain, kernel in zip(unsuspecting, kernels):
        suspects[plain].update(kernel.suspects)
    pairs = ((kernel, tuple(sorted(suspects[plain]))) for plain, kernel in zip(unsuspecting, kernels))
    return [replace(kernel, suspects=tested) if tested else kernel.coalesced() for kernel, tested in pairs]


def _start_pointers(emit: PolynomialEmitter, call: KernelCall, pointers: dict[Value, Value]) -> Iterator[Value]:
    """To the first element of each memref. `pointers` keeps those of the buffers."""
    b = emit.builder
    for m, (memref, offset) in enumerate(call.arguments):
        base, shift = base_of(memref)
        if base not in pointers:
            at = Builder.after_value(base, b.location)
            address = at.cast_index(at.address(base), at.integer(64))
            pointers[base] = at.value("llvm.inttoptr", [address], at.ir.Type.parse("!llvm.ptr"))
        yield advance(b, pointers[base], emit(offset * call.kernel.element_size(m) + shift), b.integer(8))


def _coalesce(b: Builder, kernel: Kernel, arguments: list[Value]) -> list[Value]:
    """From the arguments of an anonymous kernel, those that it takes once it is coalesced."""
    symbols, count = [symbols_of(number)[0] for number in kernel.passed_to(kernel)], len(kernel.elements)
    given, joined = dict(zip(symbols, arguments[count:])), kernel.coalesced()
    products = (terms_of(number)[0] for number in joined.passed_to(joined))
    numbers = (reduce(b.mul, (given[symbol] for symbol in monomial), cast(Index, c)) for monomial, c in products)
    return [*arguments[:count], *map(b.materialize, numbers), *arguments[count + len(symbols) :]]


@register_pass("emit-kernels")
@dataclass(frozen=True)
class EmitKernels(Pass, ForMachine):
    """Replace linalg ops on memrefs by calls to vector kernels. Like ops share one; the rest stay for `emit-loops`."""

    vector_bits: VectorBits = option(256, "the width of a vector register")
    strict_fp: bool = option(False, "round as the scalar loops would: no reassociation, FMA or approximations")
    threads: int = option(1, "divide the tiles of each large kernel among this many iterations of an `scf.parallel`")

    def run(self, program: Program) -> None:
        if program.root.name == "func.func":
            raise BufplanError("emit-kernels adds functions, so it must run on a module", program.root.location)
        if contract_sums(program.root):
            program.changed()
        overlaps, following = Overlaps(program), _next_accesses(program)
        ops = {op: function for op in structured_ops(program.root) if (function := _function_around(program, op.op))}
        functions = {op.op: function for op, function in ops.items()}
        calls = {op.op: call for op in ops if (call := read_kernel(ops[op], op, overlaps.hazards(op)))}
        calls |= {op: with_sum_in_registers(call) for op, call in calls.items() if collect(op, SUM)}
        calls = {op: call._replace(kernel=self._reordered(call.kernel)) for op, call in calls.items()}
        absorbed = self._fuse(calls, following, overlaps)
        names: dict[Code, str] = {}
        pointers: dict[Value, Value] = {}
        kernels = _with_common_suspects([call.kernel for call in calls.values()])
        called = (kernel.anonymous() if kernel.suspects else kernel for kernel in kernels)
        codes = shared_code([Code(kernel, self._divided(kernel.coalesced())) for kernel in called], self.machine)
        for (user, call), kernel, code in zip(calls.items(), kernels, codes):
            emit = PolynomialEmitter(functions[user], b := Builder.before(user))
            numbers = map(emit.value, kernel.passed_to(code.kernel))
            arguments = [*_start_pointers(emit, call, pointers), *numbers, *call.scalars]
            if code not in names:
                names[code] = program.fresh_name(f"{user.name.partition('.')[2]}_kernel{len(names)}")
                outside = Builder.before(functions[user].handle, user.location)
                self._outline(outside, names[code], code, types_of(arguments))
            b.call(names[code], arguments)
        for op in (*calls, *absorbed):
            op.erase()
        expand_sums(program.root)
        program.statistics["ops fused"] += len(absorbed)
        program.statistics["calls"] += len(calls)
        program.statistics["kernels"] += len(names)
        program.changed()

    def _reordered(self, kernel: Kernel) -> Kernel:
        combiner = kernel.combiner() if len(kernel.reductions) > 1 and not kernel.suspects else None
        keeps_order = combiner is None or (combiner == "addf" and self._is_strict(kernel)) or kernel.body.may_trap
        return kernel if keeps_order else replace(kernel, loops=tuple(in_memory_order(kernel.loops)))

    def _fuse(
        self, calls: dict[Operation, KernelCall], following: dict[Operation, Operation], overlaps: Overlaps
    ) -> list[Operation]:
        """Joins calls in the place of the last one, where that is faster. Returns the ops that are left without."""
        absorbed = []
        for first, second in [(op, following[op]) for op in calls if following.get(op) in calls]:
            earlier, later, are_apart = calls[first], calls[second], partial(overlaps.are_apart, (first, second))
            if earlier.kernel.finish:
                continue
            joined = with_finish(earlier, later, are_apart) or with_start(later, earlier, are_apart)
            if joined and self._cycles(joined) <= self._cycles(earlier) + self._cycles(later):
                calls[second] = joined
                del calls[first]
                absorbed.append(first)
        return absorbed

    @cached_property
    def _schedule(self) -> Callable[[Kernel], Schedule]:
        return cache(lambda kernel: choose_schedule(kernel, self.machine, not self._is_strict(kernel)))

    def _is_strict(self, kernel: Kernel) -> bool:
        return self.strict_fp or kernel.is_in_order

    @cached_property
    def _divided(self) -> Callable[[Kernel], Schedule]:
        return cache(lambda kernel: on_threads(kernel, self._schedule(kernel), self.machine, self.threads))

    def _cycles(self, call: KernelCall) -> float:
        """A reduction that runs in panels leaves the registers after each, so it can have no start or finish."""
        kernel = call.kernel.coalesced()
        schedule = self._schedule(kernel)
        return math.inf if schedule.block and (kernel.start or kernel.finish) else schedule.cycles + self.machine.call

    def _outline(self, outside: Builder, name: str, code: Code, types: list[Type]) -> None:
        (function, inside, arguments), (kernel, schedule) = outside.define(name, types), code
        function.attributes["passthrough"] = outside.ir.ArrayAttr.get([outside.attr("noinline")])
        if kernel.suspects:
            apart = operands_are_apart(inside, kernel, arguments)
            overlap = inside.binary("xori", apart, inside.constant(1, apart.type))
            fast = KernelEmitter(kernel.coalesced(), schedule, self._is_strict(kernel), self.machine)
            passed = _coalesce(inside, kernel, arguments)
            inside.when(apart, lambda b: fast.emit(b, passed))
            inside.when(overlap, lambda b: self._emit_in_order(b, kernel, arguments))
        else:
            KernelEmitter(kernel, schedule, self._is_strict(kernel), self.machine).emit(inside, arguments)
        inside.op("func.return")

    def _emit_in_order(self, b: Builder, kernel: Kernel, arguments: list[Value]) -> None:
        """Each iteration loads, computes and stores before the next. Only a narrowed sum stays in a register."""
        loops = tuple(loop._replace(parallel=loop.parallel or kernel.stores_sums) for loop in kernel.loops)
        schedule = Schedule(None, 1, order=tuple(d for d, loop in enumerate(loops) if loop.parallel))
        KernelEmitter(replace(kernel, loops=loops), schedule, self._is_strict(kernel), self.machine).emit(b, arguments)
