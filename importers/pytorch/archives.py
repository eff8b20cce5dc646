"""Loads a `.pt2` file, and leaves its tensors where they lie."""

import contextlib
import logging
import mmap
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import BinaryIO
from unittest import mock

import torch
from torch.export.pt2_archive import _package
from torch.utils import _pytree as pytree

from ...base.errors import BufplanError, reason_of
from ...base.sources import FileRange, InputFile
from ...dialect.handles import Module
from ..entry import locate_entry
from ..job import Job
from ..unreadable import check_archive
from .programs import import_program

_UNKNOWN_CONTAINER = re.compile(r"Deserializing (\S+) in pytree is not registered")


class _MappedRecords:
    """PyTorch's reader of an archive, but for the tensors: it would copy each, and this maps them."""

    def __init__(self, reader: torch._C.PyTorchFileReader, file: BinaryIO) -> None:
        self._reader, self._bytes = reader, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with zipfile.ZipFile(file) as archive:  # One that has been zipped again may be compressed.
            stored = (entry for entry in archive.infolist() if entry.compress_type == zipfile.ZIP_STORED)
            self._stored = {entry.filename.partition("/")[2] for entry in stored}

    def __getattr__(self, name: str) -> object:
        return getattr(self._reader, name)

    def get_storage_from_record(self, name: str, count: int, dtype: torch.dtype) -> torch.Tensor:
        start = self._reader.get_record_offset(name)  # type: ignore[attr-defined]
        if name not in self._stored or start % dtype.itemsize:
            return self._reader.get_storage_from_record(name, count, dtype)
        return torch.frombuffer(self._bytes, dtype=dtype, count=count, offset=start)


def _mapping_tensors(file: BinaryIO) -> contextlib.AbstractContextManager[object]:
    class Reader(_package.PT2ArchiveReader):
        def __init__(self, source: BinaryIO) -> None:
            super().__init__(source)
            if source is file:
                self.archive_file = _MappedRecords(self.archive_file, file)  # type: ignore[assignment]

    return mock.patch.object(_package, "PT2ArchiveReader", Reader)


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[BaseException]]:
    """`torch.export.load` logs the true cause with a traceback, and raises another error."""
    errors: list[BaseException] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            errors.append(record.exc_info[1])
        return False

    logger = logging.getLogger("torch.export")
    logger.addFilter(keep)
    try:
        yield errors
    finally:
        logger.removeFilter(keep)


def _stand_in_for(container: str) -> None:
    """A library's own class for results is known only where that library is imported. We need just its keys."""
    pytree.register_pytree_node(
        type("Container", (dict,), {}),
        lambda mapping: ([*mapping.values()], [*mapping]),
        lambda values, keys: dict(zip(keys, values)),
        serialized_type_name=container,
    )


def _check(file: BinaryIO, name: str) -> None:
    """PyTorch does not compare the checksums, and would load a damaged weight."""
    try:
        with zipfile.ZipFile(file) as archive:
            if all(entry.header_offset for entry in archive.infolist()):
                raise EOFError("its table of contents is missing")  # This one is of an archive inside it.
            check_archive(archive.namelist(), name)
            damaged = archive.testzip()
    except BufplanError:
        raise
    except Exception as error:  # Damage shows as errors of many types.
        raise BufplanError(f"the .pt2 file is damaged or cut short: {reason_of(error)}", name) from None
    if damaged:
        raise BufplanError(f"the .pt2 file is damaged: the checksum of '{damaged}' is wrong", name)


def _load(file: BinaryIO, job: Job) -> torch.export.ExportedProgram:
    while True:
        with _logged_errors() as errors, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                file.seek(0)
                return torch.export.load(file)
            except Exception as error:
                cause = (*errors, error)[0]
        if not (unknown := _UNKNOWN_CONTAINER.search(str(cause))):
            raise BufplanError(f"the .pt2 file is damaged, or is no exported program: {reason_of(cause)}", job.name)
        _stand_in_for(unknown[1])


def import_archive(source: InputFile, job: Job) -> Module:
    job.progress("loading the model")
    with source.opened() as file:
        _check(file, job.name)
        with _mapping_tensors(file) if isinstance(source.contents, FileRange) else contextlib.nullcontext():
            program = _load(file, job)
        module = import_program(program, job)
    locate_entry(module, job.name)
    return module
