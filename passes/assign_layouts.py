from dataclasses import dataclass

from ..analysis.program import Function
from ..dialect.structured import Structured
from ..dialect.types import Layout
from ._base import register_pass
from ._coalescing import coalesce
from ._frees import BufferRewrite


def transposes(read: Layout, written: Layout) -> bool:
    """Whether two walks over the same loops order them differently in memory."""
    loops = [d for d, size in enumerate(read.sizes) if size != 1]
    return sorted(loops, key=read.strides.__getitem__) != sorted(loops, key=written.strides.__getitem__)


def _wanted(op: Structured, _: int, read: Layout, written: Layout) -> bool:
    return op.is_copy and transposes(read, written)


@register_pass("assign-layouts")
@dataclass(frozen=True)
class AssignLayouts(BufferRewrite):
    """Give temporaries the dimension order that turns their transposes into views.

    A transpose stays where a user needs the layout that it makes: a call, a result, or a reshape across it.
    """

    def rewrite(self, function: Function) -> None:
        function.program.statistics["transposes removed"] += coalesce(function, _wanted)
