"""Like mlir-opt, with bufplan's passes and every upstream pass. Passes run in the order of their flags."""

import argparse
import dataclasses
import inspect
import io
import re
import sys
import typing

from ..analysis.leftover_tensors import describe_leftover, leftover_tensor_ops
from ..dialect.errors import BufplanError, place_of
from ..importers.formats import read_module
from ..importers.tflite import is_tflite
from ..passes._base import options_of, registered_passes, run_manager
from ..pipelines.manager import Statistics, populate
from ..pipelines.source import BYTECODE_MAGIC, new_context
from ._common import Parser, command, read_input, write_outputs
from ._expectations import check_expectations
from ._options import add_argument_options, add_extension_options, arguments_of, load_extensions

_MARKER = b"// -----"
_SWITCHES = {
    "--split-input-file": "process the pieces between `// -----` lines apart",
    "--verify-diagnostics": "check the errors against `expected-error {{...}}` comments",
    "--mlir-print-op-generic": "print the generic form",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-print-local-scope": "print attributes and types in place, without aliases",
    "--mlir-print-ir-before-all": "print the IR before each pass",
    "--mlir-print-ir-after-all": "print the IR after each pass",
    "--mlir-timing": "print the time of each pass",
    "--mlir-pass-statistics": "print what each pass counted",
    "--mlir-disable-threading": "accepted for compatibility: passes always run on one thread",
    "--emit-bytecode": "write bytecode",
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
    parser.add_argument(
        "input", nargs="?", default="-", help="text, bytecode or a .tflite model; standard input by default"
    )
    parser.switch("-h --help", "show this text")
    parser.option("-o", "FILE", "the output file", default="-")
    parser.option("--pass-pipeline", "TEXT", "a pipeline, as in 'builtin.module(func.func(cse),plan-memory)'")
    for flag, text in _SWITCHES.items():
        parser.switch(flag, text)
    add_argument_options(parser)
    add_extension_options(parser)
    return parser


def _separate(parser: argparse.ArgumentParser, arguments: list[str]) -> tuple[list[str], list[str]]:
    """The driver's own arguments, and the passes. Either may have one dash or two."""
    own, passes = [], []
    known = {flag.lstrip("-"): (flag, action) for action in parser._actions for flag in action.option_strings}
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-") or argument == "-":
            own.append(argument)
        elif name not in known:
            passes.append(f"{name}{{{value}}}" if equals and "{" not in name else argument.lstrip("-"))
        elif known[name][1].nargs == "?":
            own.append(f"{known[name][0]}={value}")
        elif known[name][1].nargs != 0:
            given = value if equals else next(rest, None)
            own.append(known[name][0] if given is None else f"{known[name][0]}={given}")
        elif value.lower() not in ("0", "false"):
            own.append(known[name][0])
    return own, passes


def _print_statistics(statistics: Statistics) -> None:
    print("bufplan pass statistics", file=sys.stderr)
    for name, counters in statistics:
        print(f"  {name}", *(f"    (S) {count} {what}" for what, count in counters.items()), sep="\n", file=sys.stderr)


def _process(data: bytes, name: str, pipeline: str, options: argparse.Namespace) -> bytes:
    from mlir.passmanager import PassManager

    context = new_context(options.allow_unregistered_dialect)
    manager = PassManager("builtin.module", context)
    watched = options.mlir_timing or options.mlir_print_ir_after_all or options.mlir_print_ir_before_all
    statistics = populate(manager, pipeline, context, merge=not watched)
    module = read_module(data, name, context)
    style = {"enable_debug_info": options.mlir_print_debuginfo, "print_generic_op_form": options.mlir_print_op_generic}
    if options.mlir_print_ir_after_all or options.mlir_print_ir_before_all:
        manager.enable_ir_printing(options.mlir_print_ir_before_all, options.mlir_print_ir_after_all, **style)
    if options.mlir_timing:
        manager.enable_timing()
    if options.mlir_pass_statistics:
        manager.enable_statistics()
    arguments_of(options).apply(module.operation)
    run_manager(manager, module.operation)
    if any(name in ("bufferize", "plan-memory") for name, _ in statistics):
        for op in leftover_tensor_ops(module.operation):
            print(f"{place_of(op.location)}: warning: {describe_leftover(op)}", file=sys.stderr)
    if options.mlir_pass_statistics:
        _print_statistics(statistics)
    if options.emit_bytecode:
        module.operation.write_bytecode(stream := io.BytesIO())
        return stream.getvalue()
    text = module.operation.get_asm(binary=True, use_local_scope=options.mlir_print_local_scope, **style)
    return text.rstrip(b"\n") + b"\n"


@command
def main(arguments: list[str]) -> int:
    parser = _parser()
    own, passes = _separate(parser, arguments)
    options = parser.parse(own)
    load_extensions(options)
    if options.help:
        print(parser.format_help(), describe_passes(), sep="\n")
        return 0
    if passes and options.pass_pipeline is not None:
        raise BufplanError("--pass-pipeline cannot be combined with pass flags")
    pipeline = ",".join(passes) or options.pass_pipeline or ""
    data, name = read_input(options.input)
    split = options.split_input_file and not data.startswith(BYTECODE_MAGIC) and not is_tflite(data)
    outputs, line = [], 0
    errors: list[BufplanError] = []
    for piece in re.split(rb"(?m)^[ \t]*" + _MARKER + rb"[ \t]*(?=\r?$)", data) if split else [data]:
        text, failure = b"\n" * line + piece, None  # Each piece keeps its line numbers.
        line += piece.count(b"\n")
        try:
            outputs.append(_process(text, name, pipeline, options))
        except BufplanError as error:
            if error.location is None and not str(error).startswith(name):
                raise
            outputs.append(b"")
            failure = error
        errors += check_expectations(text, name, failure) if options.verify_diagnostics else filter(None, [failure])
    for found in errors:
        print(found, file=sys.stderr)
    if not errors or (options.o == "-" and split):
        write_outputs({options.o: (_MARKER + b"\n").join(outputs)})
    return 1 if errors else 0
