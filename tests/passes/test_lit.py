import subprocess

import pytest
import warm
from support import BIN, ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "lit_tests").rglob("*.mlir")), ids=lambda path: path.stem)
def test_lit(path):
    done = subprocess.run([BIN / "lit", "-v", f"-Dcommands={warm.commands()}", path], capture_output=True, text=True)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr
