"""Says what a file is that users may take for a model, or for MLIR, and that no importer reads."""

import re
from collections.abc import Iterable

from ..base.errors import BufplanError
from ..base.sources import InputFile

_HEAD = 64
_FORMATS = "bufplan reads MLIR, StableHLO text, and .onnx, .pt2 and .tflite files"
_EXPORT = "export the model with torch.export.save, or as ONNX"
_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer, and not the file itself: run `git lfs pull`",
    rb"\s*<(!DOCTYPE|!doctype|html)": "a web page: download the file itself, and not the page that shows it",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "compressed: unpack it first",
    rb"\xff\xfe|\xfe\xff": "text in UTF-16: save it as UTF-8",
    rb"...\0ORTM": "in onnxruntime's own format: give the .onnx file that it was made of",
    rb'\s*(<\s*|\{\s*")?ir_?[vV]ersion"?\s*:': "ONNX as text: write it to a .onnx file with onnx.save",
    rb'....\0\0\0\0\{"': f"a safetensors file, which has weights but no program: {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as an old checkpoint: {_EXPORT}",
    rb"GGUF": f"a GGUF file, which has weights but no program: {_EXPORT}",
    rb"\x89HDF": "an HDF5 file, as Keras writes: convert the model to .tflite or ONNX",
    rb"\x93NUMPY": "an array of NumPy's, and no program: `bufplan-run` takes it after `--input`",
    rb"(?!\xef\xbb\xbf)[^\0\t-\r -~]": f"damaged, or in another format: {_FORMATS}",
}
"""By their first bytes, with none of which valid MLIR text starts."""
_ARCHIVES = {
    "constants.pkl": f"TorchScript: {_EXPORT}",
    "data.pkl": f"a checkpoint of torch.save, which has weights but no program: {_EXPORT}",
}
"""By a file that they hold."""
_OF_A_PROGRAM = {"archive_format", "serialized_exported_program.json"}  # Since PyTorch 2.8, and before.


def check_text(file: InputFile) -> None:
    """Ahead of the parser, which would read all of the file and then speak of a character."""
    head = file.read(_HEAD)
    for start, kind in _KINDS.items():
        if re.match(start, head, re.DOTALL):
            raise BufplanError(f"this file is {kind}", file.name)


def check_archive(paths: Iterable[str], name: str) -> None:
    """Fails unless the files of a zip archive are those of an exported program."""
    files = {path.rpartition("/")[2] for path in paths}
    if files.isdisjoint(_OF_A_PROGRAM):
        kinds = [kind for file, kind in _ARCHIVES.items() if file in files]
        kind = kinds[0] if kinds else f"a zip archive, but no .pt2 file: {_FORMATS}"
        raise BufplanError(f"this file is {kind}", name)
