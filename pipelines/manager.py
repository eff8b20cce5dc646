"""Pipeline text to passes on a pass manager of any bindings."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple, TypedDict

from ..analysis.flow.program import Program
from ..base.errors import BufplanError
from ..base.interrupts import note_interrupt, passing_interrupts
from ..base.units import Bytes
from ..dialect.bindings import children, ir_of, module_of
from ..dialect.handles import Context, Operation, PassManager, RunningPass
from ..dialect.plan import load_dialect
from ..passes._base import Pass, options_of, registered_passes, run_manager
from ..planning.machine import Core
from ..planning.packing.solver import EffortLevel
from .syntax import Element, parse_options, parse_pipeline


class Defaults(TypedDict, total=False):
    """Options for each of our passes that has them, wherever nothing else gives them."""

    vector_bits: int
    core: Core
    pointer_width: int
    alignment: int
    effort: EffortLevel
    split: bool
    memory_limit: Bytes | None
    io_in_arena: bool
    share_arena: bool
    workers: int
    arena: Literal["heap", "arg", "global"]
    sanitize: bool
    guard: int
    explain: bool
    keep_linalg: bool


Watchers = Mapping[tuple[str, str], Pass]
"""Passes to run "before" or "after" each pass of some name."""
_MOST_UNCOLLECTED = 500_000  # Objects. Stale analyses hold cycles, and those of a large function add up to gigabytes.
Statistics = list[tuple[str, Counter[str]]]


class Pipeline:
    """A name for a sequence of passes. It has options as a pass does."""

    def expand(self) -> "Steps":
        raise NotImplementedError


Steps = str | Pass | Pipeline | Sequence["Steps"]
"""Pipeline text; or our passes as objects, between which upstream's stand as text."""


@dataclass
class _OwnPass:
    name: str
    instance: Pass
    path: Sequence[str]
    statistics: Counter[str] = field(default_factory=Counter)


def _as_pass(steps: list[_OwnPass], programs: dict[Operation, Program], last: bool) -> Callable[..., None]:
    """Our passes as one callable for a pass manager. Those that follow each other share their `programs`."""

    def run(op: Operation, handle: RunningPass) -> None:
        # The analyses make many objects; collecting as they grow takes a third of the time.
        collecting, done = gc.isenabled(), last
        gc.disable()
        try:
            with op.context, op.location:
                for step in steps:
                    for root in _roots(op.operation, step.path):
                        program = programs.get(root) or Program(root)
                        programs.clear()  # A pass on one module may change those inside it.
                        programs[root] = program
                        program.statistics = step.statistics
                        step.instance.run(program)
                        if gc.get_count()[0] > _MOST_UNCOLLECTED:  # Also in a pipeline that a pass runs.
                            gc.collect()
        except BaseException as error:  # An exception that escapes a pass corrupts the context.
            if not isinstance(error, Exception):
                note_interrupt(error)
            known = error if isinstance(error, BufplanError) else BufplanError(f"pass '{step.name}' failed: {error!r}")
            handle.signal_pass_failure()
            (op.location if known.location is None else known.location).emit_error(known.message)
            done = True
        if done:
            programs.clear()
        if collecting:
            gc.enable()

    return run


def _roots(op: Operation, path: Sequence[str]) -> Iterator[Operation]:
    """The modules to run on, inner ones first. A pass nested on functions still sees their module, for its calls."""
    on_functions = path and path[0] in ("func.func", "any")
    if op.name != "func.func" and not on_functions:
        for child in children(op):
            if child.name.endswith(".module") and (not path or child.name == path[0]):
                yield from _roots(child, path[1:])
    if not path or on_functions:
        yield op


class _Listed(NamedTuple):
    path: tuple[str, ...]
    """The ops that it is nested on."""
    element: Element
    instance: Pass | None
    """None for one of upstream's."""


def _own_options(cls: type, defaults: Mapping[str, object]) -> dict[str, object]:
    """A plugin's option may mean something else by the same name."""
    names = {entry.name for entry in options_of(cls).values()} if cls.__module__.startswith("bufplan.") else ()
    return {name: value for name, value in defaults.items() if name in names}


def _listed_in_text(
    elements: list[Element], path: tuple[str, ...], defaults: Mapping[str, object]
) -> Iterator[_Listed]:
    registry = registered_passes()
    for element in elements:
        if element.nested is not None:
            yield from _listed_in_text(element.nested, (*path, element.name), defaults)
        elif (cls := registry.get(element.name)) is None:
            yield _Listed(path, element, None)
        else:
            made = cls(**_own_options(cls, defaults) | parse_options(element.name, cls, element.options))
            yield from _listed_of(made, path, defaults)


def _listed_of(made: Pass | Pipeline, path: tuple[str, ...], defaults: Mapping[str, object]) -> Iterator[_Listed]:
    """A pipeline hands its own options on to its passes. They get the other defaults from here."""
    if isinstance(made, Pipeline):
        others = {name: value for name, value in defaults.items() if not hasattr(made, name)}
        yield from _listed(made.expand(), path, others)
    else:
        yield _Listed(path, Element(made.pass_name), made)


