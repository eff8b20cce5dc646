"""Bad input gets a located diagnostic, and leaves the output file as it was."""

import pytest
from support import ROOT, tool


def nested(depth):
    return ("func.func @main(%c: i1) {\n" + "scf.if %c {\n" * depth + "}\n" * depth + "return }").encode()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"func.func @f() {\n  retrun\n}", "in.mlir:2:3: error: custom op 'retrun' is unknown"),
        (b"\xef\xbb\xbffunc.func @f() {\r\n  retrun\r\n}", "in.mlir:2:3: error: custom op 'retrun' is unknown"),
        (b'"\xff.op"() : () -> ()', "in.mlir:1:"),
        (b'func.func @"caf\xe9"() { return }', "in.mlir:1:1: error: the name of this symbol is not valid UTF-8"),
        (b"ML\xefR\x01\x02", "error:"),
        (nested(250), "in.mlir:202:1: error: regions nest more than 200 deep"),
        (nested(100_000), "error: nested too deeply"),
        (b"func.func @f() attributes {a = " + b"[" * 100_000, "in.mlir:1:1: error: nested too deeply"),
    ],
    ids=["syntax", "bom-and-crlf", "not-utf8", "latin-1-name", "cut-bytecode", "deep", "very-deep", "deep-attribute"],
)
def test_opt(source, message, tmp_path):
    (tmp_path / "in.mlir").write_bytes(source)
    (tmp_path / "out.mlir").write_text("precious")
    assert (
        message in tool("opt", tmp_path / "in.mlir", "--bufplan-optimize", "-o", tmp_path / "out.mlir", status=1).stderr
    )
    assert (tmp_path / "out.mlir").read_text() == "precious"


def test_a_location_whose_file_has_a_name_in_latin_1():
    text = 'func.func @main() -> i32 { %c = arith.constant 7 : i32 loc("caf\\E9.py":3:1) return %c : i32 }'
    assert "result 0: 7" in tool("run", stdin=text).stdout
    broken = text.replace("arith.constant 7 : i32", '"arith.addi"() : () -> i32')
    assert ".py:3:1: error" in tool("run", stdin=broken, status=1).stderr


@pytest.mark.parametrize("word", [b"tensor", b"d2) -> (d2"])
def test_bytecode_with_a_damaged_name(word, tmp_path):
    tool("opt", ROOT / "examples" / "mlp.mlir", "--emit-bytecode", "-o", path := tmp_path / "in.mlirbc")
    path.write_bytes(path.read_bytes().replace(word, b"\xff" + word[1:], 1))
    assert "error: " in tool("opt", path, status=1).stderr


def test_the_deepest_nesting_that_is_allowed():
    tool("run", "--input", "true", stdin=nested(199).decode())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "func.func private @gone()\nfunc.func @main() { call @gone() : () -> ()\nreturn }",
            "<stdin>:1:1: error: the external symbol 'gone' is missing",
        ),
        ('func.func @main() {\n"mine.op"() : () -> ()\nreturn }', "<stdin>:2:1: error: 'mine.op' cannot be lowered"),
        (
            "func.func @main(%v: vector<4xf32>) { return }",
            "<stdin>:1:1: error: a value of type vector<4xf32> cannot be passed",
        ),
    ],
)
def test_run(source, message):
    assert message in tool("run", "--allow-unregistered-dialect", stdin=source, status=1).stderr


def test_files(tmp_path):
    source = ROOT / "examples" / "mlp.mlir"
    (tmp_path / "bad.npy").write_text("text")
    (tmp_path / "ops.json").write_text('{"mine.op": {"raeds": [0]}}')
    assert "absent.mlir: error: cannot read" in tool("opt", tmp_path / "absent.mlir", status=1).stderr
    assert "error: cannot write" in tool("opt", source, "-o", tmp_path / "no" / "out", status=1).stderr
    assert "bad.npy: error: not a NumPy file" in tool("run", source, "--input", tmp_path / "bad.npy", status=1).stderr
    assert (
        "op 'mine.op': unknown key 'raeds'"
        in tool("opt", source, "--op-semantics", tmp_path / "ops.json", status=1).stderr
    )
