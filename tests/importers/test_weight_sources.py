"""Each format leaves its weights where they lie, and no converter sees them."""

import subprocess
import sys
import zipfile
from unittest import mock

import numpy as np
import pytest
from support import assert_close, needs, tool

from bufplan.base.sources import FileRange, HexDigits, InputFile
from bufplan.base.weights import Weight
from bufplan.dialect.constants import table_of
from bufplan.importers import mlir_text
from bufplan.importers.formats import load
from bufplan.importers.job import Job
from bufplan.importers.source import new_context
from bufplan.runtime import BufplanError, jit

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=(40, 48)).astype(np.float32), RNG.normal(size=(3, 40)).astype(np.float32)


def sources_of(source):
    """The kinds of place where the named weights lie. The module itself must be small."""
    source = InputFile.at(source) if hasattr(source, "is_file") else source
    module = load(source, Job(getattr(source, "name", "<string>"), new_context(names_weights=True)))
    assert "0x" + "".join(f"{byte:02X}" for byte in W.tobytes()[:16]) not in str(module)
    found = (own.source if isinstance(own, Weight) else own for own in table_of(module.context).values())
    return [type(own.text if isinstance(own, HexDigits) else own) for own in found]


# MLIR

DIGITS, TYPE = W.tobytes().hex(), "tensor<40x48xf32>"
RETURNS = f"func.func @main() -> {TYPE} {{\n  %w = CONSTANT\n  return %w : {TYPE}\n}}\n"
RESOURCES = (
    '{-#\n  dialect_resources: {\n    builtin: {\n      a: "0x04000000AB",\n      w: "0x04000000%s"\n    }\n  }\n#-}'
)
TEXTS = {
    "dense": RETURNS.replace("CONSTANT", f'arith.constant dense<"0x{DIGITS}"> : {TYPE}'),
    "generic": RETURNS.replace(
        "CONSTANT", f'"arith.constant"() <{{value = dense<"0x{DIGITS}"> : {TYPE}}}> : () -> {TYPE}'
    ),
    "tosa": RETURNS.replace("CONSTANT", f'"tosa.const"() <{{values = dense<"0x{DIGITS}"> : {TYPE}}}> : () -> {TYPE}'),
    "stablehlo": RETURNS.replace("CONSTANT", f'stablehlo.constant dense<"0x{DIGITS}"> : {TYPE}'),
    "resource": RETURNS.replace("CONSTANT", f"arith.constant dense_resource<w> : {TYPE}") + RESOURCES % DIGITS,
    "global": f'memref.global "private" constant @w : memref<40x48xf32> = dense<"0x{DIGITS}">\n'
    + RETURNS.replace("CONSTANT", "memref.get_global @w : memref<40x48xf32>").replace("tensor", "memref"),
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("chunk", [5000, 1 << 18])
def test_hex_digits_stay_in_the_text(form, chunk, tmp_path):
    if form == "stablehlo":
        needs("jax", "jax")
    (path := tmp_path / "model.mlir").write_text(f"\ufeff// {'x' * 4000}\n{TEXTS[form]}", newline="\r\n")
    with mock.patch.object(mlir_text, "_CHUNK", chunk):
        assert sources_of(path) == [FileRange]
        np.testing.assert_array_equal(jit(path)(), W)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TEXTS["dense"].replace(DIGITS, DIGITS[:-8]), ":2:.*hex data size is invalid"),
        (TEXTS["dense"].replace(DIGITS, DIGITS[:-1] + "g"), ":2:.*expected string containing hex digits"),
        (TEXTS["resource"].replace(DIGITS, DIGITS[:-8]), "has 7,676 bytes, and tensor<40x48xf32> has 7,680"),
        (TEXTS["resource"].replace(" w:", " other:"), "the data of this dense resource is missing"),
        (TEXTS["dense"].replace("return %w", "return %v"), ":3:10: error: use of undeclared"),
    ],
)
def test_bad_text_keeps_its_errors(text, said):
    with pytest.raises(BufplanError, match=said):
        jit(text)


