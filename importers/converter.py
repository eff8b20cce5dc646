"""Runs torch-mlir's converters, which take the dialects of PyTorch, ONNX and StableHLO to linalg on tensors."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

from ..dialect.errors import BufplanError
from ..dialect.handles import Context, Module
from ..pipelines.source import parse
from .leftovers import lower_leftovers

_ERROR = re.compile(r"^(?:(.*?): )?error: (.*)", re.MULTILINE)
_OPERATOR = re.compile(r'"torch\.operator"\(.*?name = "([^"]*)"')
_LONGEST_MESSAGE = 300


def require(extra: str, what: str, place: str | None, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise BufplanError(f"reading {what} needs an extra: pip install 'bufplan[{extra}]'", place)


def first_line(said: object) -> str:
    return str(said).strip().partition("\n")[0]


def _failure(log: str, name: str) -> BufplanError:
    if not (error := _ERROR.search(log)):
        return BufplanError(f"the converter stopped: {first_line(log)[:_LONGEST_MESSAGE]}", name)
    place, message = (error[1] or name).replace("<stdin>", name), error[2][:_LONGEST_MESSAGE]
    if op := re.search(r"failed to legalize operation '([^']*)'", message):
        wrapped = _OPERATOR.search(log) if op[1] == "torch.operator" else None
        message = f"cannot lower '{(wrapped or op)[1].removeprefix('torch.')}'"
    return BufplanError(message, place)


def run_converter(text: bytes, pipeline: str, name: str) -> bytes:
    """In a process of its own: it is another version of MLIR, and what it cannot take may abort it."""
    spec = find_spec("torch_mlir")
    assert spec is not None and spec.submodule_search_locations
    tool = Path([*spec.submodule_search_locations][0], "_mlir_libs", "torch-mlir-opt")
    printing = "--mlir-print-op-generic", "--mlir-print-debuginfo"
    done = subprocess.run(
        [tool, f"--pass-pipeline=builtin.module({pipeline})", *printing], input=text, capture_output=True
    )
    if done.returncode:
        raise _failure(done.stderr.decode(errors="replace"), name)
    return done.stdout.replace(b'loc("<stdin>":', b'loc("-":')


def convert(text: bytes, pipeline: str, name: str, context: Context) -> Module:
    converted = run_converter(text, pipeline, name)
    allowed, context.allow_unregistered_dialects = context.allow_unregistered_dialects, True
    module = parse(converted, name, context)
    with context, module.operation.location:
        lower_leftovers(module.operation)
    context.allow_unregistered_dialects = allowed
    return module
