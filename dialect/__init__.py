"""What ops mean: the table of op semantics, and the `bufplan` dialect."""

from ..base.errors import BufplanError
from .plan import load_dialect
from .semantics import OpSemantics, declare_op, declare_ops_from_file

__all__ = ["BufplanError", "OpSemantics", "declare_op", "declare_ops_from_file", "load_dialect"]
