"""The cache's folder: who may write it, how files get into it whole, and which make room."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
import time
from collections.abc import Iterable
from typing import BinaryIO

from ...base.errors import BufplanError, Diagnostic, report
from ...base.units import parse_bytes

_DEFAULT_SIZE = "10GiB"
_ENTRY, _PART = re.compile(r"[0-9a-f]{64}\.entry"), re.compile(r"[0-9a-f]{32}\.part")
"""Nothing else is ever removed, since the folder may be one that the user has other files in."""
_UNLOCKED = 60  # Seconds for which a new part that is still empty may be without its lock.
_refused: set[str] = set()


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _path() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return os.environ.get("BUFPLAN_CACHE_DIR") or (os.path.join(base, "bufplan") if os.path.isabs(base) else "")


def _size() -> int:
    try:
        return parse_bytes(os.environ.get("BUFPLAN_CACHE_SIZE") or _DEFAULT_SIZE)
    except ValueError as error:
        raise BufplanError(f"BUFPLAN_CACHE_SIZE: {error}") from None


class CacheFolder:
    """All goes through one descriptor, so that the folder which was checked is the one that is used."""

    def __init__(self, path: str, descriptor: int, size: int) -> None:
        self.path, self._descriptor, self.size = path, descriptor, size

    def __del__(self) -> None:
        os.close(self._descriptor)

    @classmethod
    def find(cls) -> CacheFolder | None:
        """None if there is none that we may trust, or its size is zero."""
        if not (size := _size()) or not (path := _path()):
            return None
        try:
            os.makedirs(path, 0o700, exist_ok=True)
            folder = cls(path, os.open(path, os.O_RDONLY | os.O_DIRECTORY), size)
        except OSError as error:
            say_once(path, f"nothing is cached: {error.strerror}")
            return None
        if _is_private(folder._descriptor):
            return folder
        say_once(path, "nothing is cached, since others may write this folder; run `chmod go-w` as its owner")
        return None

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._descriptor)

    def read(self, key: str) -> BinaryIO | None:
        """It counts as a use."""
        try:
            file = open(f"{key}.entry", "rb", opener=self._open)  # noqa: SIM115
        except OSError:
            return None
        if not _is_private(file.fileno()) or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.close()
            return None
        with contextlib.suppress(OSError):
            os.utime(file.fileno())
        return file

    def write(self, key: str, chunks: Iterable[bytes | memoryview], size: int) -> BinaryIO:
        """`size` is about that of the chunks. It gets its name only when it is whole. Raises OSError."""
        self._make_room(size)
        part = f"{os.urandom(16).hex()}.part"
        with contextlib.ExitStack() as stack:
            stack.callback(self._remove, part)
            file = stack.enter_context(open(part, "x+b", opener=self._open))
            fcntl.flock(file, fcntl.LOCK_EX)  # The system takes it off if we are killed.
            file.writelines(chunks)
            file.flush()
            os.replace(part, f"{key}.entry", src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
            stack.pop_all()
        self._make_room(0)  # Others may have written meanwhile.
        return file

    def _remove(self, name: str) -> None:
        """A process that has it open or mapped keeps its bytes."""
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=self._descriptor)

    def _remove_if_abandoned(self, part: str, status: os.stat_result) -> None:
        if status.st_size or status.st_mtime < time.time() - _UNLOCKED:
            with open(part, "rb", opener=self._open) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._remove(part)

    def _make_room(self, size: int) -> None:
        entries = []
        for name in os.listdir(self._descriptor):
            with contextlib.suppress(OSError):  # It has just gone, or is still being written.
                status = os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)
                if _ENTRY.fullmatch(name):
                    entries.append((status.st_mtime_ns, status.st_size, name))
                elif _PART.fullmatch(name):
                    self._remove_if_abandoned(name, status)
        for _, own, name in sorted(entries, reverse=True):
            if (size := size + own) > self.size:
                self._remove(name)


def say_once(path: str, message: str) -> None:
    """That each run will be slow."""
    if path not in _refused:
        _refused.add(path)
        report(Diagnostic("warning", message, path))
