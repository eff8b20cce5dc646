import json
import os
import re
import shutil
import subprocess

import pytest
from shapes import SHAPES
from support import ROOT, tool

MLP = ROOT / "examples" / "mlp.mlir"
DRIVER = """<script>
const map = $("map"), area = map.getBoundingClientRect(), width = view.x[1] - view.x[0];
const at = {clientX: area.left + area.width / 2, clientY: area.bottom - 40, deltaY: -1};
for (let i = 0; i < 20; i++) map.dispatchEvent(new WheelEvent("wheel", at));
for (let dx = 0; $("tip").hidden && dx < 200; dx++) map.dispatchEvent(new PointerEvent("pointermove", {...at, clientX: at.clientX + dx}));
$("hint").textContent = `zoom=${Math.round(width / (view.x[1] - view.x[0]))} boxes=${boxes.length}`;
</script>"""


def test_text():
    text = tool("report", MLP, "--no-split").stdout
    assert "after:  65,536 bytes" in text and "lower bound: 65,536 bytes" in text
    assert len(re.findall(r"32,768  memref<32x256xf32>  .*mlp.mlir:\d+:\d+", text)) == 2
    assert "may keep a pointer to it" in tool("report", ROOT / "tests" / "cases" / "stored_in_memory.mlir").stdout


def test_json_of_a_saved_plan():
    report = json.loads(
        tool("report", "-", "--json", stdin=tool("opt", MLP, "--bufplan-plan=split=false").stdout).stdout
    )
    assert list(report) == ["version", "source", "before", "arena_bytes", "arenas", "left_out"]
    (arena,) = report["arenas"]
    assert (report["version"], arena["size"], sorted(arena["buffers"][i]["offset"] for i in arena["at_peak"])) == (
        1,
        65536,
        [0, 32768],
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_zooms_and_describes_thousands_of_buffers(tmp_path):
    hostile = "</script><img src=x onerror=document.title=1>"
    source = SHAPES["chain"](10_000).replace("!m)\n", f'!m) loc("{hostile}":1:1)\n')
    page = tool("report", "-", "--pipeline=plan-memory", "--html", stdin=source).stdout
    assert "http" not in page
    (tmp_path / "page.html").write_text(page + DRIVER)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path}/profile", "--window-size=1200,900"]
    dom = subprocess.run(
        ["chromium", *flags, tmp_path / "page.html"], capture_output=True, text=True, timeout=120
    ).stdout
    assert re.findall(r"zoom=(\d+) boxes=(\d+)", dom) == [("315", "2002")]  # Two buffers have a gap.
    assert re.search(r'id="tip"[^>]*>memref&lt;64xf32&gt;\n256 bytes at offset 0', dom)
    assert "<img" not in dom and "&lt;img" in dom
