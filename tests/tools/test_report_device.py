"""For a device, the report gives the bytes that `bufplan-compile` does, with the user's options and with its own."""

import json
import re
import shlex

import pytest
from reports import M4, MLP, SMOOTHING
from support import ROOT, tool


def report(source, *options):
    return json.loads(tool("report", "-", "--json", "-", *options, stdin=source).stdout)


def compiled(source, folder, *options):
    said = tool("compile", "-", "--out-dir", folder, *options, stdin=source).stdout
    return {part: int(size.replace(",", "")) for part, size in re.findall(r"(\w+(?: weights)?): ([\d,]+) bytes", said)}


def test_each_figure_is_that_of_an_object(tmp_path):
    options = *M4, "--io-in-arena"
    (call,) = (found := report(SMOOTHING, *options))["calls"]
    assert found["made_for"]["options"] == ["--io-in-arena"] and found["made_for"]["cpu"] == "cortex-m4"
    (ram, flash), own = call["memories"], {"option": "", "ram": call["memories"][0]["total"]}
    assert (ram["name"], flash["name"]) == ("RAM", "flash") and ram["parts"]["stack"] > 0
    limits = [point | {"option": f"--memory-limit {point['memory_limit']}"} for point in call["front"]]
    assert limits and "--stream 0" in [gain["option"] for gain in call["gains"]]
    for told in (own | {"read_only": flash["total"]}, *call["gains"], *limits):
        sizes = compiled(SMOOTHING, tmp_path, *options, *shlex.split(told["option"]))
        assert told["ram"] == sizes["arena"] + sizes["stack"], told["option"]
        assert told["read_only"] == sizes["code"] + sizes["constants"], told["option"]


def test_an_input_in_the_arena_is_called_that():
    text = tool("report", "-", *M4, "--io-in-arena", "--no-advice", stdin=SMOOTHING).stdout
    assert "no plan needs less than 16,384 bytes of RAM: its inputs" in text
    assert "of 16,384 bytes, is argument 0, 'image': it is an input" in text


def test_but_not_once_another_tensor_has_its_place():
    source = """!t = tensor<64x64xf32>
    func.func @main(%x: !t) -> !t {
      %squares = linalg.square ins(%x : !t) outs(%x : !t) -> !t
      %zeros = arith.constant dense<0.0> : !t
      %y = linalg.matmul ins(%squares, %squares : !t, !t) outs(%zeros : !t) -> !t
      return %y : !t
    }"""
    (arena,) = report(source, *M4, "--io-in-arena", "--no-advice")["arenas"]
    assert "linalg.square, in the place of argument 0" in [arena["buffers"][i]["name"] for i in arena["at_peak"]]


def test_paged_weights_are_in_neither_memory(tmp_path):
    source, options = (ROOT / "examples" / "paged.mlir").read_text(), (*M4, "--page-weights")
    _, flash, storage = report(source, *options, "--no-advice")["calls"][0]["memories"]
    checksum = 4
    assert storage["total"] + checksum == compiled(source, tmp_path, *options)["paged weights"] > flash["total"]


def test_state_has_its_row():
    source = """func.func @main(%sum: tensor<100xf32> {bufplan.state, bufplan.name = "sum", bufplan.donated = 0}) -> tensor<100xf32> {
      %new = arith.addf %sum, %sum : tensor<100xf32>
      return %new : tensor<100xf32>
    }"""
    (call,) = report(source, *M4)["calls"]
    assert call["memories"][0]["parts"]["state"] == call["after"]["least"] == 400 and not call["gains"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ((ROOT / "tests" / "cases" / "stored_in_memory.mlir").read_text(), "needs the heap"),
        (MLP.read_text() + "func.func @other() { return }", "name one with --entry"),
    ],
    ids=["heap", "several entries"],
)
def test_what_is_not_counted_is_said(source, reason):
    text = tool("report", "-", *M4, "--no-advice", stdin=source).stdout
    assert re.search(f"the code and its frames on the stack are not counted: .*{reason}", text)
