"""What the docs show, works."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest
from support import BIN, ROOT, tool, transform

from bufplan.passes._base import registered_passes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def snippets(language):
    found = [
        (page, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    return pytest.mark.parametrize("code", [pytest.param(code, id=page.stem) for page, code in found])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    return tmp_path


@snippets("python")
def test_python(code, folder):
    (folder / "snippet.py").write_text(code)
    subprocess.run([sys.executable, "snippet.py"], cwd=folder, check=True)


@snippets("sh")
def test_commands(code, folder):
    path = f"{BIN}:{sysconfig.get_path('purelib')}/mlir/bin:{os.environ['PATH']}"
    subprocess.run(["bash", "-eo", "pipefail", "-c", code], cwd=folder, env=os.environ | {"PATH": path}, check=True)


@snippets("mlir")
def test_plans(code):
    assert "memref.view" in transform(code, "verify-plan,lower-plan")


def test_the_reference_has_the_registry():
    registry = tool("opt", "--help").stdout.partition("bufplan passes and pipelines")[2].partition("\n")[2]
    assert all(f"  --{name} " in registry for name in registered_passes())
    assert f"```text\n{registry}```" in REFERENCE


@pytest.mark.parametrize("name", ["opt", "run", "compile", "solve", "report"])
def test_the_reference_has_every_flag(name):
    flags = re.findall(
        r"^  (?:-\w+(?: \w+)?, )?(--[\w-]+)", tool(name, "--help").stdout.partition("bufplan passes")[0], re.MULTILINE
    )
    assert flags and [flag for flag in flags if f"`{flag}" not in REFERENCE] == []


def test_links():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []
