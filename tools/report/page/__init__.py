"""The report as one self-contained page. Start at `page.js`."""

import json
import re
from importlib import resources

from ..advice import Advice
from ..answer import advice_lines, limit_lines, made_for_line, note_lines
from ..data import Report, as_data
from ..text import unraised_lines


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _words(report: Report) -> list[dict[str, object]]:
    """For each call, what the text says of it."""
    unraised = [f"not raised: {line.strip()}" for line in unraised_lines(report)]
    return [
        {
            "notes": [*note_lines(report, call), *unraised],
            "is_whole": report.found.refusal is None,
            "limits": [*limit_lines(report, call)],
            "advice": [*advice_lines(report.advice.get(call.function, Advice()), call)],
        }
        for call in report.found.calls
    ]


def as_html(report: Report) -> str:
    """In one pass, so that nothing in a user's names is taken for a placeholder."""
    words = {"made_for_words": made_for_line(report.made_for), "words": _words(report)}
    data = json.dumps(as_data(report) | words, separators=(",", ":")).replace("<", "\\u003c")
    return re.sub(r"\{\{([\w.]+)\}\}", lambda name: data if name[1] == "data" else _read(name[1]), _read("page.html"))
