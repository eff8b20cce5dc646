"""Explain a plan: why the arena is as large as it is."""

import dataclasses
import json
from collections.abc import Iterator
from importlib import resources

from ..analysis.leftover_tensors import refuse_leftover_tensors
from ..analysis.plan.checker import check_plan
from ..analysis.plan.summary import ArenaSummary, PlanSummary, Temporaries
from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.errors import BufplanError
from ..dialect.plan import SLOT
from ..pipelines.manager import run_pipeline
from ..pipelines.trials import unoptimized_temporaries
from ..planning.packing.model import Buffer
from ..planning.packing.table import Table
from ._common import Parser, command, progress, read_input, write_outputs
from ._options import add_planning_options, arguments_of, load_extensions, planning_options, read_source

SCHEMA_VERSION = 1
_LISTED = 20
_FORMS = {
    "json": "the plan as JSON",
    "html": "one self-contained page",
    "csv": "the packing problem, for bufplan-solve",
}


def _bytes(size: int | None) -> str:
    return "dynamic size" if size is None else f"{size:,} bytes"


def _arena_lines(arena: ArenaSummary) -> Iterator[str]:
    inside = {"callee": ", inside its caller's arena", "worker": ", for each worker"}.get(arena.kind, "")
    yield f"\n@{arena.function}, memory space {arena.space}{inside}"
    yield f"  {len(arena.buffers)} buffers in an arena of {_bytes(arena.size)}"
    if (size := arena.size) is None:
        return
    above = f" (the arena is {size / arena.lower_bound - 1:.1%} above)" if size and arena.lower_bound else ""
    yield f"  lower bound: {_bytes(arena.lower_bound)}{above}"
    yield f"  live at the peak, op {arena.peak_time}:"
    for buffer in (arena.buffers[i] for i in arena.at_peak[:_LISTED]):
        yield f"    {buffer.size:>13,}  {buffer.type}  {buffer.location}"
    if len(arena.at_peak) > _LISTED:
        yield f"    and {len(arena.at_peak) - _LISTED} smaller ones"


def as_text(plan: PlanSummary, before: Temporaries) -> str:
    lines = [f"before: {before}", f"after:  {_bytes(plan.arena_bytes)} of arena"]
    if lent := sum(len(arena.buffers) - 1 for arena in plan.arenas if arena.kind == "result"):
        lines.append(f"        {lent} buffers use results as scratch before those are written")
    for arena in plan.arenas:
        lines += _arena_lines(arena) if arena.kind != "result" else []
    if plan.left_out:
        lines.append("\nleft out:")
    lines += [f"  {left.location}: {left.type}: {left.reason}" for left in plan.left_out]
    return "\n".join(lines) + "\n"


def as_data(plan: PlanSummary, before: Temporaries, source: str) -> dict[str, object]:
    head = {"version": SCHEMA_VERSION, "source": source, "before": dataclasses.asdict(before)}
    return {**head, "arena_bytes": plan.arena_bytes, **dataclasses.asdict(plan)}


def as_html(data: dict[str, object]) -> str:
    page = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    head, _, tail = page.partition("{{data}}")
    return head + json.dumps(data).replace("<", "\\u003c") + tail


def as_csv(plan: PlanSummary) -> str:
    """Several arenas follow each other in time, so that they stay independent."""
    buffers: list[Buffer] = []
    for arena in (arena for arena in plan.arenas if arena.kind != "result"):
        if arena.size is None:
            problem = f"the arena of @{arena.function} is dynamic, and a CSV needs sizes"
            raise BufplanError(f"{problem}; see 'bufplan.max_shape'")
        shift = max((buffer.pieces[-1].upper for buffer in buffers), default=0)
        for placed in arena.buffers:
            spans = [(a + shift, b + shift) for a, b in placed.live]
            buffers.append(Buffer.live(placed.size or 0, *spans, alignment=placed.alignment, name=f"b{len(buffers)}"))
    return Table.of(buffers).text()


@command
def main(arguments: list[str]) -> None:
    parser = Parser("bufplan-report", __doc__)
    parser.add_argument("source", help="a program, or a plan from `bufplan-opt --bufplan-plan`; - for standard input")
    for form, text in _FORMS.items():
        parser.option(f"--{form}", "FILE", f"write {text}; to standard output without FILE", nargs="?", const="-")
    parser.option("--pipeline", "TEXT", "passes that make the plan, in place of bufplan-plan")
    add_planning_options(parser, io_in_arena=True)
    options = parser.parse(arguments)
    load_extensions(options)
    data, name = read_input(options.source)
    with progress() as show:
        module = read_source(options, data, name, show)
    root = module.operation
    with root.context, root.location, progress() as show:
        show("optimizing")
        planned = bool(collect(root, SLOT))
        arguments_of(options).apply(root)
        before = unoptimized_temporaries(root)
        default = "" if planned else f"bufplan-plan{{{planning_options(options)}}}"
        run_pipeline(root, default if options.pipeline is None else options.pipeline)
        refuse_leftover_tensors(root)
        check_plan(program := Program(root))
        plan = PlanSummary.of(program)
    forms = {
        options.json: lambda: json.dumps(as_data(plan, before, name), indent=1) + "\n",
        options.html: lambda: as_html(as_data(plan, before, name)),
        options.csv: lambda: as_csv(plan),
    }
    forms.setdefault("-", lambda: as_text(plan, before))
    write_outputs({file: make().encode(errors="replace") for file, make in forms.items() if file is not None})