@pytest.mark.parametrize("type_", ["i1", "i8", "i64", "index", "bf16", "f16", "f64"])
@pytest.mark.parametrize("page_weights", [False, True])
def test_a_list_of_each_type(type_, page_weights):
    numbers, tensor = RNG.integers(0, 2 if type_ == "i1" else 100, 1500), f"tensor<1500x{type_}>"
    listed = str(numbers.astype({"i1": bool}.get(type_, float if "f" in type_ else int)).tolist()).lower()
    text = f"func.func @main() -> {tensor} {{ %w = arith.constant dense<{listed}> : {tensor} return %w : {tensor} }}"
    assert jit(text, page_weights=page_weights)().astype(int).tolist() == numbers.tolist()


# ONNX


@pytest.fixture
def onnx():
    return needs("onnx", "onnx")


def product_model(onnx, form):
    helper, tensor = onnx.helper, onnx.numpy_helper.from_array(W, "w")
    if form == "float_data":
        tensor = helper.make_tensor("w", onnx.TensorProto.FLOAT, W.shape, W.ravel())
    x, y, z = (helper.make_tensor_value_info(name, 1, [3, size]) for name, size in (("x", 40), ("y", 48), ("z", 48)))
    nodes, initializers = [helper.make_node("MatMul", ["x", "w"], ["z" if form == "body" else "y"])], [tensor]
    if form == "constant":
        nodes, initializers = [helper.make_node("Constant", [], ["w"], value=tensor), *nodes], []
    if form == "body":
        body = helper.make_graph(nodes, "body", [], [z], initializers)
        total = helper.make_node("ReduceSum", ["x"], ["total"], keepdims=0)
        test = helper.make_node("IsNaN", ["total"], ["flag"])
        nodes, initializers = (
            [total, test, helper.make_node("If", ["flag"], ["y"], then_branch=body, else_branch=body)],
            [],
        )
    graph = helper.make_graph(nodes, "net", [x], [y], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.parametrize("form", ["raw_data", "float_data", "constant", "body"])
@pytest.mark.parametrize("is_external", [False, True])
def test_onnx_tensors_stay_in_their_file(onnx, form, is_external, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        product_model(onnx, form), path, save_as_external_data=is_external, location="data", convert_attribute=True
    )
    assert set(sources_of(path)) == {FileRange}
    assert_close(jit(path)(X), X @ W)


def test_onnx_from_bytes_and_with_packed_integers(onnx):
    model = product_model(onnx, "raw_data")
    assert_close(jit(model.SerializeToString())(X), X @ W)
    narrow = (8 * W).astype(np.int8)
    model.graph.initializer[0].CopyFrom(
        onnx.helper.make_tensor("narrow", onnx.TensorProto.INT8, W.shape, narrow.ravel())
    )
    model.graph.node.insert(0, onnx.helper.make_node("Cast", ["narrow"], ["w"], to=1))
    assert_close(jit(model.SerializeToString())(X), X @ narrow)


def test_onnx_external_data_that_is_short_or_outside(onnx, tmp_path):
    (folder := tmp_path / "model").mkdir()
    onnx.save(product_model(onnx, "raw_data"), path := folder / "m.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").write_bytes(W.tobytes())
    (folder / "data").write_bytes(W.tobytes()[:-4])
    with pytest.raises(BufplanError, match="m.onnx: error: cannot read the weights: 'w' ends at byte 7,680"):
        jit(path)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../data"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(BufplanError, match="cannot read the weights.*outside"):
        jit(path)


def test_what_bufplan_opt_prints_holds_the_weights(onnx, tmp_path):
    onnx.save(product_model(onnx, "raw_data"), path := tmp_path / "model.onnx")
    texts = [tool("opt", path, *flags, "--bufplan-optimize").stdout for flags in ([], ["--page-weights"])]
    path.unlink()
    for text in texts:
        assert '"bufplan.' not in text
        assert_close(jit(text, pipeline="")(X), X @ W)


ALONE = """
import sys, pathlib, numpy as np
from bufplan.runtime import jit
stages = []
main = jit(pathlib.Path(sys.argv[1]), progress=stages.append, shapes={"x": np.array([3, 40])})
np.save(sys.argv[2], main(np.eye(3, 40, dtype=np.float32)))
assert not {"mlir", "onnx", "torch_mlir", "bufplan.dialect"} & {*sys.modules}, "the compiler is here"
assert stages[0] == "loading the model" and stages[-1] == "generating machine code", stages
"""


def test_a_file_is_compiled_in_other_processes(onnx, tmp_path):
    onnx.save(product_model(onnx, "raw_data"), path := tmp_path / "model.onnx")
    subprocess.run([sys.executable, "-c", ALONE, path, tmp_path / "y.npy"], check=True)
    assert_close(np.load(tmp_path / "y.npy"), W[:3])
    path.write_bytes(path.read_bytes()[:-100])
    failed = subprocess.run([sys.executable, "-c", ALONE, path, "y"], capture_output=True, text=True)
    assert f"BufplanError: {path}: error: the .onnx file is damaged" in failed.stderr


# PyTorch


@pytest.fixture
def torch():
    return needs("torch", "torch")


def tied(torch):
    """Its table is also its last layer, and it has a buffer that is not dense."""

    class Tied(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.head = torch.nn.Embedding(64, 48), torch.nn.Linear(48, 64, bias=False)
            self.head.weight = self.words.weight
            self.register_buffer("mix", torch.randn(48, 100)[:, 2:98:2])

        def forward(self, tokens):
            return self.head(self.words(tokens) @ self.mix)

    return Tied().eval().requires_grad_(False), torch.tensor([3, 60, 7])


def test_a_pt2_file_is_read_where_it_lies_also_if_it_was_zipped_again(torch, tmp_path):
    model, tokens = tied(torch)
    torch.export.save(torch.export.export(model, (tokens,)), path := tmp_path / "model.pt2")
    assert sources_of(path) == [FileRange] * 2
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "again.pt2", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    for source in (path, tmp_path / "again.pt2", path.read_bytes()):
        assert_close(jit(source)(tokens), model(tokens).numpy())
    assert "constants: 21," in tool("compile", path, "--out-dir", tmp_path).stdout  # 12,288 and 9,216 bytes.


def test_tensors_from_safetensors_are_read_from_their_file(torch, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch", reason="needs the extra 'text'")
    safetensors.save_file({"weight": torch.from_numpy(W.T.copy())}, path := tmp_path / "model.safetensors")
    model = torch.nn.Linear(40, 48, bias=False)
    model.load_state_dict(safetensors.load_file(path), assign=True)
    program = torch.export.export(model, (torch.from_numpy(X),))
    assert sources_of(program) == [FileRange]
    with torch.no_grad():
        model.weight[0] = 0
    assert sources_of(program) != [FileRange]
    assert_close(jit(program)(X), X @ W * (np.arange(48) > 0))


def test_constants_of_jax():
    jax = needs("jax", "jax")
    unsigned = RNG.integers(0, 256, (40, 48)).astype(np.uint8)
    lowered = jax.jit(lambda x: jax.scipy.special.erfc(x @ W) + x @ jax.numpy.asarray(unsigned, np.uint8)).lower(X)
    assert len(sources_of(lowered)) == 1
    assert_close(jit(lowered)(X), np.asarray(lowered.compile()(X)))


# TensorFlow Lite


def test_tflite_weights_reach_no_converter(tmp_path):
    quantized = pytest.importorskip("quantized", reason="needs the extra `micro`", exc_type=ImportError)
    from bufplan.importers.tflite import files

    net = quantized.Net()
    x = net.depthwise(net.conv(net.input(1, 6, 6, 16), 128, 3, activation=None), 3)
    (path := tmp_path / "model.tflite").write_bytes(data := net.file(net.dense(x, 12)))
    inputs, seen, run = net.sample(), [], files.run_limited
    assert sources_of(path) == [FileRange] * 3

    def spy(command, limits, folder):
        with open(f"{folder}/model.tflite", "rb") as file:
            seen.append(np.count_nonzero(np.frombuffer(file.read(), np.uint8)))
        return run(command, limits, folder=folder)

    with mock.patch.object(files, "run_limited", spy):
        for main in (jit(path), jit(data, page_weights=True)):
            np.testing.assert_array_equal(main(*inputs), quantized.reference(data, inputs)[0])
    assert max(seen) < len(data) / 10


def test_equal_integers_take_no_room():
    onnx = needs("onnx", "onnx")
    model = product_model(onnx, "raw_data")
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.full(W.shape, 3, np.int16), "narrow"))
    model.graph.node.insert(0, onnx.helper.make_node("Cast", ["narrow"], ["w"], to=1))
    assert not sources_of(InputFile("model", data := model.SerializeToString()))
    assert_close(jit(data)(X), X @ np.full(W.shape, 3))
