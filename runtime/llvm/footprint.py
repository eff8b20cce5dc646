"""What an object takes of a chip, apart from its arena: stack, code and data."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from typing import NamedTuple

import llvmlite.binding as llvm

from .reads import READ_SOURCE
from .target import Target

_WARNING = re.compile(r".*stack frame size \((\d+)\) exceeds limit \(0\) in function '(.*)'\n")
_CALL = re.compile(r'\bcall [^@%(\n]*(?:\([^@%\n]*\) )?(?:@([\w.$-]+)|@"([^"]*)"|%)')
_GROWS = re.compile(r"= alloca [^\n]*, i\d+ %|\n[\w.]+:[^\n]*\n(?s:.*)= alloca ")
"""Stack that is taken by a size that only the run tells, or beyond the first block."""
_LIBRARY = 48  # Bytes that newlib's `memcpy` and `memset`, and libgcc's arithmetic, stay within.
_RED_ZONE = 128  # Bytes below the stack pointer that a function may use on x86-64.
_SECTIONS = {
    "code": r"\.text|__text",
    "constants": r"\.s?rodata|\.rdata|\.data\.rel\.ro|__const|__literal|__cstring",
    "data": r"\.s?data|\.s?bss|__data|__bss|__common",
}


class Footprint(NamedTuple):
    """In bytes."""

    stack: int | None
    """None if it has no bound."""
    code: int
    constants: int
    data: int
    """The globals that it writes."""

    def __str__(self) -> str:
        stack = "no bound" if self.stack is None else f"{self.stack:,} bytes"
        data = f"; data: {self.data:,} bytes" if self.data else ""
        return f"stack: {stack}; code: {self.code:,} bytes; constants: {self.constants:,} bytes{data}"


@contextlib.contextmanager
def frame_sizes() -> Iterator[dict[str, int]]:
    """Those of the functions whose code is generated meanwhile. All other output goes on to standard error."""
    sizes: dict[str, int] = {}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield sizes
        finally:
            os.dup2(original, 2)
            os.close(original)
            log.seek(0)
            text = log.read()
            sizes.update((name, int(size)) for size, name in _WARNING.findall(text))
            sys.stderr.write(_WARNING.sub("", text))


def _stack(module: llvm.ModuleRef, frames: dict[str, int], entries: Collection[str], target: Target) -> int | None:
    """The deepest chain of calls. An external function counts as one of the C library's simple ones."""
    bodies = {function.name: str(function) for function in module.functions if not function.is_declaration}
    is_x86 = target.triple.startswith(("x86_64", "i386", "i686"))
    depths: dict[str, int | None] = {}

    def depth(name: str) -> int | None:
        if name not in bodies:
            return 0 if name else None  # A call through a pointer has no name.
        if name not in depths:
            depths[name] = None  # So it stays for a function that calls itself.
            calls = [] if name == READ_SOURCE else _CALL.findall(bodies[name])  # The caller's reader is external.
            below = [depth(plain or quoted) for plain, quoted in calls]
            if None not in below and not _GROWS.search(bodies[name]):
                return_address = is_x86 * target.pointer_width // 8
                depths[name] = frames.get(name, 0) + return_address + max(filter(None, below), default=0)
        return depths[name]

    deepest = [*map(depth, entries)]
    spare = _RED_ZONE if is_x86 and target.pointer_width == 64 else _LIBRARY
    return None if None in deepest else max(filter(None, deepest), default=0) + spare


def footprint_of(
    module: llvm.ModuleRef, code: bytes, frames: dict[str, int], entries: Collection[str], target: Target
) -> Footprint:
    sizes = dict.fromkeys(_SECTIONS, 0)
    for section in llvm.ObjectFileRef.from_data(code).sections():
        name = (section.name() or b"").decode(errors="replace")
        if kind := next((kind for kind, pattern in _SECTIONS.items() if re.match(pattern, name)), None):
            sizes[kind] += section.size()
    return Footprint(_stack(module, frames, entries, target), **sizes)
