"""All that a report says, and its forms as data."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from ...analysis.explain.cost import Cost
from ...analysis.explain.summary import PlanSummary, Temporaries
from ...base.errors import BufplanError
from ...planning.packing.model import Buffer
from ...planning.packing.table import Table
from .advice import Advice
from .findings import Call, Findings

SCHEMA_VERSION = 1


@dataclass
class MadeFor:
    command: str | None
    """The one that makes this plan. None for a plan that was saved."""
    target: str
    cpu: str
    options: list[str]


@dataclass
class Report:
    source: str
    made_for: MadeFor
    temporaries: Temporaries
    found: Findings
    unplanned: dict[str, Cost]
    """By entry. A stored plan has none."""
    advice: dict[str, Advice]


def _cost_data(cost: Cost) -> dict[str, object]:
    return {"peak": cost.peak, "total": cost.total, "least": cost.least, **dataclasses.asdict(cost)}


def _call_data(report: Report, call: Call) -> dict[str, object]:
    before = report.unplanned.get(call.function)
    return {
        "function": call.function,
        "dimensions": [*map(dataclasses.asdict, call.dimensions)],
        "is_dynamic": call.is_dynamic,
        "formula": call.formula,
        "before": before and _cost_data(before),
        "after": _cost_data(call.cost),
        "memories": [{**memory._asdict(), "total": memory.total} for memory in call.needs.memories],
        **dataclasses.asdict(report.advice.get(call.function, Advice())),
    }


def as_data(report: Report) -> dict[str, object]:
    return {
        "version": SCHEMA_VERSION,
        "source": report.source,
        "made_for": dataclasses.asdict(report.made_for),
        "before": dataclasses.asdict(report.temporaries),
        "arena_bytes": report.found.plan.arena_bytes,
        **dataclasses.asdict(report.found.plan),
        "not_raised": [nest._asdict() for nest in report.found.unraised],
        "calls": [_call_data(report, call) for call in report.found.calls],
    }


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
