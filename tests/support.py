"""Helpers for the tests."""

import contextlib
import re
import shutil
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from unittest import mock

import llvmlite.binding as llvm
import numpy as np
import pytest
import warm

from bufplan.analysis import Program
from bufplan.analysis.check.checker import check_plan
from bufplan.importers.source import load
from bufplan.pipelines import BufplanError
from bufplan.pipelines.manager import run_pipeline
from bufplan.planning import machine
from bufplan.runtime import jit
from bufplan.runtime.jit import generator
from bufplan.runtime.llvm.target import Target

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
INPUTS = [(False, 0), (True, 1), (False, 4), (True, 5)]


def require(*programs):
    if missing := sorted({program for program in programs if not shutil.which(program)}):
        pytest.skip(f"needs {', '.join(missing)}")


def transform(text, pipeline, allow_unregistered=False):
    module = load(text, allow_unregistered)
    run_pipeline(module.operation, pipeline)
    return str(module)


@contextlib.contextmanager
def without_llvm_optimization():
    at_level = Target.machine
    with (
        mock.patch.object(generator, "optimize", lambda text, *_: llvm.parse_assembly(text, llvm.create_context())),
        mock.patch.object(Target, "machine", lambda self: at_level(self, 0)),
    ):
        yield


def llvm_for(text):
    """LLVM's optimizer is slow, but it shows what is undefined. So every fourth program gets it."""
    return without_llvm_optimization() if zlib.crc32(text.encode()) % 4 else contextlib.nullcontext()


def threads_for_any_work():
    """So that the small kernels of a test are divided too."""
    eager = {core: replace(own, least_share=1, line_transfer=0) for core, own in machine._CORES.items()}
    return mock.patch.dict(machine._CORES, eager)


def outcomes(text, pipeline, inputs=INPUTS):
    """The results of `@main`, and the memory use of each call."""
    with llvm_for(text):
        main = jit(text, pipeline=pipeline)
    runs = [(main(*arguments), main.last_call) for arguments in inputs]
    return [result for result, _ in runs], [use for _, use in runs]


def assert_close(got, expected, tolerance=1e-4):
    got, expected = (value if isinstance(value, tuple) else (value,) for value in (got, expected))
    assert len(got) == len(expected)
    for a, b in zip(got, expected):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=0))


def tool(name, *arguments, stdin=None, status=0, **options):
    """With options for its process, other than its folder, it is the real command."""
    folder = warm.commands() if options.keys() <= {"cwd"} else BIN
    command = [folder / f"bufplan-{name}", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def verdict(plan):
    module = load(plan)
    with module.context, module.operation.location:
        try:
            return "in doubt" if check_plan(Program(module.operation)) else "proven"
        except BufplanError:
            return "rejected"


def listed(text):
    return [int(result) for result in re.findall(r"// main\(.*\) = (-?\d+)", text)]


def needs(extra, *modules):
    return [pytest.importorskip(name, reason=f"needs the extra '{extra}'") for name in (*modules, "torch_mlir")][0]
