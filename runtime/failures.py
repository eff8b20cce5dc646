"""Makes a failed assertion return through all callers, where stock lowering would abort.

Before lowering, each assertion becomes a branch to a marker call, and each call that may fail is followed
by a test. After lowering, the functions that may fail get a last argument, a pointer to the status, and
the markers become a store and a return. No global or thread-local state is involved.
"""

from collections.abc import Collection

from ..analysis.program import Program
from ..dialect.bindings import attribute, attributes_of, body_of, children, collect, has_body, symbol_name, types_of
from ..dialect.builder import Builder, replace_op
from ..dialect.errors import place_of
from ..dialect.handles import Operation
from ..passes.rewrite.signatures import pad_argument_attributes

_FAIL, _STATUS = "__bufplan_fail", "__bufplan_status"


class Failures:
    """Status `n` stands for `reasons[n - 1]`, a (place, message)."""

    def __init__(self, root: Operation, entries: Collection[str]) -> None:
        self._root = root
        for function in collect(root, "func.func"):
            if attribute(function, "llvm.emit_c_interface") is not None and has_body(function):
                del function.attributes["llvm.emit_c_interface"]  # Its wrapper would not pass the status.
        for alloc in collect(root, "memref.alloc"):
            b = Builder.after(alloc)
            b.check(b.compare("ne", b.address(alloc.result), 0), "out of memory")
        program = Program(root)
        indirect = bool(collect(root, "func.constant"))
        failing = [f for f in program.functions if indirect or f.name in entries or collect(f.handle, "cf.assert")]
        self._failing = {g.name for f in failing for g in (f, *program.callers(f))}
        start = Builder.at_start(root)
        start.function(_FAIL, [start.integer(32)], [])
        start.function(_STATUS, [], [start.integer(32)])
        codes: dict[tuple[str, str], int] = {}
        for op in collect(root, "cf.assert", "func.call", "func.call_indirect"):
            if op.name == "cf.assert":
                b = Builder.before(op)
                reason = place_of(op.location), op.attributes["msg"].value_bytes.decode(errors="replace")
                status = b.constant(codes.setdefault(reason, len(codes) + 1), b.integer(32))
                failed = b.binary("xori", op.operands[0], b.constant(1, b.integer(1)))
            elif op.name == "func.call_indirect" or op.attributes["callee"].value in self._failing:
                b = Builder.after(op)
                status = b.call(_STATUS, [], [b.integer(32)]).result
                failed = b.compare("ne", status, b.constant(0, status.type))
            else:
                continue
            b.when(failed, lambda inner, status=status: inner.call(_FAIL, [status]))  # type: ignore[misc]
            if op.name == "cf.assert":
                op.erase()
        self.reasons = list(codes)

    def thread_status(self) -> None:
        """The second half, on the LLVM dialect."""
        for function in [op for op in children(self._root) if op.name == "llvm.func"]:
            name = symbol_name(function)
            if name in self._failing:
                self._rewrite(function)
            elif name in (_FAIL, _STATUS):
                function.erase()

    def _rewrite(self, function: Operation) -> None:
        b = Builder.at_start(function)
        pointer = b.ir.Type.parse("!llvm.ptr")
        inputs = len(body_of(function).arguments)
        old = str(function.attributes["function_type"].value)
        function.attributes["function_type"] = b.attr(b.ir.Type.parse(f"{old[:-2]}{', ' if inputs else ''}ptr)>"))
        pad_argument_attributes(function)
        status = body_of(function).add_argument(pointer, function.location)
        results = [] if old.startswith("!llvm.func<void") else [b.ir.Type.parse(_result_type(old))]
        for call in collect(function, "llvm.call"):
            b, callee = Builder.before(call), attribute(call, "callee")
            if callee is None or callee.value in self._failing:
                operands = [*call.operands, status]
                longer = b.op(call.name, operands, types_of(call.results), attributes_of(call), [len(operands), 0])
                pad_argument_attributes(longer)
                replace_op(call, longer.results)
            elif callee.value == _STATUS:
                replace_op(call, [b.value("llvm.load", [status], b.integer(32))])
            elif callee.value == _FAIL:
                branch = call.block.operations[-1]
                b.op("llvm.store", [call.operands[0], status])
                end = Builder.before(branch)
                end.op("llvm.return", [end.value("llvm.mlir.zero", [], type_) for type_ in results])
                branch.erase()
                call.erase()


def _result_type(function_type: str) -> str:
    result = function_type.removeprefix("!llvm.func<").rpartition(" (")[0]
    return f"!llvm.{result}" if result.startswith(("ptr", "struct", "array")) else result
