"""`--verify-diagnostics`: compares diagnostics with comments such as `expected-error {{...}}` in their source."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.errors import BufplanError, Diagnostic

_EXPECTED = re.compile(r"expected-(error|warning|remark|note)(-re)? *(?:@(above|below|unknown|[+-]\d+))? *\{\{(.*)\}\}")


class _Expectation(NamedTuple):
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int
    """Of the diagnostic; 0 if that has no place in the file."""
    comment: str
    """Its own place."""


def _pattern(text: str, is_regex: bool, place: str) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    try:
        return re.compile("".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts)))
    except re.error as fault:
        raise BufplanError(f"bad regular expression: {fault}", place) from None


def _expectations(source: bytes, name: str) -> Iterator[_Expectation]:
    lines = source.decode(errors="replace").split("\n")
    code = [number for number, line in enumerate(lines, 1) if "expected-" not in line]
    for number, line in enumerate(lines, 1):
        if match := _EXPECTED.search(line):
            severity, is_regex, anchor, text = match.groups("")
            if anchor in ("above", "below"):
                near = [n for n in code if (n < number) == (anchor == "above")] or [number]
                target = near[-1] if anchor == "above" else near[0]
            else:
                target = 0 if anchor == "unknown" else number + int(anchor or 0)
            place = f"{name}:{number}:{match.start() + 1}"
            yield _Expectation(severity, text, _pattern(text, bool(is_regex), place), target, place)


def _meets(found: Diagnostic, expected: _Expectation, name: str) -> bool:
    place = re.match(rf"{re.escape(name)}:(\d+)", found.place or "")
    is_there = found.severity == expected.severity and expected.line == (int(place[1]) if place else 0)
    return is_there and expected.pattern.search(found.message) is not None


def check_expectations(source: bytes, name: str, found: Sequence[Diagnostic], only_expected: bool) -> list[Diagnostic]:
    """An error for each that was expected and did not come, or came unexpected. Notes count if any is expected."""
    expectations = [*_expectations(source, name)]
    missing = (expected for expected in expectations if not any(_meets(each, expected, name) for each in found))
    problems = [Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', e.comment) for e in missing]
    notes_count = any(expected.severity == "note" for expected in expectations)
    for each in (each for each in found if not only_expected and (notes_count or each.severity != "note")):
        if not any(_meets(each, expected, name) for expected in expectations):
            problems.append(Diagnostic("error", f"unexpected {each.severity}: {each.message}", each.place))
    return problems
