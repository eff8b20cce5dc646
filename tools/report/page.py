"""The report as one self-contained page."""

import json
import re
from importlib import resources

from .._costs import cost_notes, cost_parts
from .advice import Advice
from .data import Report, as_data
from .text import advice_lines, shape_lines, unraised_lines


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _words(report: Report) -> list[dict[str, object]]:
    """For each call, what the text says of it."""
    unraised = [f"not raised: {line.strip()}" for line in unraised_lines(report)]
    return [
        {
            "parts": cost_parts(call.cost),
            "notes": [*shape_lines(call), *cost_notes(call.cost), *unraised],
            "advice": [*advice_lines(report.advice.get(call.function, Advice()))],
        }
        for call in report.calls
    ]


def as_html(report: Report) -> str:
    """In one pass, so that nothing in a user's names is taken for a placeholder."""
    data = json.dumps({**as_data(report), "words": _words(report)}, separators=(",", ":")).replace("<", "\\u003c")
    return re.sub(r"\{\{([\w.]+)\}\}", lambda name: data if name[1] == "data" else _read(name[1]), _read("page.html"))
