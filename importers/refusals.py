"""The error for ops that cannot be lowered. It lists them all, by the names and the places that their user knows."""

from collections.abc import Iterable
from typing import NamedTuple

from ..base.errors import BufplanError, Diagnostic


class Refused(NamedTuple):
    op: str
    place: str
    reason: str = ""


def cannot_lower(refused: Iterable[Refused]) -> BufplanError:
    """An op that fails in several places for one reason is told once."""
    places: dict[tuple[str, str], dict[str, None]] = {}
    for op, place, reason in refused:
        places.setdefault((op, reason), {})[place] = None
    found = []
    for (op, reason), (place, *others) in places.items():
        elsewhere = f", here and in {len(others)} more {'place' if len(others) == 1 else 'places'}" if others else ""
        found.append(Diagnostic("error", f"cannot lower '{op}'{elsewhere}{reason and ': '}{reason}", place))
    return BufplanError(found[0].message, found[0].place, found[1:])
