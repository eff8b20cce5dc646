"""Like mlir-opt, with bufplan's passes and every upstream pass. Passes run in the order of their flags."""

import argparse
import dataclasses
import inspect
import os
import re
import sys
import typing
from collections.abc import Iterator

from ..analysis.flow.leftover_tensors import describe_leftover, leftover_tensor_ops
from ..base.errors import BufplanError, Diagnostic, collecting, place_of, report
from ..base.progress import on_the_terminal
from ..base.sources import InputFile
from ..dialect.bindings import children
from ..dialect.diagnostics import diagnostics_of
from ..dialect.handles import Module, Operation, UpstreamDiagnostic
from ..importers.formats import is_text, read_module
from ..importers.job import Job
from ..importers.source import new_context
from ..passes._base import options_of, registered_passes, run_manager
from ..pipelines.manager import Statistics, populate
from ._common import Parser, command, read_input, write_outputs
from ._debugging import (
    add_debugging_options,
    dialects,
    dump_pipeline,
    keeping_a_reproducer,
    split_reproducer,
    verify_roundtrip,
)
from ._expectations import check_expectations
from ._options import add_argument_options, add_extension_options, arguments_of, load_extensions
from ._printing import Printing, add_printing_options

_MARKER = "// -----"
_FALSE, _TRUE = ("0", "false"), ("1", "true")
_ALSO_SWITCHES = ("split-input-file", "verify-diagnostics")
"""Their values are optional, and they also take true and false."""
_SWITCHES = {
    "--no-implicit-module": "the input is one op, which is printed without a module around it",
    "--verify-each": "verify the IR between passes; the default, unless it is set to false",
    "--mlir-timing": "print the time of each pass",
    "--mlir-pass-statistics": "print what each pass counted",
    "--mlir-disable-threading": "accepted for compatibility: passes always run on one thread",
}


def describe_passes() -> str:
    lines = ["bufplan passes and pipelines (options go as --name='key=value key=value'):"]
    for name, cls in registered_passes().items():
        lines.append(f"  --{name:<24}{(inspect.getdoc(cls) or '').partition(chr(10))[0]}")
        hints = typing.get_type_hints(cls)
        for key, field in options_of(cls).items():
            literal = typing.get_origin(hints[field.name]) is typing.Literal
            choices = f" [{'|'.join(map(str, typing.get_args(hints[field.name])))}]" if literal else ""
            has_default = field.default not in (None, "", dataclasses.MISSING)
            default = f" (default: {str(field.default).lower()})" if has_default else ""
            lines.append(f"      {key:<22}{field.metadata.get('help', '')}{choices}{default}")
    return "\n".join(lines)


def _parser() -> Parser:
    usage = "%(prog)s [options] [--pass[=options] ...] [input]"
    parser = Parser("bufplan-opt", __doc__, add_help=False, usage=usage)
    parser.add_argument("input", nargs="?", default="-", help="text, bytecode or a model; standard input by default")
    parser.switch("-h --help", "show this text")
    parser.option("-o", "FILE", "the output file", default="-")
    parser.option("-p --pass-pipeline", "TEXT", "a pipeline, as in 'builtin.module(func.func(cse),plan-memory)'")
    for flag, text in _SWITCHES.items():
        parser.switch(flag, text)
    parser.set_defaults(verify_each=True)
    parser.attached("--split-input-file", "MARKER", f"process the pieces between `{_MARKER}` lines apart")
    parser.option("--output-split-marker", "MARKER", "the line between the outputs of those", default=_MARKER)
    expected = "check diagnostics against comments like `expected-error {{...}}`"
    parser.attached("--verify-diagnostics", "only-expected", expected, choices=["", "all", "only-expected"])
    add_printing_options(parser)
    add_debugging_options(parser)
    add_argument_options(parser)
    add_extension_options(parser)
    return parser


def _separate(parser: argparse.ArgumentParser, arguments: list[str]) -> tuple[list[str], list[str]]:
    """The driver's own arguments, and the passes. Either may have one dash or two."""
    own, passes, off = [], [], []
    known = {flag.lstrip("-"): (flag, action) for action in parser._actions for flag in action.option_strings}
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-") or argument == "-":
            own.append(argument)
        elif name not in known:
            passes.append(f"{name}{{{value}}}" if equals and "{" not in name else argument.lstrip("-"))
        elif value.lower() in _FALSE and (known[name][1].nargs == 0 or name in _ALSO_SWITCHES):
            off.append(known[name][1].dest)
        elif known[name][1].nargs == "?":
            own.append(f"{known[name][0]}={'' if name in _ALSO_SWITCHES and value.lower() in _TRUE else value}")
        elif known[name][1].nargs != 0:
            given = value if equals else next(rest, None)
            own.append(known[name][0] if given is None else f"{known[name][0]}={given}")
        else:
            own.append(known[name][0])
    if "verify_each" in off:
        parser.set_defaults(verify_each=False)
    return own, passes


