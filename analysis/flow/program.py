"""The functions of a module. Each caches any analysis that it is asked for, and knows none.

@analysis
def points_to_of(function: Function) -> PointsTo: ...

points_to_of(function)    # computed once
function.changed()        # forgotten
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property, wraps
from itertools import chain
from typing import TypeVar, cast

from ...dialect.bindings import (
    attribute,
    attributes_of,
    children,
    collect,
    has_body,
    ir_of,
    is_private,
    names_under,
    signature_of,
    symbol_name,
)
from ...dialect.handles import Operation
from ...dialect.plan import ARENA, is_fallback
from ...dialect.structured import Structured
from ...dialect.types import is_tensor
from .call_graph import call_depths, reach
from .ops import Op, ValueId
from .snapshot import Snapshot

_MAX_CALL_DEPTH = 50  # Summaries recurse, some ten Python frames a call.
_Result = TypeVar("_Result")
Analysis = Callable[["Function"], _Result]


def analysis(compute: Analysis[_Result], looks_into_callees: bool = True) -> Analysis[_Result]:
    """A decorator. The result is computed once, and kept until the function or one that it calls changes."""

    @wraps(compute)
    def cached(function: Function) -> _Result:
        known = function._with_callees if looks_into_callees else function._alone
        if compute not in known:
            known[compute] = compute(function)
        return cast(_Result, known[compute])

    return cached


def local_analysis(compute: Analysis[_Result]) -> Analysis[_Result]:
    """Likewise, for one that rests on no callee, and so outlasts their changes."""
    return analysis(compute, looks_into_callees=False)


class Function:
    """A `func.func` with a body."""

    def __init__(self, program: Program, handle: Operation) -> None:
        self.program = program
        self.handle = handle
        self.name = symbol_name(handle)
        self._alone: dict[object, object] = {}
        self._with_callees: dict[object, object] = {}

    @cached_property
    def op_names(self) -> set[str]:
        return names_under(self.handle)

    def holds(self, *names: str) -> bool:
        """Whether it has an op of one of these names, at any depth. That is cheaper to ask than the snapshot."""
        return not self.op_names.isdisjoint(names)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.handle)

    @cached_property
    def allocs(self) -> dict[ValueId, Op]:
        """Each `memref.alloc` by its buffer, in program order."""
        return {op.results[0]: op for op in self.snapshot.named("memref.alloc")}

    @cached_property
    def calls(self) -> dict[str, list[Operation]]:
        """The `func.call` ops by callee."""
        found: dict[str, list[Operation]] = {}
        if self.holds("func.call"):
            for op in collect(self.handle, "func.call"):
                found.setdefault(op.attributes["callee"].value, []).append(op)
        return found

    @cached_property
    def structured(self) -> dict[Op, Structured]:
        """The linalg ops and copies that are a single point."""
        return {op: op.structured for op in self.snapshot.ops if op.structured and not op.regions}

    def is_fill(self, op: Op) -> bool:
        """Whether an op makes contents out of scalars alone, and is cheap to repeat."""
        return self.structured[op].is_fill if op in self.structured else op.traits.cheap and not op.regions

    def changed(self) -> None:
        """Forgets the analyses. Call it after any change to the function."""
        program, handle = self.program, self.handle
        self.__dict__.clear()
        Function.__init__(self, program, handle)
        for caller in program._informed_by(self):
            caller._with_callees.clear()


@analysis
def _allocates(function: Function) -> bool:
    return function.holds("memref.alloc", ARENA) or any(map(function.program.may_allocate, function.calls))


class Program:
    """The `func.func` ops with a body directly under `root`, or `root` itself if it is one."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.statistics: Counter[str] = Counter()
        handles = [root] if root.name == "func.func" else [op for op in children(root) if op.name == "func.func"]
        self._functions = {f.name: f for f in (Function(self, h) for h in handles if has_body(h))}

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    @cached_property
    def _callees(self) -> dict[str, list[str]]:
        return {name: sorted(f.calls.keys() & self._functions.keys()) for name, f in self._functions.items()}

    @cached_property
    def _callers(self) -> dict[str, list[str]]:
        callers: dict[str, list[str]] = {name: [] for name in self._functions}
        for name, callees in self._callees.items():
            for callee in callees:
                callers[callee].append(name)
        return callers

    @cached_property
    def _depths(self) -> dict[str, int | None]:
        return call_depths(self._callees)

    @property
    def functions(self) -> list[Function]:
        """Callees come before their callers, unless they are recursive."""
        return [self._functions[name] for name in self._depths]

    def callers(self, function: Function, direct: bool = False) -> list[Function]:
        names = self._callers[function.name] if direct else reach(function.name, self._callers.__getitem__)
        return [self._functions[name] for name in names]

    def _informed_by(self, function: Function) -> list[Function]:
        """The callers whose analyses rest on a function's. What has not been asked cannot have been passed on."""

        def askers(name: str) -> list[str]:
            is_asked = name == function.name or self._functions[name]._with_callees
            return self._callers[name] if is_asked else []

        return [self._functions[name] for name in reach(function.name, askers)]

    def can_follow(self, name: str) -> bool:
        """Not into a callee that is external or recursive, or so high in the call graph that asking would overflow."""
        depth = self._depths.get(name)
        return depth is not None and depth <= _MAX_CALL_DEPTH

    def holds(self, *names: str) -> bool:
        return any(function.holds(*names) for function in self._functions.values())

    def may_allocate(self, name: str) -> bool:
        """Whether a call of one of our functions may take memory that its caller does not pass it."""
        return name in self._functions and (not self.can_follow(name) or _allocates(self._functions[name]))

    def is_internal(self, function: Function) -> bool:
        """Whether only plain calls in this program reach the function, so that its signature is ours to change."""
        private = is_private(function.handle) and self.root.name != "func.func" and not self.is_fallback(function.name)
        called = bool(self._callers[function.name]) and self.can_follow(function.name)
        return private and called and function.name not in self._referenced

    @cached_property
    def uses_tensors(self) -> bool:
        """Tensors can only come from a signature, a constant, or an op of these dialects."""
        if any(any(map(is_tensor, chain(*signature_of(function.handle)))) for function in self._functions.values()):
            return True
        sources = ("tensor.", "bufferization.", "arith.constant", "func.func")
        for op in collect(self.root, lambda name: name.startswith(sources)):
            types = chain(*signature_of(op)) if op.name == "func.func" else (result.type for result in op.results)
            if any(map(is_tensor, types)):
                return True
        return False

    def is_fallback(self, name: str) -> bool:
        """What such a function takes does not count: it runs only if arguments overlap, or are too small for a loop."""
        return name in self._functions and is_fallback(self._functions[name].handle)

    def is_recursive(self, function: Function) -> bool:
        return self._depths[function.name] is None

    def is_referenced(self, function: Function) -> bool:
        """Whether anything but a plain call in this program refers to it."""
        return function.name in self._referenced

    def is_named_elsewhere(self, symbol: str) -> bool:
        """By an op that is neither a call nor a `memref.get_global` in one of our functions."""
        return symbol in self._referenced

    def is_entry(self, function: Function) -> bool:
        """Whether nothing in this program calls the function or refers to it."""
        return not self._callers[function.name] and function.name not in self._referenced

    def fresh_name(self, stem: str) -> str:
        """A symbol that the module does not have yet."""
        name, count = stem, 0
        while name in self.symbols:
            name, count = f"{stem}_{count}", count + 1
        self.symbols.add(name)
        return name

    @cached_property
    def symbols(self) -> set[str]:
        module = self.root.parent if self.root.name == "func.func" else self.root
        tops = () if module is None else children(module)
        return {symbol_name(op) for op in tops if attribute(op, "sym_name") is not None}

    @cached_property
    def _referenced(self) -> set[str]:
        """The symbols that something other than a call in one of our functions refers to."""
        ir = ir_of(self.root)
        names: set[str] = set()
        if self.root.name != "func.func":
            for top in children(self.root):
                plain = ("arith.", "memref.", "linalg.", "scf.", "func.call") if top.name == "func.func" else ()
                for op in collect(top, lambda name, plain=plain: not name.startswith(plain)):  # type: ignore[misc]
                    pending = list(attributes_of(op).values())
                    while pending:
                        attr = pending.pop()
                        if isinstance(attr, ir.FlatSymbolRefAttr):
                            names.add(attr.value)
                        elif isinstance(attr, ir.ArrayAttr):
                            pending += attr
        return names

    def changed(self) -> None:
        """Forgets all analyses, and looks for the functions again."""
        root, statistics = self.root, self.statistics
        self.__dict__.clear()
        Program.__init__(self, root)
        self.statistics = statistics
