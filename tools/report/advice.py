"""What other options would give. Each figure but the front's estimates comes from a plan that was made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ...analysis.explain.dimensions import Dimension
from ...analysis.flow.program import Function, Program
from ...base.errors import BufplanError, collecting
from ...dialect.bindings import argument_attribute, mark_arguments, signature_of
from ...dialect.handles import Operation
from ...dialect.plan import MAX_SHAPE, MAX_VALUE
from ...passes.rewrite.bufferize.donation import is_marked
from ...pipelines.arguments import Arguments
from ...pipelines.manager import Steps
from ...pipelines.named import Plan
from .findings import Call, Findings, Request, examine, prepared

_DIGITS = 3  # Of a slowdown. Of schedules that take the same time to these, only the smallest is worth telling.


@dataclass
class Gain:
    option: str
    arena: int
    total: int
    """Of a call with that option."""
    saved: int
    """Negative if it needs more."""
    makes_static: bool


@dataclass
class Tradeoff:
    memory_limit: int
    slowdown: float
    """As the scheduler estimates it, against no bands."""


@dataclass
class AnyShape:
    """The one plan that would serve every shape."""

    formula: str | None
    dimensions: list[Dimension]
    arena: int
    """At those."""


@dataclass
class Advice:
    gains: list[Gain] = field(default_factory=list)
    front: list[Tradeoff] = field(default_factory=list)
    """Fastest first. The last is the least that was reached."""
    any_shape: AnyShape | None = None


class Adviser:
    """Each trial plans the whole program again. One that fails gives no advice."""

    def __init__(self, source: Operation, request: Request, found: Findings, show: Callable[[str], object]) -> None:
        self._source, self._show = source, show
        self._request = replace(request, shapes={call.function: call.given for call in found.calls})
        self._calls = {call.function: call for call in found.calls}
        self._entries = [function for function in Program(source).functions if function.name in self._calls]
        self.advice = {name: Advice() for name in self._calls}

    def _try(self, what: str, request: Request, source: Operation | None = None) -> list[Call]:
        self._show(f"trying {what}")
        try:
            with collecting():
                return examine(prepared(self._source if source is None else source, request), request).calls
        except BufplanError:
            return []

    def try_any_shape(self, pipeline: Steps) -> None:
        """If the arena is static only because of shapes or bounds."""
        entries = [entry for entry in self._entries if not self._calls[entry.name].is_dynamic]
        arguments = self._request.arguments
        if not entries or not (arguments.shapes or arguments.max_shapes or any(map(_has_bounds, entries))):
            return
        unbounded = self._source.clone(False).operation
        for function in Program(unbounded).functions:
            for bound in (MAX_SHAPE, MAX_VALUE):
                mark_arguments(function.handle, bound, dict.fromkeys(range(len(function.snapshot.arguments))))
        request = replace(self._request, pipeline=pipeline, arguments=Arguments(donate=arguments.donate), at={})
        for call in self._try("a plan for any shape", request, unbounded):
            if call.is_dynamic and not self._calls[call.function].is_dynamic:
                self.advice[call.function].any_shape = AnyShape(call.formula, call.dimensions, call.cost.arena)

    def try_front(self, plan: Plan) -> None:
        if plan.split and any(
            len(call.front) > 1 and not call.is_dynamic or plan.memory_limit for call in self._calls.values()
        ):
            for call in self._try("the least memory", replace(self._request, pipeline=plan.smallest())):
                self.advice[call.function].front = [] if call.is_dynamic else _front(call)

    def try_options(self, plan: Plan) -> None:
        for option, request in self._alternatives(plan):
            for call in self._try(option, request):
                old = self._calls[call.function]
                saved, makes_static = old.cost.total - call.cost.total, old.is_dynamic and not call.is_dynamic
                is_refused_later = call.cost.io_in_arena and call.is_dynamic  # A header needs fixed offsets.
                if (saved > 0 or makes_static) and not is_refused_later:
                    gain = Gain(option, call.cost.arena, call.cost.total, saved, makes_static)
                    self.advice[call.function].gains.append(gain)

    def _alternatives(self, plan: Plan) -> Iterator[tuple[str, Request]]:
        request, arguments, calls = self._request, self._request.arguments, self._calls.values()
        has_results = any(call.cost.results for call in calls)
        if has_results and not arguments.donate:
            if any(is_marked(entry, i) for entry in self._entries for i in range(len(entry.snapshot.arguments))):
                yield "--donate", replace(request, arguments=replace(arguments, donate=True))
            elif states := sorted({position for entry in self._entries for position in _like_a_result(entry)}):
                option = f"--donate={','.join(map(str, states))}"
                yield option, replace(request, arguments=replace(arguments, donate=states))
        if bounds := {position: shape for call in calls for position, shape in _dynamic_shapes(call).items()}:
            words = (f"--max-shape {position}={'x'.join(map(str, shape))}" for position, shape in bounds.items())
            bounded = replace(arguments, max_shapes={**bounds, **arguments.max_shapes})
            yield " ".join(words), replace(request, arguments=bounded)
        if any(call.cost.results or call.cost.arguments for call in calls):
            yield "--io-in-arena", replace(request, pipeline=replace(plan, io_in_arena=True, heap=False))


def _has_bounds(entry: Function) -> bool:
    positions = range(len(entry.snapshot.arguments))
    return any(
        argument_attribute(entry.handle, i, name) is not None for i in positions for name in (MAX_SHAPE, MAX_VALUE)
    )


def _like_a_result(entry: Function) -> list[int]:
    snapshot, results = entry.snapshot, signature_of(entry.handle)[1]
    return [
        i
        for i, value in enumerate(snapshot.arguments)
        if snapshot.is_tensor[value] and snapshot.types[value] in results
    ]


def _dynamic_shapes(call: Call) -> dict[int | str, list[int | None]]:
    """Those that the call is explained at, by position."""
    positions = {position for position, axis in call.dynamic if axis is not None and call.is_dynamic}
    axes = sorted((position, axis) for position, axis in call.given if position in positions and axis is not None)
    return {position: [call.given[leaf] for leaf in axes if leaf[0] == position] for position in sorted(positions)}


def _front(least: Call) -> list[Tradeoff]:
    """A limit picks the fastest schedule whose estimate fits it."""
    looser = [Tradeoff(int(size), slowdown) for size, slowdown in least.front[:-1] if size > least.cost.arena]
    points = [*looser, Tradeoff(least.cost.arena, least.front[-1][1])] if looser else []
    smallest = {round(point.slowdown, _DIGITS): point for point in points}
    return [*smallest.values()]
