"""What other options would give. Each figure of bytes comes from a plan that was made, and for an object compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from ...analysis.explain.dimensions import Dimension
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.symbolic import sizes_of
from ...base.errors import BufplanError, collecting
from ...base.units import Bytes
from ...dialect.bindings import argument_attribute, mark_arguments, signature_of
from ...dialect.handles import Operation
from ...dialect.plan import MAX_SHAPE, MAX_VALUE
from ...dialect.state import updated_positions
from ...passes.rewrite.bufferize.donation import is_marked
from ...pipelines.arguments import Arguments
from ...pipelines.manager import Steps
from ...pipelines.named import Plan
from .device import shape_option
from .findings import Call, Findings, Request, examine, only_entry, prepared

_DIGITS = 3  # Of a slowdown. Of schedules that take the same time to these, only the smallest is worth telling.
_POINTS = 4  # Of a front. Each is compiled.


@dataclass
class Gain:
    option: str
    arena: int
    total: int
    """Of a call with that option."""
    saved: int
    """Negative if it needs more."""
    makes_static: bool
    ram: int
    """All the memory that such a call writes or is given."""
    read_only: int


@dataclass
class Tradeoff:
    memory_limit: int
    slowdown: float
    """As the scheduler estimates it, against no bands."""
    arena: int
    ram: int
    read_only: int
    """These three are what that limit gives."""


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
                found = examine(prepared(self._source if source is None else source, request), request)
        except BufplanError:
            return []
        return [] if found.refusal and request.entries else found.calls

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
        request = replace(self._as_plan_alone(self._request), pipeline=pipeline, at={})
        request = replace(request, arguments=Arguments(donate=arguments.donate))
        for call in self._try("a plan for any shape", request, unbounded):
            if call.is_dynamic and not self._calls[call.function].is_dynamic:
                self.advice[call.function].any_shape = AnyShape(call.formula, call.dimensions, call.cost.arena)

    @staticmethod
    def _as_plan_alone(request: Request) -> Request:
        return replace(request, device=replace(request.device, is_for_an_object=False))

    def _limits(self, plan: Plan, request: Request) -> dict[str, list[tuple[int, float]]]:
        """For each entry with a static arena, a few memory limits with their slowdowns. The least is last."""
        calls = self._try("the least memory", replace(self._as_plan_alone(request), pipeline=plan.smallest()))
        return {call.function: _spread(_front(call)) for call in calls if not call.is_dynamic}

    def _within(self, limit: int, plan: Plan, request: Request) -> dict[str, Call]:
        limited = replace(request, pipeline=replace(plan, memory_limit=Bytes(limit)))
        return {call.function: call for call in self._try(f"--memory-limit {limit}", limited)}

    def try_front(self, plan: Plan) -> None:
        has_choices = any(len(call.front) > 1 and not call.is_dynamic for call in self._calls.values())
        if not plan.split or not (has_choices or plan.memory_limit):
            return
        for name, limits in self._limits(plan, self._request).items():
            tried = ((point, self._within(point[0], plan, self._request).get(name)) for point in limits)
            found = [Tradeoff(*point, call.cost.arena, *_totals(call)) for point, call in tried if call]
            self.advice[name].front = [*{point.arena: point for point in found}.values()]

    def try_options(self, plan: Plan) -> None:
        """Each alone, and then the best one with the least limit."""
        gained: list[tuple[str, Request, Call]] = []
        for option, request in self._alternatives(plan):
            gained += ((option, request, call) for call in self._try(option, request) if self._note(option, call))
        if not gained or not plan.split:
            return
        option, request, best = min(gained, key=lambda found: found[2].needs.written.total)
        own = cast(Plan, request.pipeline)
        limits = self._limits(own, request).get(best.function, []) if len(best.front) > 1 else []
        for limit in (limit for limit, _ in limits[-1:] if limit < best.cost.arena):
            for call in self._within(limit, own, request).values():
                self._note(f"{option} --memory-limit {limit}", call)

    def _note(self, option: str, call: Call) -> bool:
        """Whether it is a gain."""
        old = self._calls[call.function]
        makes_static = old.is_dynamic and not call.is_dynamic
        is_less = call.needs.written.total < old.needs.written.total
        if is_less or makes_static:
            saved = old.cost.total - call.cost.total
            gain = Gain(option, call.cost.arena, call.cost.total, saved, makes_static, *_totals(call))
            self.advice[call.function].gains.append(gain)
        return is_less or makes_static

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
            words = (shape_option("--max-shape", position, shape) for position, shape in bounds.items())
            bounded = replace(arguments, max_shapes={**bounds, **arguments.max_shapes})
            yield " ".join(words), replace(request, arguments=bounded)
        if not (entries := request.entries or only_entry(self._source)):
            return
        plan = replace(plan, heap=False, share_arena=True)
        request = replace(
            request, pipeline=plan, entries=entries, device=replace(request.device, is_for_an_object=True)
        )
        if not plan.io_in_arena and any(call.cost.results or call.cost.arguments for call in calls):
            yield "--io-in-arena", replace(request, pipeline=replace(plan, io_in_arena=True))
        if self._request.device.is_for_an_object and not arguments.stream and (inputs := self._inputs_by_size()):
            yield f"--stream {inputs[-1]}", replace(request, arguments=replace(arguments, stream=inputs[-1:]))

    def _inputs_by_size(self) -> list[int]:
        """The positions of the tensors that the first entry takes, and does not update."""
        entry = self._entries[0]
        snapshot, sizes = entry.snapshot, sizes_of(entry)
        tensors = {i: value for i, value in enumerate(snapshot.arguments) if snapshot.is_tensor[value]}
        positions = tensors.keys() - {*updated_positions(entry.handle)}
        return sorted(positions, key=lambda position: (sizes.typical_bytes(tensors[position]), -position))


def _totals(call: Call) -> tuple[int, int]:
    return call.needs.written.total, call.needs.read_only.total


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


def _front(least: Call) -> list[tuple[int, float]]:
    """Limits with their slowdowns. A limit picks the fastest schedule whose estimate fits it."""
    looser = [(int(size), slowdown) for size, slowdown in least.front[:-1] if size > least.cost.arena]
    points = [*looser, (least.cost.arena, least.front[-1][1])] if looser else []
    return [*{round(slowdown, _DIGITS): (limit, slowdown) for limit, slowdown in points}.values()]


def _spread(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """A few, with both ends."""
    count = min(len(points), _POINTS)
    return [points[i * (len(points) - 1) // max(count - 1, 1)] for i in range(count)]
