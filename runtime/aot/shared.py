"""`--emit shared`: a library for C, which is also a compiled model for `load`. Both use the one copy of the weights."""

import os
import shlex
import subprocess
import tempfile
import zlib
from functools import partial
from pathlib import Path

from ...base.errors import BufplanError
from ...base.weights import Chunks
from ..host.container import sealed
from ..host.model import CompiledModel, PagedFile
from ..jit.generator import generate
from ..link.shared import shared_library
from .compiler import Compiled


def _paged_file(compiled: Compiled) -> PagedFile | None:
    checksum, paged = 0, compiled.images.paged
    for chunk in paged.chunks():
        checksum = zlib.crc32(chunk, checksum)
    return PagedFile(compiled.weights_file, paged.size, checksum) if paged.placed else None


def with_its_model(compiled: Compiled) -> Chunks:
    program = compiled.for_python
    assert program is not None
    needed = ["libm.so.6", "libc.so.6", *["libgomp.so.1"] * compiled.threads.need_openmp]
    library = shared_library(compiled.code, compiled.exported, compiled.definitions, needed)
    cpu, code = generate(program.text, program.exported, compiled.target)
    model = CompiledModel(program.description, cpu, code, library.parts, _paged_file(compiled))
    yield from sealed(library.chunks(), model.as_facts)


def by_the_c_compiler(compiled: Compiled) -> Chunks:
    """For a target that we neither link for nor load on."""
    with tempfile.TemporaryDirectory() as folder:
        link = [*shlex.split(os.environ.get("CC", "cc")), "-shared", f"{folder}/in.o", "-o", f"{folder}/out.so", "-lm"]
        link += ["-fopenmp"] * compiled.threads.need_openmp
        with open(Path(folder, "in.o"), "wb") as file:
            file.writelines(compiled.emit("obj"))
        try:
            subprocess.run(link, check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", error)
            raise BufplanError(f"cannot link a shared library with '{link[0]}': {reason}") from None
        with open(Path(folder, "out.so"), "rb") as library:
            yield from iter(partial(library.read, 1 << 20), b"")
