"""What every importer is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..dialect.handles import Context


@dataclass(frozen=True)
class Job:
    name: str
    """Of the file, for diagnostics and to find the files beside it."""
    context: Context
    progress: Callable[[str], object] = lambda stage: None
    shapes: Mapping[int | str, Sequence[int | None]] = field(default_factory=dict)
    """Those that the user fixes. Some converters can do more if they know them."""
