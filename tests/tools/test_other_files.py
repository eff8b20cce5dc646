"""A file as users really have it gives the result of a clean one, or an error that says what it is."""

import gzip
import io
import lzma
import pickle
import zipfile

import numpy as np
import pytest
from support import ROOT, assert_close, needs, tool

from bufplan.runtime import BufplanError, jit

SAME = "func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> { return %x : tensor<2x3xf32> }"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
LOOKUP = (
    """<ir_version: 8, opset_import: ["" : 17]> net (float[4] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"""
)


def written(save, *arguments):
    save(stream := io.BytesIO(), *arguments)
    return stream.getvalue()


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 0x40]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "a Git LFS pointer"),
        (b"\n<!doctype html>\n<html>", "a web page"),
        (gzip.compress(SAME.encode()), "compressed"),
        (lzma.compress(SAME.encode()), "compressed"),
        (SAME.encode("utf-16"), "text in UTF-16"),
        (b"\x14\0\0\0ORTM\0\0", "in onnxruntime's own format"),
        (pickle.dumps({}), "a Python pickle"),
        (b'H\0\0\0\0\0\0\0{"weight": {}}', "a safetensors file"),
        (b'\x80\x02\0\0\0\0\0\0{"weight": {}}', "a safetensors file"),
        (b"GGUF\3\0\0\0", "a GGUF file"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (written(np.save, X), "an array of NumPy's"),
        (b"\x08\r\n\x12\x07pytorch", "damaged, or in another format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_program_is_named(data, kind, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(BufplanError, match=f"model.onnx: error: this file is {kind}"):
        jit(path)


@pytest.mark.parametrize("start", ["", "\ufeff", "\r\n\t", "\0", "//  ORTM\n", "// \xe9\n", "{-# #-}\n"])
def test_any_start_of_mlir_is_taken(start):
    assert_close(jit((start + SAME).encode(), pipeline="bufferize")(X), X)


@pytest.mark.parametrize("suffix", ["json", "textproto", "onnxtxt"])
def test_onnx_as_text(suffix, tmp_path):
    onnx = needs("onnx", "onnx")
    onnx.save(onnx.parser.parse_model(LOOKUP), path := tmp_path / f"model.{suffix}")
    with pytest.raises(BufplanError, match="this file is ONNX as text"):
        jit(path)


def test_a_copy_of_an_onnx_file_goes_by_its_own_name(tmp_path):
    onnx = needs("onnx", "onnx")
    for name in ("a.onnx", "b.onnx"):
        onnx.save(onnx.parser.parse_model(LOOKUP), tmp_path / name)
        main = jit(tmp_path / name)
        with pytest.raises(BufplanError, match=f"{name}:0:0: error: argument 0"):
            main(np.ones(4), np.array([0]))
        with pytest.raises(BufplanError, match=rf"{name} \(y\):1:0: error"):
            main(np.ones(4, np.float32), np.array([4]))


def test_a_tflite_file_with_labels_zipped_onto_it(tmp_path):
    pytest.importorskip("tosa_converter_for_tflite", reason="needs the extra 'tflite'")
    clean, x = ROOT / "examples" / "cortex_m" / "model.tflite", np.arange(490).astype(np.int8).reshape(1, 49, 10, 1)
    (path := tmp_path / "labelled.tflite").write_bytes(clean.read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "yes\nno")
    np.testing.assert_array_equal((main := jit(path))(x), jit(clean)(x))
    with pytest.raises(BufplanError, match="labelled.tflite:0:0: error: argument 0"):
        main(X)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_the_archives_of_pytorch(tmp_path):
    torch = needs("torch", "torch")
    model, path = torch.nn.Linear(3, 512), tmp_path / "model.pt2"
    torch.export.save(torch.export.export(model, (torch.from_numpy(X),)), path)
    data = path.read_bytes()
    for contents, message in [
        (flipped(data, data.index(model.weight.detach().numpy().tobytes())), "the checksum of .*weight_0' is wrong"),
        (written(lambda file: torch.save(model.state_dict(), file)), "this file is a checkpoint of torch.save"),
        (written(lambda file: torch.jit.save(torch.jit.script(model), file)), "this file is TorchScript"),
        (written(np.savez, X), "this file is a zip archive, but no .pt2 file"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(BufplanError, match=f"model.pt2: error: .*{message}"):
            jit(path)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("x.npy", written(np.save, np.asfortranarray(X))),
        ("x.npy", written(np.save, X.astype(">f4"))),
        ("X.NPZ", written(np.savez_compressed, X)),
    ],
    ids=["columns-first", "big-endian", "compressed"],
)
def test_arrays_as_numpy_may_save_them(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    tool("run", "--input", tmp_path / name, "--expect", X.tolist(), stdin=SAME)


def test_an_array_whose_compressed_bytes_are_damaged(tmp_path):
    data = written(np.savez_compressed, X)
    start = data.index(b"arr_0.npy") + len("arr_0.npy") + int.from_bytes(data[28:30], "little")
    (path := tmp_path / "x.npz").write_bytes(data[:start] + b"\xff" + data[start + 1 :])
    assert "x.npz: error: not a NumPy file" in tool("run", "--input", path, stdin=SAME, status=1).stderr
