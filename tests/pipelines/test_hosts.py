"""Our passes inside other projects' bindings. These need the `hosts` extra."""

import importlib.util
import subprocess
import sys

import pytest
from support import ROOT, transform

from bufplan.importers.source import load
from bufplan.runtime import jit


def need(host):
    if importlib.util.find_spec(host.partition(".")[0]) is None:
        pytest.skip(f"needs {host}")


def inside(host, pipeline, text):
    need(host)
    return subprocess.run(
        [sys.executable, ROOT / "tests" / "host.py", host, pipeline], input=text, capture_output=True, text=True
    )


def generic(text):
    module = load(text)
    return module.operation.get_asm(print_generic_op_form=True)


@pytest.mark.parametrize("host", ["torch_mlir", "iree.compiler", "jaxlib.mlir"])
@pytest.mark.parametrize(
    ("pipeline", "allocations"),
    [
        ("buffer-reuse", 5),
        ("plan-memory,lower-plan", 1),
        ("bufplan-optimize{raise-loops=false}", 1),
        ("bufplan-optimize", 0),
    ],
)
def test_passes_run_in_the_host(host, pipeline, allocations):
    text = transform((ROOT / "tests" / "cases" / "loop_local.mlir").read_text(), "convert-linalg-to-loops")
    done = inside(host, pipeline, generic(text))
    assert done.returncode == 0, done.stderr
    main = jit(done.stdout, pipeline="")
    assert (main(True, 5), main.last_call.allocations) == (-4042249308282178560, allocations)


def test_a_host_that_lacks_a_pass_says_so():
    done = inside("iree.compiler", "buffer-deallocation-pipeline", "module {}")
    assert "unknown pass 'buffer-deallocation-pipeline': neither bufplan nor these MLIR bindings have it" in done.stderr
