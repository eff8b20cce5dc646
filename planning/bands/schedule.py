"""What the search chooses between, and what it hands to the writer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...base.polynomial import Size
from ..graph.nodes import Graph, Node, Tensor
from .band import Band, Stage
from .memory import Frontier
from .overlays import Overlay


class Rows(NamedTuple):
    """A loop has `total` iterations. Trip t is for the `length` from `start + t * pace` on, if they exist."""

    start: Size
    pace: Size
    length: Size
    total: Size


class Clamp(NamedTuple):
    """Of the iterations that a trip is for: how many lie before the loop's first, and how many are then left."""

    skipped: Size
    left: Size


class Trip(NamedTuple):
    """One trip of a band, as a graph of its own."""

    graph: Graph
    outside: dict[Tensor, tuple[Tensor, Size]]
    """For each input of the graph, the tensor that it stands for, and how many elements a trip moves on in that."""
    tiles: dict[Tensor, Tensor]
    """For each stage's tensor, the part that a trip makes."""
    clamps: dict[Rows, Clamp]
    """The symbols that stand for what differs from trip to trip."""
    is_in_step: bool
    """Whether it makes just the rows that the band would. If not, it overwrites nothing."""


class Inner(NamedTuple):
    """How a trip runs that has bands of its own."""

    trip: Trip
    schedule: list[Placed]
    staged: frozenset[Tensor]
    """The band's results whose tiles get a buffer, since what they overwrite is still read meanwhile."""


class Placed(NamedTuple):
    """A node of a schedule: whole, or as the sink of a band."""

    node: Node
    band: Band | None = None
    step: Size = 0
    is_repeat: bool = False
    """Whether the node runs here, just ahead of the next, and not (or not only) in its place in the graph."""
    inner: Inner | None = None
    overlay: Overlay | None = None

    @property
    def nodes(self) -> list[Node]:
        return [stage.cut.node for stage in self.band.stages.values()] if self.band else [self.node]

    @property
    def results(self) -> list[Stage]:
        return self.band.results if self.band else []

    def with_inner(self, inner: Inner) -> Placed:
        """Its trips then read in another order than the one that an overlay counts on."""
        return self._replace(inner=inner, overlay=None)

    def overwritten(self) -> dict[Tensor, Tensor]:
        """For some results, the dying input whose buffer they take."""
        return self.band.overwritten() if self.band and self.is_in_step else {}

    @property
    def is_in_step(self) -> bool:
        return not self.inner or self.inner.trip.is_in_step

    @property
    def is_late(self) -> bool:
        return self.is_repeat or self.node.is_moved


@dataclass(frozen=True, eq=False, slots=True)
class Choice:
    """A way to place the last node that is ahead. It has variants, such as the steps of a band."""

    before: Frontier
    after: Frontier
    sizes: np.ndarray
    """For each variant, the bytes of arena while it runs."""
    cycles: np.ndarray
    """Beyond those of the nodes as they are."""
    placed: Callable[[int], list[Placed]]
    """What a variant runs, in order."""
    resists_nesting: bool = False
