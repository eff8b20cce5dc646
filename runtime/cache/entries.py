"""Finds what was made for a request before, or makes and keeps it. Either way the caller gets the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ...base.errors import BufplanError, Diagnostic, collecting, report
from ...base.sources import InputFile
from ..host.container import Container, Facts, sealed, unsealed
from .folder import CacheFolder, say_once
from .keys import key_of

if TYPE_CHECKING:
    from ...base.weights import Chunks


class Made(NamedTuple):
    """What a compile gives."""

    facts: Callable[[], Facts]
    """They are asked for after the payload."""
    size: int = 0
    payload: Callable[[], Chunks] = tuple
    """It may be asked twice, if a disk is full."""
    beside: Sequence[InputFile] = ()
    """The other files that were read, which the program names."""
    may_be_kept: bool = True


class Wanted(NamedTuple):
    request: object
    """Plain data that tells the program and the options. None if there is none."""
    name: str
    """Of the program. Another file with the same bytes gets the same entry, with its own name in the places."""


def renamed(place: str, old: str, new: str) -> str:
    """A place is the file, a line of it or of its conversion, or one of its layers."""
    is_in_it = place == old or place.startswith((f"{old}:", f"{old}.mlir:", f"{old} ("))
    return new + place.removeprefix(old) if is_in_it else place


def _has_the_same(folder: str, digests: dict[str, str]) -> bool:
    try:
        return all(InputFile.at(os.path.join(folder, name)).digest() == digest for name, digest in digests.items())
    except BufplanError:
        return False


def _find(folder: CacheFolder, key: str, name: str) -> Container | None:
    if (file := folder.read(key)) is None:
        return None
    try:
        found = unsealed(file, key)
    except (BufplanError, OSError):
        found = None
    notes = found.facts.get("cache", {}) if found else {}
    if notes.get("key") != key or not _has_the_same(os.path.dirname(name), notes["beside"]):
        file.close()
        return None
    for severity, message, place in notes["said"]:
        report(Diagnostic(severity, message, place and renamed(place, notes["name"], name)))
    return found


def _keep(folder: CacheFolder, key: str, name: str, made: Made, said: list[Diagnostic]) -> Container | None:
    if made.size > folder.size:
        say_once(name, f"this is not cached: it takes {made.size:,} bytes, and BUFPLAN_CACHE_SIZE is {folder.size:,}")
        return None
    beside = {os.path.relpath(file.name, os.path.dirname(name) or "."): file.digest() for file in made.beside}

    @cache
    def facts() -> Facts:
        return made.facts() | {"cache": {"key": key, "name": name, "beside": beside, "said": said}}

    try:
        return Container(folder.write(key, sealed(made.payload(), facts), made.size), facts())
    except OSError as error:
        say_once(folder.path, f"nothing is cached: {error.strerror}")
        return None


def cached(wanted: Callable[[], Wanted] | None, make: Callable[[], Made]) -> Container | Made:
    """It is a `Made` if it could not be kept, or is not `wanted` in the cache."""
    folder = wanted and CacheFolder.find()
    request, name = wanted() if wanted and folder else (None, "")
    if not folder or request is None or (key := key_of(request)) is None:
        return make()
    if found := _find(folder, key, name):
        return found
    try:
        with collecting() as said:
            made = make()
    finally:
        for diagnostic in said:
            report(diagnostic)
    return (made.may_be_kept and _keep(folder, key, name, made, said)) or made
