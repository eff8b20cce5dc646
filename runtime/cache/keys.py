"""The key of an entry: what the caller asks for, and all about this machine and this install that shapes code."""

import json
import os
import re
import sys
from functools import cache
from pathlib import Path

from ...base.extensions import extensions
from ...base.sources import digest_of
from ..host import cpu

_PACKAGES = "analysis base dialect importers kernels passes pipelines planning runtime tools".split()
_DISTRIBUTION = re.compile(
    r"(xtc_\w+|llvmlite|numpy|numba|ml_dtypes|torch\w*|sympy|onnx|protobuf|jax\w*|tosa_\w+|flatbuffers)-.*\.dist-info",
    re.IGNORECASE,
)
"""Of what we compile with. The name has the version."""
_LOOKS_OUTSIDE = re.compile(r"\b(print|view-op|snapshot|transform|gpu|test)-")
"""The passes that print, or that read or write other files."""


def _own_files() -> list[tuple[str, str]]:
    found = []
    for package in _PACKAGES:
        for folder, inner, names in os.walk(Path(__file__).parents[2] / package):
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            found += [(name, os.path.join(folder, name)) for name in sorted(names)]
    return found


def _distributions() -> list[str]:
    """`importlib.metadata` would take longer than all the rest of a hit."""
    folders = (folder for folder in sys.path if os.path.isdir(folder) and os.access(folder, os.R_OK))
    return [name for folder in folders for name in sorted(os.listdir(folder)) if _DISTRIBUTION.fullmatch(name)]


@cache
def _install() -> str | None:
    """It is read once, as the modules are. None if our source is not in files."""
    try:
        texts = [f"{name}\0".encode() + Path(path).read_bytes() for name, path in _own_files()]
    except OSError:
        return None
    return digest_of([*texts, repr((sys.version_info[:2], _distributions())).encode()]) if texts else None


def may_key_pipeline(pipeline: object) -> bool:
    return not _LOOKS_OUTSIDE.search(repr(pipeline))


def key_of(request: object) -> str | None:
    """`request` is plain data. None if something else may change the result: a user's code, or an unknown CPU."""
    added, install, core = extensions(), _install(), cpu.identity()
    if None in added.values() or install is None or not core:
        return None
    return digest_of([json.dumps([request, added, install, cpu.machine(), core]).encode()])
