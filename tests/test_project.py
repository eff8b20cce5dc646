"""The layout and the package."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile

from support import ROOT, tool

LAYERS = ["tools", "runtime", "pipelines", "passes", "analysis", "dialect", "planning"]


def test_imports_point_down_and_only_the_top_imports_mlir():
    for level, layer in enumerate(LAYERS):
        paths = list((ROOT / layer).rglob("*.py"))
        assert paths
        for path in paths:
            text = path.read_text()
            assert set(re.findall(r"from \.\.+(\w+)", text)) <= set(LAYERS[level + 1 :]), path
            assert not any(
                "mlir" in ast.unparse(n).split()[1]
                for n in ast.parse(text).body
                if isinstance(n, ast.Import | ast.ImportFrom)
            ), path


def test_the_wheel_holds_every_source_file(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "examples", "tests")
    shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, tmp_path / "source"], check=True, capture_output=True
    )
    sources = {
        f"bufplan/{p.relative_to(ROOT)}"
        for layer in LAYERS
        for p in (ROOT / layer).rglob("*.*")
        if "__pycache__" not in p.parts
    }
    assert sources and sources <= set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())


def test_a_plugin_by_entry_point(tmp_path):
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[bufplan.plugins]\nmine = plugin\n")
    path = f"{tmp_path}:{ROOT / 'lit_tests' / 'tools' / 'Inputs'}"
    done = tool("opt", "--count-allocs", stdin="func.func @f() { return }", env=os.environ | {"PYTHONPATH": path})
    assert "allocs: 0 in @f" in done.stdout
