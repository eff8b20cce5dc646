"""Plans a program, and finds what there is to say of the plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...analysis.check.checker import check_plan
from ...analysis.explain.cost import Cost
from ...analysis.explain.dimensions import Dimension, Dimensions
from ...analysis.explain.formula import formula_of
from ...analysis.explain.frames import Frame, Leaf, frames_from
from ...analysis.explain.origins import note_names
from ...analysis.explain.summary import PlanSummary
from ...analysis.explain.unraised import Unraised, unraised_in
from ...analysis.flow.leftover_tensors import refuse_leftover_tensors
from ...analysis.flow.program import Program
from ...analysis.sizes.symbolic import sizes_of
from ...base.errors import BufplanError, collecting
from ...dialect.bindings import attribute, collect, is_private
from ...dialect.handles import Operation
from ...dialect.plan import ARENA, FRONT, SLOT, Arena
from ...pipelines.arguments import Arguments
from ...pipelines.manager import Defaults, Steps, run_pipeline
from ...pipelines.trials import trial
from ...runtime.entries import before_planning, prepare_entries
from .._costs import Needs
from .device import Device

if TYPE_CHECKING:
    from ...runtime.llvm.footprint import Footprint

SizesByEntry = Mapping[str, Mapping[Leaf, int]]
"""By entry."""


@dataclass(frozen=True)
class Request:
    pipeline: Steps
    arguments: Arguments
    entries: Sequence[str]
    """Without any, all public functions."""
    device: Device
    at: Mapping[str, int]
    """Values of dimensions, by name."""
    shapes: SizesByEntry = field(default_factory=dict)
    """For the others."""

    @property
    def pointer_width(self) -> int:
        return self.device.target.pointer_width


@dataclass
class Call:
    function: str
    dimensions: list[Dimension]
    given: dict[Leaf, int]
    """Every dimension of the arguments, static or not."""
    dynamic: list[Leaf]
    is_dynamic: bool
    """Whether its arena is."""
    formula: str | None
    """Of a dynamic arena, unless it is too long."""
    cost: Cost
    front: list[tuple[float, float]]
    """The estimated bytes and slowdown of each schedule, fastest first."""
    needs: Needs


@dataclass
class Findings:
    plan: PlanSummary
    calls: list[Call]
    unraised: list[Unraised]
    footprint: Footprint | None
    refusal: str | None
    """Why there is no footprint, where an object is wanted."""


def is_planned(root: Operation) -> bool:
    return bool(collect(root, SLOT))


def only_entry(root: Operation) -> list[str]:
    """Nothing if there are several public functions."""
    public = [function.name for function in Program(root).functions if not is_private(function.handle)]
    return public if len(public) == 1 else []


def prepared(source: Operation, request: Request) -> Operation:
    """A copy, as the passes get it."""
    root = source.clone(False).operation
    note_names(root)
    if request.entries:
        prepare_entries(root, request.entries, request.arguments, request.pointer_width)
    else:
        request.arguments.apply(root)
        run_pipeline(root, "" if is_planned(root) else ["lower-tosa", before_planning(request.pointer_width)])
    return root


def examine(root: Operation, request: Request) -> Findings:
    """`root` is `prepared`, and is left as it is."""
    dimensions, planned = _dimensions(root, request), root.clone(False).operation
    run_pipeline(planned, request.pipeline, Defaults(explain=True))
    refuse_leftover_tensors(planned)
    check_plan(program := Program(planned))
    footprint, refusal = _object_of(planned, request)
    frames, calls = dict[str, Frame](), []
    for entry in (function for function in program.functions if not is_private(function.handle)):
        own = dimensions.get(entry.name) or Dimensions.of(entry, request.at, {})
        reached = frames_from(entry, own.given)
        frames = reached | frames | {entry.name: reached[entry.name]}
        calls.append(_call(frames[entry.name], own, request, footprint))
    plan = PlanSummary.of(program, frames, request.pointer_width)
    return Findings(plan, calls, unraised_in(program), footprint, refusal)


def _object_of(planned: Operation, request: Request) -> tuple[Footprint | None, str | None]:
    if not request.device.is_for_an_object:
        return None, None
    if not request.entries:
        return None, "that takes a program, and its entry: name one with --entry"
    try:
        with collecting():
            return request.device.footprint(planned, request.entries), None
    except BufplanError as error:
        return None, f"bufplan-compile refuses this plan: {error.message}"


def _dimensions(root: Operation, request: Request) -> dict[str, Dimensions]:
    """They are read before the plan, where the assertions that tie them together still come first."""
    is_dynamic = any(sizes_of(function).dynamic_values for function in Program(root).functions)
    with trial(root, "inline-calls,resolve-sizes" * (is_dynamic and not is_planned(root))) as (copy, _, _):
        entries = (function for function in copy.functions if not is_private(function.handle))
        return {f.name: Dimensions.of(f, request.at, request.shapes.get(f.name, {})) for f in entries}


def _call(frame: Frame, dimensions: Dimensions, request: Request, footprint: Footprint | None) -> Call:
    entry, snapshot = frame.function, frame.function.snapshot
    size = frame.sizes.make("constant", detail=0)
    for arena in (op for op in snapshot.named(ARENA) if not Arena.read(op.handle).is_result):
        size = frame.sizes.make("addi", size, frame.sizes.extent(arena.results[0], 0))
    is_dynamic = any(op.operands and not Arena.read(op.handle).is_result for op in snapshot.named(ARENA))
    formula = formula_of(size, dimensions.sizes) if is_dynamic else None
    shapes = enumerate(snapshot.shape(argument) or () for argument in snapshot.arguments)
    static: dict[Leaf, int] = {(i, axis): n for i, shape in shapes for axis, n in enumerate(shape) if n >= 0}
    numbers, given = list(attribute(entry.handle, FRONT) or ()), static | dimensions.given
    cost = Cost.of(entry, given, request.pointer_width)
    needs = Needs.of(cost, footprint, request.device.target.is_microcontroller)
    front = [*zip(numbers[::2], numbers[1::2])]
    return Call(entry.name, dimensions.free, given, [*dimensions.sizes], is_dynamic, formula, cost, front, needs)
