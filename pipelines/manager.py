"""Pipeline text to passes on a pass manager of any bindings."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

from ..analysis.program import Program
from ..dialect.bindings import children, ir_of, module_of
from ..dialect.errors import BufplanError
from ..dialect.handles import Context, Operation, PassManager
from ..dialect.interrupts import note_interrupt, passing_interrupts
from ..dialect.plan import load_dialect
from ..passes._base import Pass, registered_passes, run_manager
from .syntax import Element, instantiate, parse_pipeline

Defaults = Mapping[str, str]
"""Options for our passes by name, wherever they occur."""
Watchers = Mapping[tuple[str, str], Pass]
"""Passes to run "before" or "after" each pass of some name."""
_MOST_UNCOLLECTED = 500_000  # Objects. Stale analyses hold cycles, and those of a large function add up to gigabytes.
Statistics = list[tuple[str, Counter[str]]]


class Pipeline:
    """A name for a sequence of passes. It has options as a pass does."""

    def expand(self) -> str:
        raise NotImplementedError


@dataclass
class _Step:
    name: str
    instance: Pass
    path: Sequence[str]
    statistics: Counter[str] = field(default_factory=Counter)


def _as_pass(steps: list[_Step], programs: dict[Operation, Program], last: bool) -> Callable[..., None]:
    """Our passes as one callable for a pass manager. Those that follow each other share their `programs`."""

    def run(op: Operation, handle: Any) -> None:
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
                        if collecting and gc.get_count()[0] > _MOST_UNCOLLECTED:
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
    for child in children(op) if op.name != "func.func" and not on_functions else ():
        if child.name.endswith(".module") and (not path or child.name == path[0]):
            yield from _roots(child, path[1:])
    if not path or on_functions:
        yield op


def _flatten(
    elements: list[Element], path: tuple[str, ...], defaults: Defaults
) -> Iterator[tuple[tuple[str, ...], Element, Pass | None]]:
    registry = registered_passes()
    for element in elements:
        if element.nested is not None:
            yield from _flatten(element.nested, (*path, element.name), defaults)
        elif element.name not in registry:
            yield path, element, None
        else:
            options = f"{defaults.get(element.name, '')} {element.options}"
            made = instantiate(element.name, registry[element.name], options)
            if isinstance(made, Pipeline):
                yield from _flatten(parse_pipeline(made.expand()), path, defaults)
            else:
                yield path, element, cast(Pass, made)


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


def _watched(name: str, step: str | _Step, watchers: Watchers) -> list[str | _Step]:
    before, after = (
        [_Step("watch", watchers[key], ())] if key in watchers else [] for key in (("before", name), ("after", name))
    )
    return [*before, step, *after]


def populate(
    manager: PassManager,
    text: str,
    context: Context,
    defaults: Defaults | None = None,
    merge: bool = False,
    watchers: Watchers | None = None,
) -> Statistics:
    """Adds the passes. With `merge`, ours that follow each other are one to the manager, which then verifies once."""
    load_dialect(context)
    elements = parse_pipeline(text)
    if len(elements) == 1 and elements[0].nested is not None and elements[0].name in ("builtin.module", "any"):
        elements = elements[0].nested
    steps: list[str | _Step] = []
    for path, element, instance in _flatten(elements, (), defaults or {}):
        own = (
            _upstream_text(manager, context, path, element) if instance is None else _Step(element.name, instance, path)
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
    return [(step.name, step.statistics) for step in steps if isinstance(step, _Step)]


def add_passes(pm: PassManager, pipeline: str, context: Context | None = None) -> None:
    """Adds our passes and upstream's to a pass manager from any MLIR bindings.

    `context` is the one that the manager was made in; by default, the current one.
    """
    context = ir_of(pm).Context.current if context is None else context
    if context is None:
        raise BufplanError("add_passes needs a context: pass context=, or call it inside `with context:`")
    populate(pm, pipeline, context)


@passing_interrupts()
def run_pipeline(op: Operation, text: str, defaults: Defaults | None = None, verify: bool = True) -> Statistics:
    manager = module_of(op, "passmanager").PassManager(op.name, op.context)
    manager.enable_verifier(verify)
    statistics = populate(manager, text, op.context, defaults, merge=True)
    run_manager(manager, op)
    return statistics
