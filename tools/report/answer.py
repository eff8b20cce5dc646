"""What a user asks first: for which device is this, how much does it need there, and what would lower that?"""

from collections.abc import Iterator

from ...analysis.explain.dimensions import Dimension
from .._costs import cost_notes
from .advice import Advice, Gain
from .data import MadeFor, Report
from .findings import Call

_BASES = {"given": "", "bound": ", its bound", "assumed": ", assumed; see --at"}


def in_bytes(size: int | None) -> str:
    return "unknown size" if size is None else f"{size:,} bytes"


def made_for_line(made_for: MadeFor) -> str:
    if made_for.command is None:
        return "a saved plan, as it stands"
    target = f"{made_for.target} ({made_for.cpu})" if made_for.cpu else made_for.target
    return f"as {made_for.command} plans it for {target}, with {' '.join(made_for.options) or 'no options'}"


def _dimension(dimension: Dimension) -> str:
    what = f"argument {dimension.argument}"
    what = what if dimension.axis is None else f"dimension {dimension.axis} of {what}"
    return f"{dimension.name} = {dimension.value:,} ({what}{_BASES[dimension.basis]})"


def _formula(formula: str | None) -> str:
    return "a formula that is too long to print" if formula is None else f"{formula} bytes"


def note_lines(report: Report, call: Call) -> Iterator[str]:
    """What the sizes hold for, and what they leave out."""
    if call.dimensions:
        yield f"at {'; '.join(map(_dimension, call.dimensions))}"
    if call.is_dynamic:
        yield f"the arena takes {_formula(call.formula)}"
    yield from cost_notes(call.cost)
    if refusal := report.found.refusal:
        yield f"the code and its frames on the stack are not counted: {refusal}"
    elif (footprint := report.found.footprint) and footprint.stack is None:
        yield "the stack has no bound, and its frames are not counted"


def _floor(call: Call) -> str:
    cost, memory = call.cost, call.needs.written.name
    inside = max(("inputs", cost.inputs_in_arena), ("outputs", cost.outputs_in_arena), key=lambda part: part[1])
    parts = inside, *((part, getattr(cost, part)) for part in ("arguments", "results", "state", "globals"))
    names = " and ".join(part for part, size in parts if size)
    return f"with these options no plan needs less than {in_bytes(cost.least)} of {memory}: its {names}, whole"


def limit_lines(report: Report, call: Call) -> Iterator[str]:
    """How far the plan is from the least, and what holds it up."""
    if call.cost.least:
        yield _floor(call)
    arenas = (arena for arena in report.found.plan.arenas if (arena.function, arena.kind) == (call.function, "arena"))
    arena = max(arenas, key=lambda arena: arena.at_call.size or 0, default=None)
    if arena is None or not (peak := arena.at_call).size or not peak.at_peak:
        return
    bound = f"its lower bound, the {in_bytes(peak.lower_bound)} that are live at the peak"
    gap = peak.size - peak.lower_bound
    yield (
        f"the arena is {in_bytes(gap)} above {bound}: that is alignment and gaps" if gap else f"the arena is at {bound}"
    )
    largest = max((arena.buffers[i] for i in peak.at_peak), key=lambda buffer: buffer.call_size or 0)
    why = f": {largest.why}" if largest.why else ""
    yield f"the largest buffer there, of {in_bytes(largest.call_size)}, is {largest.name}{why}"


def _gain(gain: Gain, call: Call) -> str:
    arena = f"{'a static' if gain.makes_static else 'an'} arena of {in_bytes(gain.arena)}"
    return f"{gain.option} gives {in_bytes(gain.ram)} of {call.needs.written.name}, with {arena}"


def advice_lines(advice: Advice, call: Call) -> Iterator[str]:
    yield from (_gain(gain, call) for gain in advice.gains)
    if other := advice.any_shape:
        at = ", ".join(f"{dimension.name} = {dimension.value:,}" for dimension in other.dimensions)
        yield f"a plan for any shape takes {_formula(other.formula)}: {in_bytes(other.arena)} at {at}"
