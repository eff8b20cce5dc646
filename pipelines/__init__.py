"""Pipeline text to pass manager, and the named pipelines."""

from ..dialect.errors import BufplanError
from . import named as _named  # noqa: F401 (registers the pipelines)
from .manager import add_passes

__all__ = ["BufplanError", "add_passes"]
