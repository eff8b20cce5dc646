"""Neither a program nor a converter can take the process down with it, or outlive it."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from bufplan.base.interrupts import passing_interrupts
from bufplan.importers.converters.limits import Limits, run_limited
from bufplan.passes.memref.reorder import Reorder
from bufplan.runtime import BufplanError, jit

RECURSION = """func.func @main(%n: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %done = arith.cmpi sle, %n, %zero : i64
  %r = scf.if %done -> i64 {
    scf.yield %one : i64
  } else {
    %less = arith.subi %n, %one : i64
    %inner = func.call @main(%less) : (i64) -> i64
    %third = arith.divui %inner, %three : i64
    %next = arith.addi %third, %n : i64
    scf.yield %next : i64
  }
  return %r : i64
}"""
WITH_A_BUFFER = """func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
  %b = math.exp %a : tensor<8xf32>
  return %b : tensor<8xf32>
}"""


def test_a_recursion_fails_before_the_stack_ends_on_any_thread():
    main, said = jit(RECURSION), []

    def call():
        said.append(main(3))
        with pytest.raises(BufplanError, match="stack") as error:
            main(1 << 40)
        said.append(error.type)

    call()
    (thread := threading.Thread(target=call)).start()
    thread.join()
    assert said == [3, BufplanError] * 2


@pytest.mark.parametrize("exception", [SystemExit, KeyboardInterrupt])
def test_an_exit_in_a_pass_comes_through_as_itself(exception):
    with mock.patch.object(Reorder, "run", side_effect=exception(7)), pytest.raises(exception, match="7"):
        jit(WITH_A_BUFFER)
    assert jit(WITH_A_BUFFER)(np.zeros(8, np.float32)).sum() == 8


def test_an_interrupt_lets_an_import_end(tmp_path, monkeypatch):
    (tmp_path / "interrupted.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nhas_ended = True")
    monkeypatch.syspath_prepend(tmp_path)
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), passing_interrupts():
            __import__("interrupted")
    finally:
        signal.signal(signal.SIGINT, old)
    assert sys.modules.pop("interrupted").has_ended


@pytest.mark.parametrize(
    ("script", "accident"),
    [
        ("pass", None),
        ("exit(3)", None),
        ("while True: pass", "the converter did not end within its 1 s"),
        ("bytearray(1 << 30)", "ran out of memory, of which it may have 256 MiB"),
        ("import os; os.abort()", "the converter crashed (Aborted)"),
    ],
)
def test_a_converter_is_held_to_its_limits(script, accident):
    done = run_limited([sys.executable, "-S", "-c", script], Limits(1, 256 << 20))
    assert accident in done.accident if accident else done.accident is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_converter_dies_with_us(tmp_path):
    converter = "import os, time; os.mkdir(str(os.getpid())); time.sleep(60)"
    script = f"""import sys
from bufplan.importers.converters.limits import Limits, run_limited
run_limited([sys.executable, "-c", {converter!r}], Limits(9, 1 << 30))"""

    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return found

    def has_ended(process):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return Path("/proc", process, "stat").read_text().split()[2] == "Z"
        return True

    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as parent:
        (child,) = wait_for(lambda: os.listdir(tmp_path))
        assert not has_ended(child)
        parent.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(child))
