"""Where the search stops looking, and what it assumes. None of these is a safety condition."""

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
CHEAP = 1.0
"""Cycles a byte. A tensor that costs no more is about as quick to make again as to keep and read."""
LONG_CALLS = 0.25
"""The share of the calls that are long. In the others, a band that is there for their sake costs next to no time."""