def _listed(steps: Steps, path: tuple[str, ...], defaults: Mapping[str, object]) -> Iterator[_Listed]:
    if isinstance(steps, str):
        elements = parse_pipeline(steps)
        if len(elements) == 1 and elements[0].nested is not None and elements[0].name in ("builtin.module", "any"):
            elements = elements[0].nested
        yield from _listed_in_text(elements, path, defaults)
    elif isinstance(steps, Pass | Pipeline):
        changes = _own_options(type(steps), defaults)
        yield from _listed_of(replace(steps, **changes) if changes else steps, path, defaults)  # type: ignore[type-var]
    else:
        for step in steps:
            yield from _listed(step, path, defaults)


def _upstream_text(manager: PassManager, context: Context, path: tuple[str, ...], element: Element) -> str:
    """The text of an upstream pass, nested as `mlir-opt` would nest it."""
    text = f"{element.name}{{{element.options}}}" if element.options else element.name
    anchor = path[-1] if path else str(manager).partition("(")[0]
    try:
        probe = module_of(manager, "passmanager").PassManager
        probe("builtin.module" if anchor == "any" and not path else anchor, context).add(text)
    except ValueError as error:
        if restricted := re.search(r"restricted to '([\w.]+)'", str(error)):
            path += (restricted[1],)
        elif "does not refer to a registered pass" in str(error):
            message = f"unknown pass '{element.name}': neither bufplan nor these MLIR bindings have it"
            raise BufplanError(message) from None
        else:
            reason = re.sub(r"<Pass-Options-Parser>: |\s*failed to add.*", "", str(error), flags=re.DOTALL)
            raise BufplanError(f"bad options for pass '{element.name}': {reason.strip() or element.options}") from None
    return "".join(f"{name}(" for name in path) + text + ")" * len(path)


def spelled_out(pipeline: str) -> list[str]:
    """Each pass, with the options that differ from their defaults."""

    def spelled(listed: _Listed) -> str:
        element, instance = listed.element, listed.instance
        own = ((key, getattr(instance, field.name), field) for key, field in options_of(type(instance)).items())
        plain = (
            f"{key}={str(value).lower()}"
            for key, value, field in own
            if value != field.default and isinstance(value, int | str)
        )
        options = element.options if instance is None else " ".join(plain)
        return (
            "".join(f"{name}(" for name in listed.path)
            + element.name
            + f"{{{options}}}" * bool(options)
            + ")" * len(listed.path)
        )

    return [*map(spelled, _listed(pipeline, (), {}))]


def _watched(name: str, step: str | _OwnPass, watchers: Watchers) -> list[str | _OwnPass]:
    before, after = (
        [_OwnPass("watch", watchers[key], ())] if key in watchers else [] for key in (("before", name), ("after", name))
    )
    return [*before, step, *after]


def populate(
    manager: PassManager,
    pipeline: Steps,
    context: Context,
    defaults: Defaults | None = None,
    merge: bool = False,
    watchers: Watchers | None = None,
) -> Statistics:
    """Adds the passes. With `merge`, ours that follow each other are one to the manager, which then verifies once."""
    load_dialect(context)
    steps: list[str | _OwnPass] = []
    for path, element, instance in _listed(pipeline, (), defaults or {}):
        own = (
            _upstream_text(manager, context, path, element)
            if instance is None
            else _OwnPass(element.name, instance, path)
        )
        steps += _watched(element.name, own, watchers or {})
    for _, streak in groupby(steps, type):
        ours = []
        for step in streak:
            if isinstance(step, str):
                manager.add(step)
            else:
                ours.append(step)
        programs: dict[Operation, Program] = {}
        for group in [ours] if merge and ours else [[step] for step in ours]:
            manager.add(_as_pass(group, programs, group[-1] is ours[-1]), name=group[0].name, argument=group[0].name)
    return [(step.name, step.statistics) for step in steps if isinstance(step, _OwnPass)]


def add_passes(pm: PassManager, pipeline: str, context: Context | None = None) -> None:
    """Adds our passes and upstream's to a pass manager from any MLIR bindings.

    `context` is the one that the manager was made in; by default, the current one.
    """
    context = ir_of(pm).Context.current if context is None else context
    if context is None:
        raise BufplanError("add_passes needs a context: pass context=, or call it inside `with context:`")
    populate(pm, pipeline, context)


@passing_interrupts()
def run_pipeline(op: Operation, pipeline: Steps, defaults: Defaults | None = None, verify: bool = True) -> Statistics:
    manager = module_of(op, "passmanager").PassManager(op.name, op.context)
    manager.enable_verifier(verify)
    statistics = populate(manager, pipeline, op.context, defaults, merge=True)
    run_manager(manager, op)
    return statistics
