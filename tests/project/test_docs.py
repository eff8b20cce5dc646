"""What the docs show, works."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from importlib.util import find_spec

import pytest
from support import BIN, ROOT, tool, transform

from bufplan.passes._base import registered_passes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def snippets(language):
    found = [(page, code) for page in PAGES for code in re.findall(rf"(?ms)^```{language}\n(.*?)```", page.read_text())]
    return pytest.mark.parametrize("code", [pytest.param(code, id=page.stem) for page, code in found])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    return tmp_path


@snippets("python")
def test_python(code, folder):
    for extra in re.findall(r"^import (torch|onnx|jax)$", code, re.MULTILINE):
        if not (find_spec(extra) and find_spec("torch_mlir")):
            pytest.skip(f"needs the extra '{extra}'")
    (folder / "snippet.py").write_text(code)
    subprocess.run([sys.executable, "snippet.py"], cwd=folder, check=True)


@snippets("sh")
def test_commands(code, folder):
    if ".tflite" in code and not find_spec("tosa_converter_for_tflite"):
        pytest.skip("needs the extra 'tflite'")
    path = f"{BIN}:{sysconfig.get_path('purelib')}/mlir/bin:{os.environ['PATH']}"
    subprocess.run(["bash", "-eo", "pipefail", "-c", code], cwd=folder, env=os.environ | {"PATH": path}, check=True)


@snippets("mlir")
def test_plans(code):
    assert "memref.view" in transform(code, "verify-plan,lower-plan")


def test_the_help_has_each_pass_and_the_reference_its_main_pipeline():
    registry = tool("opt", "--help").stdout.partition("bufplan passes and pipelines")[2]
    assert all(f"  --{name} " in registry for name in registered_passes())
    options = re.search(r"(?m)^  --bufplan-optimize .*\n(?: {6}.*\n)*", registry)[0]
    assert f"```text\n{options}```" in REFERENCE


@pytest.mark.parametrize("name", ["opt", "run", "compile", "solve", "report"])
def test_the_reference_has_every_flag(name):
    flags = re.findall(
        r"^  (?:-\w+(?: \w+)?, )?(--[\w-]+)", tool(name, "--help").stdout.partition("bufplan passes")[0], re.MULTILINE
    )
    assert flags and [flag for flag in flags if f"`{flag}" not in REFERENCE] == []


def test_links():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        plain = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        return {*plain, *(f"{name}-1" for name in plain if plain.count(name) > 1)}

    pattern = r"\]\(([^)#:]*)(?:#([^)]*))?\)"
    links = [
        (page, *link) for page in (*PAGES, ROOT / "CHANGELOG.md") for link in re.findall(pattern, page.read_text())
    ]
    assert links
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def test_adding_a_pass(tmp_path):
    shutil.copytree(ROOT / "passes", tmp_path / "bufplan" / "passes")
    shutil.copytree(ROOT / "lit_tests", tmp_path / "bufplan" / "lit_tests", ignore=shutil.ignore_patterns("*.mlir"))
    steps = re.findall(r"(?s)Write `(\S+)`.*?```\w+\n(.*?) *```", (ROOT / "docs" / "architecture.md").read_text())
    for path, code in steps:
        (tmp_path / "bufplan" / path).write_text(textwrap.dedent(code))
    with open(tmp_path / "bufplan" / "lit_tests" / "lit.cfg.py", "a") as config:
        print(
            f"config.environment['PYTHONPATH'] = {str(tmp_path)!r} + os.pathsep + {str(ROOT / 'tests')!r}", file=config
        )
    done = subprocess.run([BIN / "lit", "-v", tmp_path / "bufplan" / steps[1][0]], capture_output=True, text=True)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout


def test_the_source_files_that_are_named_exist():
    text = "".join(page.read_text().partition("## Adding a pass")[0] for page in PAGES)
    paths = re.findall(r"`([a-z_]+/[\w/]+\.py)`", text)
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
