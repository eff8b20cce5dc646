"""The layout and the package."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import ROOT, tool

from bufplan.passes._base import registered_passes

LAYERS = "tools runtime importers pipelines passes kernels analysis planning dialect base".split()
KINDS = ["entry", "loops", "tensor", "layout", "memref", "heap", "plan", "lower", "debug"]
ORDERS = {
    "": LAYERS,
    "analysis": "program explain check arena layouts tensors nests bounds lifetimes aliases sizes flow".split(),
    "runtime": "torch_backend aot jit entries state signatures cache llvm link host".split(),
}
"""In these folders, imports point only down the list. In any other, there must be some such order."""
SOURCES = {
    ".".join(p.relative_to(ROOT).with_suffix("").parts): p for layer in LAYERS for p in (ROOT / layer).rglob("*.py")
}


def imports_of(module):
    """Pairs of a module and a name, wherever in the file they stand."""
    package = f"bufplan.{module.rpartition('.')[0]}"
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = resolve_name("." * node.level + (node.module or ""), package).removeprefix("bufplan.")
            for name in (alias.name for alias in node.names):
                yield (f"{target}.{name}", None) if f"{target}.{name}" in SOURCES else (target, name)


IMPORTS = [(module, *found) for module in SOURCES for found in imports_of(module)]


def test_imports_point_down_in_every_folder():
    graphs = defaultdict(lambda: defaultdict(set))
    for module, target, _ in IMPORTS:
        ours, theirs = module.split("."), [*target.split("."), "__init__"]
        depth = len(os.path.commonprefix([ours, theirs]))
        graphs[".".join(ours[:depth])][ours[depth]].add(theirs[depth])
    assert graphs.keys() > ORDERS.keys()
    for folder, graph in graphs.items():
        TopologicalSorter(graph).prepare()
        order = ["__init__", *ORDERS.get(folder, ())]
        for upper, lowers in graph.items() if folder in ORDERS else ():
            assert all(order.index(upper) < order.index(lower) for lower in lowers), (folder, upper, lowers)


@pytest.mark.parametrize(
    ("importers", "allowed"),
    [
        ("passes.", rf"(?!passes\.({'|'.join(KINDS)})\.)"),
        ("planning.", r"planning\.|base\."),
        ("runtime.host.", r"runtime\.host\.|base\."),
    ],
    ids=["no pass imports another", "planning knows no MLIR", "nor does the caller of compiled code"],
)
def test_what_may_be_imported(importers, allowed):
    found = [(module, target) for module, target, _ in IMPORTS if module.startswith(importers)]
    assert found and not [(module, target) for module, target in found if not re.match(allowed, target)]


def test_the_checker_shares_only_facts_with_the_planner():
    found = [(target, name) for module, target, name in IMPORTS if module.startswith("analysis.check.")]
    shared = {name for target, name in found if not re.match(r"analysis\.(check|flow)\.|dialect\.|base\.", target)}
    assert shared == {"overwrites_of", "guards_of", "contradict", "points_to_of"}


def test_each_folder_is_small_and_says_what_it_is_for():
    for folder in {path.parent for layer in LAYERS for path in (ROOT / layer).rglob("*.*")}:
        files = [path for path in folder.iterdir() if path.is_file()]
        if folder.name != "__pycache__":
            assert len(files) <= 16, folder
        if any(path.suffix == ".py" for path in files):
            assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text())), folder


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
