"""What a call from Python may look like."""

from collections.abc import Callable, Mapping, Sequence

Flattener = Callable[[Sequence[object], Mapping[str, object]], tuple[list[object], dict[str, object]]]
"""From a call as a framework takes it, in any containers, to one of arrays and scalars. It may raise ValueError."""

Flatteners = Callable[[str], Flattener | None]
"""For the name of each entry."""
GENERATOR = "random generator"
"""The name of the state from which a program draws random numbers: two `i64`, its seed and its count of calls."""
