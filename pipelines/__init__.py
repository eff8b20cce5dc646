"""Pipeline text to pass manager, and the named pipelines."""

from ..base.errors import BufplanError
from . import budget, named  # noqa: F401 (they register their passes)
from .manager import add_passes

__all__ = ["BufplanError", "add_passes"]
