"""Finds *layers*: runs of ops on tensors that follow each other, and are equal but for what they take from outside."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ...dialect.bindings import attributes_of, listed, ops_in
from ...dialect.handles import Operation, Value
from ..aliases.dependences import effects_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .updates import donated_chains

LEAST_LAYERS = 3
_MATTERS = 64  # One part in so many of what the layers hand on.
_DEEPEST = 8  # Ops in a chain that is made again.
_MOST_TRIES = 4  # Periods for one stretch, and phases for one period. What repeats also does with each multiple.

Across = tuple[ValueId, ...]
"""The value that stands in one place of each layer."""


class Carried(NamedTuple):
    """What each layer hands to the next."""

    first: ValueId
    """What the first one gets."""
    results: Across


class Cache(NamedTuple):
    """A donated argument for each layer, which puts some rows into it, and reads it only after that."""

    updates: tuple[Op, ...]
    """Each is a `tensor.insert_slice`."""

    @property
    def arguments(self) -> Across:
        return tuple(op.operands[1] for op in self.updates)


@dataclass(frozen=True)
class Layers:
    ops: list[Sequence[Op]]
    """Those of each layer, without constants."""
    carried: list[Carried]
    outer: list[Across]
    """What they take from before the first, such as their weights."""
    caches: list[Cache]


def _form(op: Operation, numbers: dict[Value, int]) -> Hashable:
    """All of an op but for which outer values it takes. Those get the next numbers, in the order of their uses."""
    operands = tuple((numbers.setdefault(value, len(numbers)), value.type) for value in listed(op.operands))
    blocks: list[object] = []
    for number in range(len(op.regions)):
        for block in op.regions[number].blocks:
            arguments = listed(block.arguments)
            numbers.update((value, len(numbers)) for value in arguments)
            forms = [_form(own, numbers) for own in ops_in(block)]
            blocks.append((number, tuple(value.type for value in arguments), tuple(forms)))
    results = listed(op.results)
    numbers.update((value, len(numbers)) for value in results)
    return op.name, *attributes_of(op).items(), operands, *(value.type for value in results), *blocks


def _may_repeat(function: Function, op: Op) -> bool:
    if (op.regions and op.name != "scf.for") or effects_of(function).holds_tensor_barrier(op):
        return False
    if op.regions:
        return all(_may_repeat(function, inner) for inner in op.regions[0][0].ops[:-1])
    traits = op.traits
    is_known = traits.structured or traits.reads_only or traits.pure or traits.asserts
    return is_known and not any(function.snapshot.is_memref[value] for value in (*op.operands, *op.results))


def _stretches(forms: np.ndarray, least_ops: int) -> Iterator[tuple[int, range]]:
    """Each period, with a stretch that repeats with it. Those that would save the most ops come first."""
    found = []
    for period in range(1, len(forms) // LEAST_LAYERS + 1):
        repeats = forms[:-period] == forms[period:]
        if np.count_nonzero(repeats) >= (LEAST_LAYERS - 1) * period:
            edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
            lengths = edges[:, 1] - edges[:, 0]
            for start, stop in edges[lengths >= max((LEAST_LAYERS - 1) * period, least_ops - period)].tolist():
                found.append((start - stop, period, start, stop + period))
    return ((period, range(start, stop)) for _, period, start, stop in sorted(found))


class _Finder:
    def __init__(self, function: Function, block: Block) -> None:
        self._function, self._snapshot, self._sizes = function, function.snapshot, sizes_of(function)
        self.ops = [op for op in block.ops[:-1] if op.name != "arith.constant"]
        self._positions = {op: position for position, op in enumerate(self.ops)}
        self._block = block

    def forms(self) -> np.ndarray:
        numbers: dict[Hashable, int] = {}
        forms = (_form(op.handle, {}) if _may_repeat(self._function, op) else op for op in self.ops)
        return np.array([numbers.setdefault(form, len(numbers)) for form in forms])

    def _last_use(self, value: ValueId) -> int:
        users = (user.ancestor_in(self._block) for user in self._snapshot.users[value])
        return max((self._positions.get(user, len(self.ops)) if user else len(self.ops) for user in users), default=0)

    def _bytes_across(self, period: int, start: int) -> np.ndarray:
        """For each place in the period from `start` on, what the ops of one period before it hand across."""
        sizes = np.zeros(2 * period + 1)
        for position, op in enumerate(self.ops[start - period : start + period], -period):
            for value in op.results:
                size = self._sizes.typical_bytes(value) if self._snapshot.is_tensor[value] else 0
                last = min(self._last_use(value) - start, position + period)
                sizes[max(position + 1, 0) : max(last + 1, 0)] += size + 1
        return sizes[:period]

    def cuts(self, period: int, stretch: range) -> Iterator[Layers]:
        """The ways to part a stretch into layers that hand on the fewest bytes; of those, the most layers first."""
        across = self._bytes_across(period, stretch.start + period)
        for phase in np.flatnonzero(across == across.min())[:_MOST_TRIES].tolist():
            starts = range(stretch.start + phase, stretch.stop - period + 1, period)
            # The layers at the ends may be wired otherwise.
            for own in (starts, starts[1:], starts[:-1], starts[1:-1]):
                layers = self._wired([self.ops[s : s + period] for s in own])
                if layers and all(self._is_needed_in_part(carried.results[-1]) for carried in layers.carried):
                    layers = self._wired(layers.ops[:-1])  # A band runs the last one only for the rows that are read.
                if layers:
                    yield layers
                    break

    def _is_needed_in_part(self, value: ValueId) -> bool:
        """Whether all that comes of it goes through a small slice, as that of a text's last token."""
        size, pending, seen = self._sizes.typical_bytes, [value], set[Op]()
        while pending:
            for user in set(self._snapshot.users[pending.pop()]) - seen:
                seen.add(user)
                if user is self._block.ops[-1] or user.block is not self._block:
                    return False
                is_small = user.name == "tensor.extract_slice" and 2 * size(user.results[0]) <= size(user.operands[0])
                pending += [] if is_small else filter(self._snapshot.is_tensor.__getitem__, user.results)
        return any(user.name == "tensor.extract_slice" for user in seen)

    def _wired(self, layers: list[Sequence[Op]]) -> Layers | None:
        """None unless each operand comes from one place in its own layer, or in the one before, or from outside."""
        if len(layers) < LEAST_LAYERS:
            return None
        made: dict[ValueId, Across] = {}
        for ops in zip(*layers):
            made |= {results[0]: results for results in zip(*(op.results for op in ops))}
        inside = {value for results in made.values() for value in results}
        firsts: dict[Across, ValueId] = {}
        outer: dict[ValueId, Across] = {}
        for values in (values for ops in zip(*layers) for values in zip(*map(self._snapshot.inputs_of, ops))):
            if made.get(values[0]) == values:
                continue
            if values[0] not in inside and values[1] in made and made[values[1]][:-1] == values[1:]:
                if firsts.setdefault(made[values[1]], values[0]) != values[0]:
                    return None
            elif not inside.isdisjoint(values) or outer.setdefault(values[0], values) != values:
                return None
        if len({*firsts.values()}) < len(firsts) or not outer.keys().isdisjoint(firsts.values()):
            return None  # One value would have to stand for two.
        end = self._positions[layers[-1][-1]]
        leaving = {value for value in inside if self._last_use(value) > end}
        caches = self._caches(layers)
        leaving -= {op.results[0] for own in caches for op in own.updates}
        for own in caches:
            del outer[own.arguments[0]]
        if not leaving or not leaving <= {results[-1] for results in firsts}:
            return None
        carried = [Carried(first, results) for results, first in firsts.items()]
        return Layers(layers, carried, [*outer.values()], caches) if self._keep_their_sizes(carried, outer) else None

    def _caches(self, layers: list[Sequence[Op]]) -> list[Cache]:
        """None where a call may fail once a layer has run. In a loop, all of each cache would then need a backup."""
        snapshot = self._snapshot
        if any(op.side_effects for op in snapshot.ops[layers[0][0].point : -1] if op is not op.block.ops[-1]):
            return []

        def is_update(op: Op, layer: Sequence[Op]) -> bool:
            if op.name != "tensor.insert_slice" or op.handle.operands[0].type.rank != op.handle.result.type.rank:
                return False
            (new,), old = op.results, op.operands[1]
            is_alone = old in snapshot.arguments and snapshot.users[old] == [op] and self._is_static(old)
            users = {user.ancestor_in(self._block) for user in snapshot.users[new]}
            is_returned = donated_chains(self._function).get(new) == [(op, old)]
            return is_alone and is_returned and users <= {*layer, self._block.ops[-1]}

        return [Cache(ops) for ops in zip(*layers) if all(map(is_update, ops, layers))]

    def _keep_their_sizes(self, carried: list[Carried], outer: dict[ValueId, Across]) -> bool:
        """Or else the sizes inside the loop would be unknown."""
        for first, results in carried:
            is_ranked = self._snapshot.is_tensor[first] and self._snapshot.shape(first) is not None
            if not is_ranked or len({*map(self._sizes.shape, (first, *results))}) > 1:
                return False
        differing = (values for values in outer.values() if len({*values}) > 1)
        return all(self._is_static(values[0]) or are_equal_constants(self._function, values) for values in differing)

    def _is_static(self, value: ValueId) -> bool:
        return self._snapshot.is_tensor[value] and self._snapshot.types[value].has_static_shape


