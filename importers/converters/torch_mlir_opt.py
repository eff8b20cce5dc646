"""Runs torch-mlir's converters, which take the dialects of PyTorch, ONNX and StableHLO to linalg on tensors."""

import re
from importlib.util import find_spec
from pathlib import Path

from ...base.errors import BufplanError, first_line
from ...dialect.handles import Context, Module
from ..refusals import Refused, cannot_lower
from ..source import parse
from .leftovers import lower_leftovers
from .limits import Limits, Outcome, run_limited
from .sums import widen_sums

_ERROR = re.compile(r"^(?:(.*?): )?error: (.*)", re.MULTILINE)
_ILLEGAL = re.compile(r"failed to legalize operation '([^']*)'")
_SETTING = re.compile(r"torch\.(constant\.|vtensor\.literal|prim\.ListConstruct)")
"""The ops that only hold the settings of another."""
_LONGEST_MESSAGE = 300


def is_setting(name: str) -> bool:
    return bool(_SETTING.match(name))


def _failure(log: str, name: str) -> BufplanError:
    if not (error := _ERROR.search(log)):
        return BufplanError(f"the converter stopped: {first_line(log)[:_LONGEST_MESSAGE]}", name)
    place, message = error[1] or name, error[2][:_LONGEST_MESSAGE]
    place = place.replace("<stdin>", name)
    illegal = _ILLEGAL.search(message)
    return cannot_lower([Refused(illegal[1], place)]) if illegal else BufplanError(message, place)


def run_tool(text: bytes, pipeline: str, *flags: str) -> Outcome:
    """In a process of its own: it is another version of MLIR, and what it cannot take may abort it."""
    spec = find_spec("torch_mlir")
    assert spec is not None and spec.submodule_search_locations
    tool = Path([*spec.submodule_search_locations][0], "_mlir_libs", "torch-mlir-opt")
    command = [str(tool), f"--pass-pipeline=builtin.module({pipeline})", "--mlir-disable-threading", *flags]
    return run_limited(command, Limits.for_model(text.count(b" = "), len(text)), text)


def run_converter(text: bytes, pipeline: str, name: str) -> bytes:
    done = run_tool(text, pipeline, "--mlir-print-op-generic", "--mlir-print-debuginfo")
    if done.accident:
        raise BufplanError(done.accident, name)
    if done.status:
        raise _failure(done.log, name)
    return done.output.replace(b'loc("<stdin>":', b'loc("-":')


def convert(text: bytes, pipeline: str, name: str, context: Context) -> Module:
    converted = run_converter(text, pipeline, name)
    allowed, context.allow_unregistered_dialects = context.allow_unregistered_dialects, True
    module = parse(converted, name, context)
    with context, module.operation.location:
        lower_leftovers(module.operation)
        widen_sums(module.operation)
    context.allow_unregistered_dialects = allowed
    return module
