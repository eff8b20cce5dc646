"""What every importer is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..base.progress import Progress
from ..base.sources import InputFile
from ..dialect.handles import Context


@dataclass(frozen=True)
class Job:
    name: str
    """Of the program, for diagnostics."""
    context: Context
    progress: Progress = lambda stage: None
    shapes: Mapping[int | str, Sequence[int | None]] = field(default_factory=dict)
    """Those that the user fixes. Some converters can do more if they know them."""
    beside: list[InputFile] = field(default_factory=list)
    """An importer adds each other file that it reads."""
    shared_state: frozenset[str] = frozenset()
    """The names of what other entries update. It is no constant here either."""