def are_equal_constants(function: Function, values: Across) -> bool:
    makers = [*map(function.snapshot.defining_op, values)]
    if not all(op and op.name == "arith.constant" for op in makers):
        return False
    return len({tuple(attributes_of(op.handle).values()) or op for op in makers if op}) == 1


def better_made_again(function: Function, layers: Layers) -> list[Op]:
    """The ops before the layers that spread a little data over a large tensor which all of them read, such as a mask.

    It would be whole during the whole loop. In the loop, bands can make it row by row.
    """
    snapshot, size = function.snapshot, sizes_of(function).typical_bytes
    least = max(size(own.first) for own in layers.carried) / _MATTERS
    first = layers.ops[0][0].point
    last_barrier = max(
        (op.point for op in snapshot.ops[:first] if effects_of(function).holds_tensor_barrier(op)), default=-1
    )

    @cache
    def cheapest(value: ValueId, depth: int = 0) -> tuple[int, frozenset[Op]]:
        """The fewest bytes from which it can be made, and the ops that then make it."""
        op = snapshot.defining_op(value)
        if op is None or op.name == "arith.constant" or not snapshot.is_tensor[value]:
            return 0, frozenset()
        is_light = op.traits.view or op.traits.blank or (op.structured and op.structured.is_elementwise)
        may_move = op.point > last_barrier and _may_repeat(function, op) and not op.side_effects
        if not is_light or not may_move or depth > _DEEPEST:
            return size(value), frozenset()
        parts = [cheapest(operand, depth + 1) for operand in dict.fromkeys(op.operands)]
        needed, ops = sum(own for own, _ in parts), frozenset([op]).union(*(own for _, own in parts))
        return (needed, ops) if op.traits.view or 2 * needed <= size(value) else (size(value), frozenset())

    shared = [own[0] for own in layers.outer if len({*own}) == 1 and snapshot.is_tensor[own[0]]]
    return sorted(
        {op for value in shared if size(value) >= least for op in cheapest(value)[1]}, key=lambda op: op.point
    )


def layers_in(function: Function, block: Block, least_ops: int) -> Iterator[Layers]:
    """Those that would save the most come first. They may overlap."""
    finder = _Finder(function, block)
    if len(finder.ops) < least_ops:
        return
    tries = np.zeros(len(finder.ops), int)
    for period, stretch in _stretches(finder.forms(), least_ops):
        if (so_far := tries[stretch.start : stretch.stop]).mean() < _MOST_TRIES:
            so_far += 1
            if layers := next(finder.cuts(period, stretch), None):
                yield layers
