"""What a release's manual shows, and what that release has stored, keeps working.

Each folder of `releases/` is named after a commit. That commit's tools wrote its `surface.json`, `plan.*`, `report.json`,
`*.csv` and `net.h`, and ran the rest. Never edit one.
"""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import surface
from support import ROOT, require, tool

from bufplan.runtime import jit

RELEASES = sorted((ROOT / "tests" / "releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def accepts(new, old):
    """Whether each call that fits the old parameters means the same with the new ones."""
    positional = [parameter for parameter in old if not parameter.startswith(":")]
    added = [parameter for parameter in new if parameter not in old]
    return new[: len(positional)] == positional and set(old) <= set(new) and all("=" in p or "*" in p for p in added)


def holds(new, old):
    """Whether JSON has all that it had."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_names_flags_and_options(release):
    names, commands = surface.names(), surface.commands()
    for key, old in json.loads((release / "surface.json").read_text()).items():
        if "." in key:
            assert key in names and (old is None or accepts(names[key], old)), key
        else:
            assert set(old) <= set(commands[key]), key


def test_a_python_program(release):
    subprocess.run([sys.executable, release / "script.py"], check=True)


def test_the_header_and_its_caller(release, tmp_path):
    require("c++")
    tool("compile", release / "program.mlir", "--class-name", "app::Net", "--out-dir", tmp_path)
    old, new = (
        set(re.findall(r"\bNET_\w+|\bnet_\w+|\w+(?=\()", (f / "net.h").read_text())) for f in (release, tmp_path)
    )
    assert old and old <= new
    (tmp_path / "caller.cpp").write_bytes((release / "caller.cpp").read_bytes())
    subprocess.run(["c++", "-Wall", "-Werror", "caller.cpp", "net.o", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


@pytest.mark.parametrize("name", ["plan.mlir", "plan.mlirbc"])
def test_a_plan_is_sound_and_runs(release, name):
    assert not tool("opt", release / name, "--verify-plan").stderr
    x = np.arange(32, dtype=np.float32).reshape(4, 8) % 3
    assert np.array_equal(jit(release / name, pipeline="")(x), np.linalg.matrix_power(x**2 @ x.T, 2))
    row = np.arange(-8, 8, dtype=np.float32)
    once = row**2 + row
    for entry, expected in {"dynamic": row**2 + abs(row), "bounded": 2 * row**2, "rotating": once**2 + once}.items():
        jit(release / name, entry, pipeline="")(got := row.copy())
        assert np.array_equal(got, expected), entry


def test_the_report_of_a_plan(release):
    report = tool("report", "plan.mlir", "--json", cwd=release).stdout
    assert holds(json.loads(report), json.loads((release / "report.json").read_text()))


def test_packing_tables(release):
    packed = (release / "packed.csv").read_text()
    height = max(int(row.split(",")[3]) + int(row.split(",")[-1]) for row in packed.splitlines()[1:])
    assert tool("solve", "--input", release / "packed.csv", "--validate").stdout == packed
    again = tool("solve", "--input", release / "problem.csv", "--capacity", height, "--validate").stdout
    before, after = ([row.rpartition(",")[0] for row in text.splitlines()] for text in (packed, again))
    assert before == after


def test_op_semantics(release):
    flags = "--allow-unregistered-dialect", "--op-semantics", release / "ops.json"
    planned = tool("opt", release / "ops.mlir", *flags, "--plan-memory", "--verify-plan").stdout
    assert planned.count('"bufplan.slot"') == 3 and "memref<128xi8>" in planned
    assert re.findall(r"skipped = \"'(old\.\w+)", planned) == ["old.keep", "old.release"]
