"""Where the search stops looking, and what it assumes. None of these is a safety condition."""

from dataclasses import dataclass

MOST_SLOWDOWN = 4
"""No front goes on beyond this."""
STAGE_PRICE = 1e-5
"""As a share of the whole time. It stands for the code of a stage, and only breaks ties."""
SMALL = 16
"""One part in so many of a size does not matter beside it."""
PATIENCE = 12
"""Nodes that are repeated with no gain, before no more are tried."""
DEEPEST = 64
"""Stages of a band that slides. Each one keeps rows, so a deeper band is no smaller than two."""
MOST_SIBLINGS = 6
"""Nodes that a band takes in though it does not need them, so that one of its stages need not run twice."""
MOST_EFFORT, SHALLOW = 60_000, 32
"""When all searches have tried so many stages, no other band gets more than these. So time is linear in the nodes."""
CHEAP = 1.0
"""Cycles a byte. A tensor that costs no more is about as quick to make again as to keep and read."""
OVERLAP = 0.25
"""The share of a kernel's time in which the cache can bring what it reads again, at no cost."""
LONG_CALLS = 0.25
"""The share of the calls that are long. In the others, a band that is there for their sake costs next to no time."""


@dataclass
class Effort:
    """What the searches of one program have done so far."""

    spent: int = 0

    @property
    def is_used_up(self) -> bool:
        return self.spent > MOST_EFFORT
