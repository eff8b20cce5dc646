"""Makes a failed assertion return through all callers, where stock lowering would abort.

Before lowering, each assertion becomes a branch to a marker call, and each call that may fail is followed
by a test. After lowering, the functions that may fail get a last argument, a pointer to the status, and
the markers become a store and a return. No global or thread-local state is involved. In the JIT the status
begins a `heap.Ledger`, so the allocator gets that pointer too. So does the reader of paged weights, for their source.
"""

from collections.abc import Collection, Iterable
from functools import partial

from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function, Program
from ...base.errors import place_of
from ...dialect.bindings import attribute, attributes_of, body_of, children, collect, has_body, symbol_name, types_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from ...dialect.plan import ON_FAILURE
from ...kernels.vectors.memory import advance
from ...passes.rewrite.signatures import pad_argument_attributes
from ..host.heap import ALLOCATE, FREE
from .reads import READ

_FAIL, _STATUS, _HAS_STACK = "__bufplan_fail", "__bufplan_status", "__bufplan_has_stack"
_CALLS = ("func.call", "func.call_indirect")


def _is_tail_call(op: Op) -> bool:
    """LLVM makes a loop of it."""
    following = op.block.ops[op.position + 1]
    if following.operands != op.results:
        return False
    parent = op.block.parent
    return following.name == "func.return" or bool(parent and parent.name == "scf.if" and _is_tail_call(parent))


def _may_recurse_deeply(function: Function, may_fail: bool) -> bool:
    """A call that may fail is followed by a test, and so is no tail call."""
    if not function.program.is_recursive(function) and not function.holds("func.call_indirect"):
        return False
    return may_fail or not all(map(_is_tail_call, function.snapshot.named(*_CALLS)))


def _with_callers(program: Program, functions: Iterable[Function]) -> set[str]:
    return {own.name for function in functions for own in (function, *program.callers(function))}


class Failures:
    """Status `n` stands for `reasons[n - 1]`, a (place, message)."""

    def __init__(self, root: Operation, entries: Collection[str], in_process: bool) -> None:
        self._root = root
        for function in collect(root, "func.func"):
            if attribute(function, "llvm.emit_c_interface") is not None and has_body(function):
                del function.attributes["llvm.emit_c_interface"]  # Its wrapper would not pass the status.
        for alloc in collect(root, "memref.alloc"):
            b = Builder.after(alloc)
            b.check(b.compare("ne", b.address(alloc.result), 0), "out of memory")
        program, start = Program(root), Builder.at_start(root)
        indirect, takers = bool(collect(root, "func.constant")), ("cf.assert", *["memref.dealloc"] * in_process)
        failing = (f for f in program.functions if indirect or f.name in entries or f.holds(*takers))
        self._failing = _with_callers(program, failing)
        deep = [f for f in program.functions if in_process and _may_recurse_deeply(f, f.name in self._failing)]
        self._failing |= _with_callers(program, deep)
        for b in (Builder.at_start(recursive.handle) for recursive in deep):
            b.check(b.call(_HAS_STACK, [], [b.integer(1)]).result, "the recursion is too deep for this thread's stack")
        start.function(_FAIL, [start.integer(32)], [])
        start.function(_STATUS, [], [start.integer(32)])
        start.function(_HAS_STACK, [], [start.integer(1)])
        self._codes: dict[tuple[str, str], int] = {}
        for failing_function in (f for f in program.functions if f.name in self._failing):
            self._branch(failing_function.handle)
        self.reasons = list(self._codes)
        self._failing |= {READ, ALLOCATE, FREE} if in_process else {READ}

    def _branch(self, function: Operation) -> None:
        """The calls that undo a write run where the function fails, the last one first, and nowhere else."""
        undoing: list[Operation] = []
        for op in collect(function, "cf.assert", *_CALLS):
            if attribute(op, ON_FAILURE) is not None:
                undoing.insert(0, op)
            elif op.name == "cf.assert":
                b = Builder.before(op)
                reason = place_of(op.location), op.attributes["msg"].value_bytes.decode(errors="replace")
                status = b.constant(self._codes.setdefault(reason, len(self._codes) + 1), b.integer(32))
                b.when(b.binary("xori", op.operands[0], b.constant(1, b.integer(1))), partial(_fail, status, undoing))
                op.erase()
            elif op.name == "func.call_indirect" or op.attributes["callee"].value in self._failing:
                b = Builder.after(op)
                status = b.call(_STATUS, [], [b.integer(32)]).result
                b.when(b.compare("ne", status, b.constant(0, status.type)), partial(_fail, status, undoing))
        for op in undoing:
            op.erase()

    def thread_status(self) -> None:
        """The second half, on the LLVM dialect."""
        for function in [op for op in children(self._root) if op.name == "llvm.func"]:
            name = symbol_name(function)
            if name in self._failing:
                self._rewrite(function)
            elif name in (_FAIL, _STATUS, _HAS_STACK):
                function.erase()

    def _rewrite(self, function: Operation) -> None:
        outside = Builder.before(function)
        pointer = outside.ir.Type.parse("!llvm.ptr")
        old = str(function.attributes["function_type"].value)
        longer_type = f"{old[:-2]}{'' if old.endswith('()>') else ', '}ptr)>"
        function.attributes["function_type"] = outside.attr(outside.ir.Type.parse(longer_type))
        pad_argument_attributes(function)
        if not has_body(function):
            return
        status = body_of(function).add_argument(pointer, function.location)
        results = [] if old.startswith("!llvm.func<void") else [outside.ir.Type.parse(_result_type(old))]
        for call in collect(function, "llvm.call"):
            b, callee = Builder.before(call), attribute(call, "callee")
            if callee is None or callee.value in self._failing:
                operands = [*call.operands, status]
                longer = b.op(call.name, operands, types_of(call.results), attributes_of(call), [len(operands), 0])
                pad_argument_attributes(longer)
                replace_op(call, longer.results)
            elif callee.value == _STATUS:
                replace_op(call, [b.value("llvm.load", [status], b.integer(32))])
            elif callee.value == _HAS_STACK:
                replace_op(call, [_has_stack(b, status)])
            elif callee.value == _FAIL:
                branch = call.block.operations[-1]
                b.op("llvm.store", [call.operands[0], status])
                end = Builder.before(branch)
                end.op("llvm.return", [end.value("llvm.mlir.zero", [], type_) for type_ in results])
                branch.erase()
                call.erase()


def _fail(status: Value, undoing: list[Operation], b: Builder) -> None:
    for call in undoing:
        b.clone(call, {})
    b.call(_FAIL, [status])


def _has_stack(b: Builder, ledger: Value) -> Value:
    limit = b.value("llvm.load", [advance(b, ledger, 1, ledger.type)], ledger.type)
    here, above = b.value("llvm.intr.stacksave", [], ledger.type), 8  # The predicate `ugt`.
    return b.value("llvm.icmp", [here, limit], b.integer(1), predicate=above)


def _result_type(function_type: str) -> str:
    result = function_type.removeprefix("!llvm.func<").rpartition(" (")[0]
    return f"!llvm.{result}" if result.startswith(("ptr", "struct", "array")) else result
