"""MLIR's diagnostics as ours."""

from ..base.errors import BufplanError, Diagnostic, place_of
from .handles import UpstreamDiagnostic


def diagnostics_of(upstream: UpstreamDiagnostic) -> list[Diagnostic]:
    """One of MLIR's, and then its notes, but for the one that prints the whole op."""
    severity = upstream.severity.name.lower()
    try:
        message = upstream.message
    except (RuntimeError, UnicodeError):
        message = f"{'an' if severity == 'error' else 'a'} {severity} whose message is not valid UTF-8"
    notes = (found for note in upstream.notes for found in diagnostics_of(note))
    own = Diagnostic(severity, message, place_of(upstream.location))
    return [] if message.startswith("see current operation") else [own, *notes]


def diagnostic_error(error: Exception) -> BufplanError:
    """The diagnostics of an `MLIRError`, as our own exception."""
    if upstream := getattr(error, "error_diagnostics", ()):
        first, *others = (found for diagnostic in upstream for found in diagnostics_of(diagnostic))
        return BufplanError(first.message, upstream[0].location, others)
    return BufplanError(str(error))
