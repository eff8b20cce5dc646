"""Valid programs that are easy to get wrong. Each one's `RUN` lines hold its right value, and run in an empty folder."""

import os
import re
import subprocess

import pytest
from support import BIN, ROOT, require

FAULTS = ROOT / "tests" / "faults"
DRIVER = ROOT / "tests" / "driver"
"""What people who come from `mlir-opt` and `mlir-runner` type."""


@pytest.mark.parametrize("path", sorted([*FAULTS.glob("*.mlir"), *DRIVER.glob("*.mlir")]), ids=lambda path: path.stem)
def test_run_lines(path, tmp_path):
    lines = re.findall(r"// RUN: (.*)", path.read_text())
    assert lines
    require(*re.findall(r"arm-none-eabi-gcc|qemu-\w+", "\n".join(lines)))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for line in lines:
        command = ["bash", "-c", line.replace("%s", str(path)).replace("%S", str(FAULTS))]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
