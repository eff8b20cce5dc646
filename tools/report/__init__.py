"""Explain a plan: why a call needs the memory that it does, and what would lower that."""

import argparse
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ...analysis.explain.summary import Temporaries
from ...base.errors import BufplanError
from ...base.progress import Progress, on_the_terminal
from ...base.sources import InputFile
from ...dialect.handles import Operation
from ...importers.formats import read_module
from ...passes.plan.page_weights import PageWeights
from ...pipelines.trials import trial, unplanned_costs
from ...runtime.llvm.threads import Threads
from .._common import Parser, command, read_input, write_outputs
from .._options import (
    add_planning_options,
    add_target_options,
    arguments_of,
    job_of,
    load_extensions,
    planning_options,
)
from .._outputs import Output, Outputs, outputs_of, wanted_by
from .advice import Adviser
from .data import MadeFor, Report, as_csv, as_data
from .device import Device, given_options
from .findings import Findings, Request, examine, is_planned, only_entry, prepared
from .page import as_html
from .text import as_text

_FORMS = {
    "json": "the plan as JSON",
    "html": "one self-contained page",
    "csv": "the packing problem, for bufplan-solve",
}


def _dimension(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(\w+)=([0-9]{1,18})", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a dimension's name with a size, as in n=128")
    return match[1], int(match[2])


def _parser() -> Parser:
    parser = Parser("bufplan-report", __doc__)
    parser.add_argument("source", help="a program, or a plan from `bufplan-opt --bufplan-plan`; - for standard input")
    for form, text in _FORMS.items():
        parser.option(f"--{form}", "FILE", f"write {text}; to standard output without FILE", nargs="?", const="-")
    settings = {"action": "append", "default": [], "type": _dimension}
    parser.option("--at", "NAME=N", "explain a dynamic plan where this dimension has this size", **settings)
    parser.switch("--no-advice", "do not try other options; each is compiled, and takes as long as the plan itself")
    parser.option("--pipeline", "TEXT", "passes that make the plan, in place of bufplan-plan")
    parser.repeated("-e --entry", "NAME", "a function to explain; by default all public ones")
    parser.option("--threads", "N", "plan for N threads", type=int, default=1)
    add_target_options(parser)
    add_planning_options(parser, io_in_arena=True)
    return parser


def _check_names(request: Request, found: Findings, source: Operation) -> None:
    known = {dimension.name: None for call in found.calls for dimension in call.dimensions}
    for name in (name for name in request.at if name not in known):
        hint = f"the dimensions are {', '.join(known)}" if known else "all sizes are static"
        raise BufplanError(f"--at names '{name}', but {hint}", source.location)


def _report(source: Operation, name: str, options: argparse.Namespace, show: Progress) -> Report:
    """It plans as `bufplan-run` does; or, given a target, as `bufplan-compile` does."""
    from ...runtime.llvm.target import Target

    target, is_stored = Target.choose(options.target, options.cpu, options.features), is_planned(source)
    is_for_an_object = any((options.target, options.cpu, options.features, options.io_in_arena, options.stream))
    device, entries = Device(target, Threads(options.threads), is_for_an_object), options.entry
    if is_for_an_object and not entries and not is_stored:
        entries = only_entry(source)
    plan = target.adapted(planning_options(options))
    plan = replace(plan, workers=options.threads, heap=not is_for_an_object, share_arena=bool(entries))
    is_ours = options.pipeline is None and not is_stored
    pipeline = plan if is_ours else [PageWeights() if options.page_weights else (), options.pipeline or ""]
    request = Request(pipeline, arguments_of(options), entries, device, dict(options.at))

    show("optimizing")
    found = examine(root := prepared(source, request), request)
    _check_names(request, found, source)
    shapes = {} if is_stored else {call.function: call.given for call in found.calls}
    unplanned = unplanned_costs(root, shapes, target.pointer_width)
    with trial(root, "lower-tosa,bufferize{frees=false}") as (program, _, _):
        temporaries = Temporaries.of(program)

    adviser = Adviser(source, request, found, show)
    is_read = options.csv != "-" or options.json or options.html
    if is_read and not options.no_advice:
        adviser.try_any_shape(pipeline)
        if is_ours:
            adviser.try_options(plan)
            adviser.try_front(plan)
    made_for = MadeFor(None if is_stored else device.command, target.triple, target.cpu, [*given_options(options)])
    return Report(name, made_for, temporaries, found, unplanned, adviser.advice)


def _in_forms(file: InputFile, options: argparse.Namespace, forms: Iterable[str], show: Progress) -> Outputs:
    source = read_module(file, job := job_of(options, file, show)).operation
    with source.context, source.location:
        report = _report(source, file.name, options, show)
    texts = {
        "json": lambda: json.dumps(as_data(report), indent=1) + "\n",
        "html": lambda: as_html(report),
        "csv": lambda: as_csv(report.found.plan),
        "text": lambda: as_text(report),
    }
    return Outputs({form: Output.of(texts[form]().encode(errors="replace")) for form in forms}, beside=job.beside)


@command
def main(arguments: list[str]) -> None:
    options = _parser().parse(arguments)
    load_extensions(options)
    file = read_input(options.source)
    forms = {place: form for form in _FORMS if (place := getattr(options, form)) is not None}
    forms.setdefault("-", "text")
    with on_the_terminal() as show:
        wanted = wanted_by("report", file, options, _FORMS, [(form, place == "-") for place, form in forms.items()])
        outputs = outputs_of(wanted, partial(_in_forms, file, options, forms.values(), show))
    write_outputs({place: outputs.files[form].chunks() for place, form in forms.items()})
