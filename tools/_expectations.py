"""`--verify-diagnostics`: compares an error with the `expected-error` comments of its source."""

import re

from ..dialect.errors import BufplanError

_EXPECTED = re.compile(r"expected-error(-re)? *(?:@(above|below|unknown|[+-]\d+))? *\{\{(.*)\}\}")


def _pattern(text: str, is_regex: bool) -> str:
    parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    return "".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))


def check_expectations(source: bytes, name: str, error: BufplanError | None) -> list[BufplanError]:
    """The errors that were expected and did not come, and the one that came unexpected."""
    lines = source.decode(errors="replace").split("\n")
    code = [number for number, line in enumerate(lines, 1) if "expected-" not in line]
    place = re.match(rf"{re.escape(name)}:(\d+)", str(error))
    problems, unexpected = [], error
    for number, line in enumerate(lines, 1):
        if match := _EXPECTED.search(line):
            anchor = match[2] or "+0"
            if anchor in ("above", "below"):
                near = [n for n in code if (n < number) == (anchor == "above")] or [number]
                target = near[-1] if anchor == "above" else near[0]
            else:
                target = 0 if anchor == "unknown" else number + int(anchor)
            try:
                said = error is not None and re.search(_pattern(match[3], bool(match[1])), error.message)
            except re.error as fault:
                raise BufplanError(f"bad regular expression: {fault}", f"{name}:{number}:1") from None
            if said and target == (int(place[1]) if place else 0):
                unexpected = None
            else:
                where = f"{name}:{number}:{match.start() + 1}"
                problems.append(BufplanError(f'expected error "{match[3]}" was not produced', where))
    if unexpected:
        where = str(unexpected).partition(": error")[0]
        problems.append(BufplanError(f"unexpected error: {unexpected.message}", where))
    return problems
