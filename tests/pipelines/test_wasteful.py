"""Programs that waste memory as they are written. Each one's header has its results and the memory that it needs."""

import re

import pytest
from support import INPUTS, ROOT, listed, outcomes, tool

FILES = sorted((ROOT / "tests" / "wasteful").glob("*.mlir"))
PADDING = 64  # An allocation may take so many bytes more, for its alignment.


@pytest.mark.parametrize("pipeline", ["bufplan-optimize", "bufplan-reuse"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_is_right_and_small(path, pipeline):
    text = path.read_text()
    results, uses = outcomes(text, pipeline)
    assert results == listed(text) and len(uses) == len(INPUTS)
    for use in uses:
        assert use.peak_bytes <= int(re.search(r"max-bytes: (\d+)", text)[1]) + max(256, PADDING * use.allocations)
        assert use.allocations <= 20 and not use.leaked_bytes


def test_a_flow_without_linalg_gets_none():
    planned = tool("opt", ROOT / "tests" / "wasteful" / "harris_affine.mlir", "--bufplan-reuse").stdout
    assert not re.search(r"linalg\.|tensor\.|bufferization\.|bufplan\.", planned)


def test_an_object_is_as_small(tmp_path):
    tool("compile", ROOT / "tests" / "wasteful" / "harris_affine.mlir", "--name", "net", "--out-dir", tmp_path)
    assert int(re.search(r"NET_ARENA_BYTES\D*(\d+)", (tmp_path / "net.h").read_text())[1]) <= 73728
