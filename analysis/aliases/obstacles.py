"""Why a buffer stays on the heap, and what a user can do about it."""

from __future__ import annotations

import re
from enum import Enum

from ...base.errors import place_of
from ..flow.ops import Op


class Obstacle(Enum):
    """Each with its reason, in which an op stands for the braces, and its remedy."""

    CAPTURED = (
        "{} may keep a pointer to it",
        "if that op keeps none, say so with --op-semantics; if it is a call, give it a body that does not recur",
    )
    RETURNED = "it is returned", "a result is no temporary; --donate or --io-in-arena lets it share bytes"
    FREED_ELSEWHERE = "{} frees it", "free it in the function that allocates it, or not at all"
    UNSIZED = "the size of its element type is unknown", "use a builtin element type"
    STRIDED = "its layout is not the identity", "allocate it with the identity layout, and take a view of that"
    DATA_DEPENDENT = (
        "its size cannot be computed from the arguments",
        "allocate the most that it can need, and take a subview of that",
    )
    CONCURRENT = (
        "{} may run its alloc several times at once",
        "give a parallel loop a count of workers, await each task, or move the alloc out",
    )
    SHARES_A_FREE = "{} may free it or a buffer that is not planned", "give it a free of its own, or plan the other"
    ADDRESSED = (
        "it has several live instances, and its address is computed with",
        "take its address only to compare it, or allocate it once, outside the loop",
    )
    TOO_MANY = (
        "one value may be any of too many buffers, which may not share a pool",
        "plan in sequential order with one colour, or update one buffer in place",
    )
    IDLE_ARENA = (
        "an arena would lie idle while {} uses the heap",
        "the peak is lower so; get that op's memory planned, or ask for an arena with --memory-limit",
    )
    UNPLANNED = "it has not been planned", "run plan-memory"

    def reason(self, op: Op | None = None) -> str:
        return self.value[0].format(op and f"'{op.name}' at {place_of(op.location)}")

    @classmethod
    def remedy_for(cls, reason: str) -> str | None:
        """A plan keeps only the words."""
        for words, remedy in (obstacle.value for obstacle in cls):
            if re.match(".*".join(map(re.escape, words.split("{}"))), reason, re.DOTALL):
                return remedy
        return None
