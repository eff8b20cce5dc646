import re
from dataclasses import dataclass

from ...analysis.flow.program import Function
from ...base.errors import BufplanError
from ...dialect.bindings import is_private
from .._base import Pass, option, register_pass
from ..rewrite.bufferize.donation import donate


@register_pass("donate-arguments")
@dataclass(frozen=True)
class DonateArguments(Pass):
    """Let later passes overwrite some tensor arguments of public functions, and return results in them."""

    positions: str = option("", "as in `2,3`; by default, the arguments that a framework has marked")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\d+(,\d+)*)?", self.positions):
            raise BufplanError(f"arguments are donated by position, as in 2,3, and not as '{self.positions}'")

    def run_on_function(self, function: Function) -> None:
        if not is_private(function.handle):
            donate(function, [*map(int, self.positions.split(","))] if self.positions else None)
