"""Programs that are easy to get wrong. Each one's `RUN` lines or assertions hold its right value."""

import os
import re
import runpy
import subprocess
import sys

import pytest
import warm
from support import BIN, ROOT, require

FAULTS = ROOT / "tests" / "faults"
DRIVER = ROOT / "tests" / "driver"
"""What people who come from `mlir-opt` and `mlir-runner` type."""
EXTRAS = ("torch", "onnx", "jax")


@pytest.mark.parametrize("path", sorted([*FAULTS.glob("*.mlir"), *DRIVER.glob("*.mlir")]), ids=lambda path: path.stem)
def test_run_lines(path, tmp_path):
    lines = re.findall(r"// RUN: (.*)", path.read_text())
    assert lines
    require(*re.findall(r"arm-none-eabi-gcc|qemu-\w+", "\n".join(lines)))
    folders = [BIN] if "ulimit" in "".join(lines) else [warm.commands(), BIN]
    environment = os.environ | {"PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]])}
    for line in lines:
        command = ["bash", "-c", line.replace("%s", str(path)).replace("%S", str(FAULTS))]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("path", sorted(FAULTS.glob("*.py")), ids=lambda path: path.stem)
def test_scripts(path, tmp_path, monkeypatch):
    """One that takes signals, measures its process or exits with the status of another gets a process of its own."""
    imported = re.findall(r"^import (\w+)", path.read_text(), re.MULTILINE)
    for extra in (extra for extra in EXTRAS if extra in imported):
        for module in (extra, "torch_mlir"):
            pytest.importorskip(module, reason=f"needs the extra '{extra}'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    if {"signal", "resource", "subprocess"}.isdisjoint(imported):
        runpy.run_path(str(path))
    else:
        done = subprocess.run([sys.executable, path], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
