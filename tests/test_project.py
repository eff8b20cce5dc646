"""The layout and the package."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import resolve_name

from support import ROOT, tool

from bufplan.passes._base import registered_passes

LAYERS = ["tools", "runtime", "importers", "pipelines", "passes", "kernels", "analysis", "planning", "dialect"]
KINDS = ["tensor", "memref", "plan", "lower", "debug"]
ROOMS = [*LAYERS[:4], *(f"passes.{kind}" for kind in KINDS), "passes.rewrite", *LAYERS[4:]]
"""Imports point only down this list."""
SOURCES = {
    ".".join(p.relative_to(ROOT).with_suffix("").parts): p for layer in LAYERS for p in (ROOT / layer).rglob("*.py")
}


def room_of(module):
    return next(room for room in ROOMS if f"{module}.".startswith(f"{room}."))


def own_imports(module):
    package = f"bufplan.{module.rpartition('.')[0]}"
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = resolve_name("." * node.level + (node.module or ""), package).removeprefix("bufplan.")
            yield from (f"{target}.{alias.name}" for alias in node.names)


def test_imports_point_down_and_none_leads_to_a_pass():
    imports = [(module, target) for module in SOURCES for target in own_imports(module)]
    assert imports
    for module, target in imports:
        assert ROOMS.index(room_of(module)) <= ROOMS.index(room_of(target)), (module, target)
        assert room_of(target).removeprefix("passes.") not in KINDS, (module, target)
        assert room_of(module) != "planning" or target.startswith(
            ("planning.", "dialect.layout.", "dialect.polynomial.")
        )


def test_no_module_imports_mlir_when_it_is_loaded():
    for path in SOURCES.values():
        imports = [node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any(ast.unparse(node).split()[1].startswith("mlir") for node in imports), path


def test_the_tools_load_no_framework():
    code = "import sys, bufplan.tools.run, bufplan.runtime.torch_backend; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "bufplan.importers.formats" in loaded and not {"mlir", "torch_mlir", "torch", "onnx", "jax"} & {*loaded}


def test_each_pass_has_a_file_of_its_own_and_a_lit_test():
    assert {path.name for path in (ROOT / "passes").glob("*.py")} == {"__init__.py", "_base.py"}
    homes = {cls.__module__.removeprefix("bufplan."): name for name, cls in registered_passes().items()}
    for kind in KINDS:
        for path in (ROOT / "passes" / kind).glob("[!_]*.py"):
            assert path.read_text().count("@register_pass") == 1, path
            assert homes[f"passes.{kind}.{path.stem}"] == path.stem.replace("_", "-")
            assert (ROOT / "lit_tests" / "passes" / kind / f"{path.stem}.mlir").exists(), path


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
