"""`Function` as the manual shows it: with four analyses as properties, though it knows none of them itself."""

from .aliases.points_to import points_to_of
from .flow.dominance import dominance_of
from .flow.program import Function, Program
from .lifetimes.userange import useranges_of
from .sizes.symbolic import sizes_of

__all__ = ["Function", "Program"]

_SHOWN = {"dominance": dominance_of, "points_to": points_to_of, "sizes": sizes_of, "useranges": useranges_of}
for _name, _analysis in _SHOWN.items():
    setattr(Function, _name, property(_analysis))
