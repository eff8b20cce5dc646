"""The formats whose importers need a framework, which is larger than all of the compiler. So those run elsewhere."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple, cast

from ..base.processes import Helper
from ..base.progress import Progress
from ..base.sources import InputFile
from .extras import require

if TYPE_CHECKING:
    from ..dialect.constants import WeightTable
    from ..pipelines.arguments import Shapes

HEAD = 8  # Bytes that tell the format.
_ZIP = b"PK\3\4"
_ONNX = re.compile(rb"\x08[\x01-\x7f][\x12-\x7a]")  # Its version, and then the tag of a later field.
_TFLITE = b"\0TFL3"  # It follows the offset of the root table, whose last byte is in no text.


class Imported(NamedTuple):
    """A program that another process has imported."""

    name: str
    bytecode: bytes
    weights: WeightTable
    beside: list[InputFile]


class FrameworkFormat(NamedTuple):
    module: str
    """Of its importer."""
    function: str
    extra: str
    what: str
    framework: str

    def require(self, place: str) -> None:
        require(self.extra, self.what, place, self.framework, "torch_mlir")

    def import_apart(self, file: InputFile, shapes: Shapes, progress: Progress) -> Imported:
        self.require(file.name)
        with Helper(f"{__package__}.formats", "the importer", file.name) as helper:
            return cast(Imported, helper.call("import_for_parent", self, file, dict(shapes), progress=progress))


_PT2_FILE = FrameworkFormat(f"{__package__}.pytorch.archives", "import_archive", "torch", "a .pt2 file", "torch")
_ONNX_FILE = FrameworkFormat(f"{__package__}.onnx.files", "import_onnx", "onnx", "an .onnx file", "onnx")


def is_tflite(head: bytes) -> bool:
    return head[3:8] == _TFLITE


def framework_format(head: bytes) -> FrameworkFormat | None:
    if is_tflite(head):  # It starts with an offset, which may look like anything.
        return None
    return _PT2_FILE if head.startswith(_ZIP) else _ONNX_FILE if _ONNX.match(head) else None