def _print_statistics(statistics: Statistics) -> None:
    print("bufplan pass statistics", file=sys.stderr)
    for name, counters in statistics:
        print(f"  {name}", *(f"    (S) {count} {what}" for what, count in counters.items()), sep="\n", file=sys.stderr)


def _top(module: Module, options: argparse.Namespace) -> Operation:
    """What is printed. The parser gives the module that it adds the line 0."""
    if not options.no_implicit_module or not place_of(module.operation.location).endswith(":0:0"):
        return module.operation
    if len(ops := list(children(module.operation))) != 1:
        raise BufplanError(
            f"source must contain a single top-level operation, found: {len(ops)}", module.operation.location
        )
    return ops[0]


def _report_unless_error(diagnostic: UpstreamDiagnostic) -> bool:
    """An error reaches us as an exception."""
    found = diagnostics_of(diagnostic)
    if found and found[0].severity != "error":
        for each in found:
            report(each)
    return True


def _process(file: InputFile, pipeline: str, options: argparse.Namespace) -> bytes:
    from mlir.passmanager import PassManager

    context, printing = new_context(options.allow_unregistered_dialect), Printing(options)
    manager = PassManager("builtin.module", context)
    manager.enable_verifier(options.verify_each)
    is_watched = options.mlir_timing or printing.watches_all
    statistics = populate(manager, pipeline, context, merge=not is_watched, watchers=printing.watchers)
    printing.enable(manager)
    if options.mlir_timing:
        manager.enable_timing()
    if options.mlir_pass_statistics:
        manager.enable_statistics()
    with context.attach_diagnostic_handler(_report_unless_error):
        with on_the_terminal() as show:
            module = read_module(file, Job(file.name, context, show, dict(options.shape)))
        _top(module, options)
        arguments_of(options).apply(module.operation)
        if options.verify_roundtrip:
            verify_roundtrip(module, context)
        with keeping_a_reproducer(module, pipeline, options):
            run_manager(manager, module.operation)
    if any(name in ("bufferize", "plan-memory") for name, _ in statistics):
        for op in leftover_tensor_ops(module.operation):
            report(Diagnostic("warning", describe_leftover(op), place_of(op.location)))
    if options.mlir_pass_statistics:
        _print_statistics(statistics)
    is_alone = len(list(children(module.operation))) == 1
    return printing.output(_top(module, options) if is_alone else module.operation)


def _pieces(file: InputFile, marker: str) -> Iterator[InputFile]:
    """Each keeps its line numbers."""
    lines = 0
    for piece in re.split(rb"(?m)^[ \t]*" + re.escape(os.fsencode(marker)) + rb"[ \t]*(?=\r?$)", file.read()):
        yield InputFile(file.name, b"\n" * lines + piece)
        lines += piece.count(b"\n")


def _attempt(file: InputFile, pipeline: str, options: argparse.Namespace) -> tuple[bytes, list[Diagnostic]]:
    try:
        return _process(file, pipeline, options), []
    except BufplanError as error:
        if error.location is None and not str(error).startswith(file.name):
            raise
        return b"", error._diagnostics


def _outcome(file: InputFile, pipeline: str, options: argparse.Namespace) -> tuple[bytes, list[Diagnostic]]:
    """The output, and what makes the run fail."""
    if options.verify_diagnostics is None:
        return _attempt(file, pipeline, options)
    with collecting() as reported:
        output, errors = _attempt(file, pipeline, options)
    is_lenient = options.verify_diagnostics == "only-expected"
    return output, check_expectations(file.read(), file.name, reported + errors, is_lenient)


@command
def main(arguments: list[str]) -> int:
    parser = _parser()
    own, passes = _separate(parser, arguments)
    options = parser.parse(own)
    load_extensions(options)
    if options.help:
        print(parser.format_help(), describe_passes(), sep="\n")
        return 0
    if options.list_passes or options.show_dialects:
        print(describe_passes() if options.list_passes else f"Available Dialects: {','.join(dialects())}")
        return 0
    if passes and options.pass_pipeline is not None:
        raise BufplanError("--pass-pipeline cannot be combined with pass flags")
    pipeline = ",".join(passes) or options.pass_pipeline or ""
    file = read_input(options.input)
    if options.run_reproducer:
        text, kept = split_reproducer(file.read())
        if kept is None or pipeline:
            raise BufplanError("--run-reproducer takes a file that holds a pipeline, and no other passes", file.name)
        file, pipeline = InputFile(file.name, text), kept
    if options.dump_pass_pipeline:
        dump_pipeline(pipeline)
    is_split = options.split_input_file is not None and is_text(file)
    pieces = _pieces(file, options.split_input_file or _MARKER) if is_split else [file]
    outputs, found = zip(*(_outcome(piece, pipeline, options) for piece in pieces))
    errors = [error for own_errors in found for error in own_errors]
    for error in errors:
        report(error)
    if not errors or (options.o == "-" and is_split):
        write_outputs({options.o: (os.fsencode(options.output_split_marker) + b"\n").join(outputs)})
    return 1 if errors else 0
