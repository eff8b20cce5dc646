"""Reads a program in any format that we take. Its bytes tell which, and not its name."""

import os

from ..dialect.errors import read_file
from ..dialect.handles import Context, Module
from ..pipelines import source as mlir
from .tflite import import_tflite, is_tflite


def read_module(data: bytes, name: str, context: Context) -> Module:
    return import_tflite(data, name, context) if is_tflite(data) else mlir.parse(data, name, context)


def load(source: mlir.Source) -> Module:
    """A module of our own, from a path, from bytes, or from MLIR in any form."""
    if isinstance(source, os.PathLike):
        return read_module(read_file(source), os.fspath(source), mlir.new_context())
    return read_module(source, "<string>", mlir.new_context()) if isinstance(source, bytes) else mlir.load(source)
