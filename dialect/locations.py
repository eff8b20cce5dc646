"""What a location tells beside its place: a framework's layer, and notes of ours.

Every rewrite hands an op's location on to what it makes of the op. So a note that is put there reaches the plan.
"""

import os
import re

from ..base.errors import QUOTED, Location, unescaped
from .bindings import ir_of
from .handles import Context, Operation

_NOTE = re.compile(rf'fused<(?="bufplan\.){QUOTED}>')
_METADATA = re.compile(rf"fused<(?:{QUOTED}|[^>])*>")
_STRING = re.compile(rf"{QUOTED}(:\d)?")


def file_location(context: Context, file: str, line: int = 0, column: int = 0) -> Location:
    """The bindings take only UTF-8, which a file's name need not be."""
    return ir_of(context).Location.file(os.fsencode(file).decode(errors="replace"), line, column, context)


def layer_location(context: Context, layer: str, file: str, number: int) -> Location:
    """For an op of a model's file that has no lines. Diagnostics show only files, so the name goes into one too."""
    return ir_of(context).Location.name(layer, file_location(context, f"{file} ({layer})", number), context)


def layer_place(layer: str, file: str, number: int) -> str:
    """How a diagnostic shows such a location."""
    return f"{file} ({layer}):{number}:0"


def layer_of(location: Location) -> str | None:
    """The outermost name in it."""
    strings = _STRING.findall(_METADATA.sub("", str(location)))
    return next((unescaped(name) for name, line in strings if not line), None)


def add_note(op: Operation, key: str, text: str) -> None:
    ir = ir_of(op)
    op.location = ir.Location.fused([op.location], ir.StringAttr.get(f"bufplan.{key}={text}"))


def notes_of(location: Location) -> dict[str, str]:
    """By key. The latest holds."""
    notes = (unescaped(note).removeprefix("bufplan.") for note in reversed(_NOTE.findall(str(location))))
    return {key: text for key, _, text in (note.partition("=") for note in notes)}
