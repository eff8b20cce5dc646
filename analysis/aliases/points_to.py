"""Which buffers a value may point to.

    points_to = PointsTo(snapshot, summaries)
    points_to.buffers(value)                    # flattened once, then cached
    points_to.operand_forwarded(op, 0)

A *buffer* is named by the value that brings it into the function: an alloc, an argument, a global, a
loaded memref. A *root* is a buffer or a *carrier*: a value that may be one of several others, such as a
block argument or a select. Views resolve to their root. An address taken as an index counts as a view.

After a row of n conditional updates a value may be any of n buffers, so the sets would be quadratic. Where one grows
too large, the allocs of its family that are alike become *twins*, which count as instances of one buffer, as those of
an alloc in a loop do. Only the first twin is ever pointed to, and what is known of it holds for them all.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ...base.accesses import CAPTURE, FREE, READ, WRITE
from ...dialect.bindings import attribute, attributes_of, signature_of
from ...dialect.plan import CHECK, PINNED, SLOT, donations
from ...dialect.semantics import POINTER, UNKNOWN
from ..flow.call_graph import reach
from ..flow.ops import Op, Point, ValueId
from ..flow.program import Function, Program, analysis
from ..flow.snapshot import Snapshot, is_for_pools

_NO_ROOT = ValueId(-1)
_NOTHING: frozenset[ValueId] = frozenset()
_MOST_TOLD_APART = 128  # Buffers that one carrier may be.
_Fact = TypeVar("_Fact")


@dataclass(frozen=True)
class Summary:
    """What a function does to its memref arguments."""

    modes: Sequence[int]
    """Whether each argument is read, written, freed or kept."""
    returns: Sequence[Collection[int]]
    """For each result, the arguments that it may be a view of."""
    foreign: Sequence[bool]
    """For each result, whether it may be something other than an argument."""
    side_effects: bool
    """Whether a call matters beyond its results and the arguments that it writes."""
    observed: Collection[int]
    """The arguments whose address is taken."""
    only_checks: bool = False
    """Whether those side effects are all checks of its own accesses, which are needed only if the accesses are."""


Summaries = Callable[[str], Summary | None]


def is_access(op: Op, mode: int) -> bool:
    """Whether a use reads, writes or hands on its operand, and does not just free it, measure it or make a view."""
    if mode:
        return mode != FREE
    return op.name == POINTER or not (op.traits.measures or len(op.semantics.aliases.get(0, ())) == 1)


class PointsTo:
    def __init__(self, snapshot: Snapshot, summaries: Summaries, ignored: Collection[Point] = ()) -> None:
        """`summaries` gives None for a callee that may do anything. The `ignored` points are taken as erased."""
        self.snapshot = snapshot
        self._ignored = ignored
        self._calls = {op.point: summaries(op.callee) for op in snapshot.named("func.call")}
        self._view_of: dict[ValueId, ValueId] = {}
        self.sources: dict[ValueId, list[ValueId]] = defaultdict(list)
        """For each carrier, the values that it may be, or be a view of."""
        self._foreign: set[ValueId] = set()
        self._leaked: dict[ValueId, Op] = {}
        self._read_aliases()
        self.addresses = self._follow_addresses()
        """The integers that may hold the address of a buffer."""
        tracked = [ValueId(v) for v, memref in enumerate(snapshot.is_memref) if memref] + sorted(self.addresses)
        self.root = self._resolve_views(tracked)
        """The root of each memref and address."""
        self.twins: dict[ValueId, list[ValueId]] = {}
        """For each buffer that has twins, all of them."""
        self._buffers = self._flatten()

    def buffers(self, value: ValueId) -> frozenset[ValueId]:
        return self._buffers.get(self.root.get(value, _NO_ROOT), _NOTHING)

    def first_twin(self, buffer: ValueId) -> ValueId:
        """The buffer itself, if it has none."""
        return self.twins[buffer][0] if buffer in self.twins else buffer

    def _for_twins(self, facts: dict[ValueId, _Fact]) -> dict[ValueId, _Fact]:
        return facts | {twin: facts[all_[0]] for twin, all_ in self.twins.items() if all_[0] in facts}

    def operand_forwarded(self, op: Op, operand: int) -> bool:
        """Whether the buffer of an operand may be that of one of the op's results."""
        buffers = self.buffers(op.operands[operand])
        return any(not buffers.isdisjoint(self.buffers(result)) for result in op.results)

    def modes(self, op: Op) -> Sequence[int]:
        """The access flags of each operand, calls included."""
        if op.name != "func.call":
            return op.modes
        summary = self._calls[op.point]
        return summary.modes if summary else UNKNOWN.modes(len(op.operands))

    def has_side_effects(self, op: Op) -> bool:
        if op.name != "func.call":
            return op.side_effects
        summary = self._calls[op.point]
        return summary is None or summary.side_effects

    def has_hidden_effects(self, op: Op) -> bool:
        """Whether an op may access memory that is not local, other than through its operands."""
        only_asserts = op.traits.asserts or (op.body_asserts and not op.semantics.side_effects)
        return self.has_side_effects(op) and not only_asserts and not self.only_checks(op)

    def only_checks(self, op: Op) -> bool:
        """Whether it is a call that has no side effects but those of `check-shapes`."""
        summary = self._calls[op.point] if op.name == "func.call" else None
        return summary is not None and summary.only_checks

    def accessed(self, op: Op, flags: int) -> list[ValueId]:
        """The buffers that an op may access in one of these ways."""
        memrefs = (v for v, mode in zip(op.operands, self.modes(op)) if mode & flags and v not in self.addresses)
        return [buffer for value in memrefs for buffer in self.buffers(value)]

    def may_change(self, value: ValueId, ops: Iterable[Op]) -> bool:
        """Whether one of the ops may write or free the memory under a value."""
        buffers = self.buffers(value)
        is_shared = not all(map(self.is_local, buffers))
        for op in ops:
            changed = self.accessed(op, WRITE | FREE)
            changes_shared = self.has_hidden_effects(op) or not all(map(self.is_local, changed))
            if not buffers.isdisjoint(changed) or (is_shared and changes_shared):
                return True
        return False

    def uses_of(self, buffer: ValueId) -> list[tuple[Op, int, int]]:
        """Those of a buffer, and of all that may carry it."""
        return [use for root in (buffer, *self.carriers.get(buffer, ())) for use in self.uses[root]]

    @cached_property
    def uses(self) -> dict[ValueId, list[tuple[Op, int, int]]]:
        """For each root, the (op, operand position, access flags) that use it or a view of it."""
        uses: dict[ValueId, list[tuple[Op, int, int]]] = {root: [] for root in self._buffers}
        root_of, addresses = self.root.get, self.addresses
        for op in self.snapshot.ops:
            if op.point not in self._ignored:
                for position, operand in enumerate(op.operands):
                    if (root := root_of(operand)) is not None:
                        uses[root].append((op, position, 0 if operand in addresses else self.modes(op)[position]))
        return uses

    @cached_property
    def carriers(self) -> dict[ValueId, list[ValueId]]:
        """For each buffer, the other roots that may point to it."""
        carriers: dict[ValueId, list[ValueId]] = {b: [] for b, buffers in self._buffers.items() if b in buffers}
        for root, buffers in self._buffers.items():
            for buffer in buffers - {root}:
                carriers[buffer].append(root)
        return self._for_twins(carriers)

    @cached_property
    def takers(self) -> dict[ValueId, list[ValueId]]:
        """For each value, the carriers that it is handed to."""
        takers: dict[ValueId, list[ValueId]] = {}
        for carrier, sources in self.sources.items():
            for source in sources:
                takers.setdefault(source, []).append(carrier)
        return takers

    @cached_property
    def _fed(self) -> dict[ValueId, list[ValueId]]:
        """For each root, the carriers that it or a view of it is handed to."""
        fed: dict[ValueId, list[ValueId]] = defaultdict(list)
        for source, takers in self.takers.items():
            fed[self.root.get(source, _NO_ROOT)] += takers
        return fed

    def _roots_of(self, values: Iterable[ValueId]) -> list[ValueId]:
        return [self.root[value] for value in values if value in self.root]

    def _feeding(self, root: ValueId) -> list[ValueId]:
        return self._roots_of(self.sources.get(root, ()))

    def family(self, buffer: ValueId) -> list[ValueId]:
        """The roots that are joined with a buffer by carriers, in any number of steps."""
        return sorted({buffer, *reach(buffer, lambda root: [*self._feeding(root), *self._fed.get(root, ())])})

    def has_rivals(self, buffer: ValueId) -> bool:
        """Whether one of its carriers may also be another buffer."""
        return buffer in self.twins or any(len(self._buffers[carrier]) > 1 for carrier in self.carriers[buffer])

    def is_carrier(self, root: ValueId) -> bool:
        return root in self.sources

    def _where(self, wanted: Callable[[Op, int, int], object]) -> dict[ValueId, list[Op]]:
        found: dict[ValueId, list[Op]] = {}
        for root, uses in self.uses.items():
            if ops := [use[0] for use in uses if wanted(*use)]:
                for buffer in self._buffers[root]:
                    found.setdefault(buffer, []).extend(ops)
        return found

    @cached_property
    def captured(self) -> dict[ValueId, Op]:
        """The buffers that may be reached in ways that this analysis cannot see, each with an op to blame."""
        captured = {b: ops[0] for b, ops in self._where(lambda op, _, mode: mode & CAPTURE).items()}
        return self._for_twins({b: op for value, op in self._leaked.items() for b in self.buffers(value)} | captured)

    @cached_property
    def frees(self) -> dict[ValueId, list[Op]]:
        found = self._where(lambda op, _, mode: mode & FREE).items()
        return self._for_twins({b: own for b, ops in found if (own := [op for op in ops if self.may_free(op, b)])})

    def may_free(self, op: Op, buffer: ValueId) -> bool:
        """False behind an ownership test of upstream's deallocation, which never owns arguments or globals."""
        snapshot, parent = self.snapshot, op.block.parent
        source, maker = snapshot.defining_op(op.operands[0]), snapshot.defining_op(buffer)
        tested = op.name == "memref.dealloc" and parent and parent.name == "scf.if"
        borrowed = buffer in snapshot.arguments or (maker and maker.name == "memref.get_global")
        return not (tested and source and source.name == "memref.extract_strided_metadata" and borrowed)

    @cached_property
    def returned(self) -> dict[ValueId, list[Op]]:
        return self._for_twins(self._where(lambda op, _, mode: op.name == "func.return"))

    @cached_property
    def observed(self) -> Collection[ValueId]:
        """The buffers whose address is taken, here or in a callee."""

        def takes_address(op: Op, position: int, _: int) -> bool:
            summary = self._calls.get(op.point)
            is_taken = op.name == POINTER and not is_for_pools(self.snapshot, op)
            return is_taken or bool(summary and position in summary.observed)

        return self._for_twins(self._where(takes_address)).keys()

    def summary(self) -> Summary:
        snapshot = self.snapshot
        position = {value: i for i, value in enumerate(snapshot.arguments)}
        modes = [READ | WRITE | CAPTURE if value in self.captured else 0 for value in snapshot.arguments]
        effectful = [op for op in snapshot.ops if self.has_side_effects(op)]
        checks = [
            op for op in effectful if self.only_checks(op) or (op.traits.asserts and CHECK in op.handle.attributes)
        ]
        effects = len(checks) < len(effectful)
        for root, uses in self.uses.items():
            for mode in {mode & (READ | WRITE | FREE) for _, _, mode in uses} - {0}:
                for buffer in (b for b in self._buffers[root] if mode != FREE or b in self.frees):
                    if buffer in position:
                        modes[position[buffer]] |= mode
                    else:
                        effects |= not self.is_local(buffer)
        results = range(len(signature_of(snapshot.handle)[1]))
        returns = snapshot.named("func.return")
        reached = [{b for op in returns for b in self.buffers(op.operands[i])} for i in results]
        views = [sorted(position[b] for b in buffers if b in position) for buffers in reached]
        foreign = [any(b not in position for b in buffers) for buffers in reached]
        observed = {position[b] for b in self.observed if b in position}
        return Summary(modes, views, foreign, effects or bool(checks), observed, only_checks=not effects)

    def is_local(self, buffer: ValueId) -> bool:
        """Whether the buffer is ours, and nothing that we cannot see reaches it, by a pointer, a pin or a thread."""
        op = self.snapshot.defining_op(buffer)
        is_ours = buffer in self.donated if op is None else op.traits.fresh
        return is_ours and buffer not in self.captured and buffer not in self.pinned and buffer not in self.on_threads

    @cached_property
    def on_threads(self) -> Collection[ValueId]:
        """The buffers that tasks, or the threads of a team, share."""
        return self._for_twins({buffer: None for value in self.snapshot.tasks.shared for buffer in self.buffers(value)})

    @cached_property
    def donated(self) -> Collection[ValueId]:
        return {self.snapshot.arguments[position] for position in donations(self.snapshot.handle)}

    @cached_property
    def pinned(self) -> Collection[ValueId]:
        return {op.results[0] for op in self.snapshot.named("memref.alloc") if attribute(op.handle, PINNED) is not None}

    def _read_aliases(self) -> None:
        is_memref = self.snapshot.is_memref
        for op in self.snapshot.ops:
            summary = self._calls.get(op.point)
            aliases = dict(enumerate(summary.returns)) if summary else op.semantics.aliases
            for position, operands in aliases.items():
                if position < len(op.results) and is_memref[result := op.results[position]]:
                    sources = [op.operands[i] for i in operands if i < len(op.operands)]
                    if len(sources) == 1 and not summary:
                        self._view_of[result] = sources[0]
                    elif sources:
                        self.sources[result] += sources
                        if summary and summary.foreign[position]:
                            self._foreign.add(result)
        for at, _, flows in self.snapshot.edges:
            for source, target in flows:
                if is_memref[target]:
                    self.sources[target].append(source)
            if not flows and self.snapshot.ops[at].semantics is UNKNOWN:
                # A branch that we do not know may pass anything to a block that known branches also reach.
                self._foreign.update(a for b in self.snapshot.all_blocks() for a in b.arguments if is_memref[a])

    def _follow_addresses(self) -> set[ValueId]:
        snapshot = self.snapshot
        taken = [op for op in snapshot.named(POINTER) if op.point not in self._ignored]
        self._view_of.update((op.results[0], op.operands[0]) for op in taken)
        pending = [op.results[0] for op in taken]
        addresses = set(pending)
        passed: dict[tuple[Point, ValueId], list[ValueId]] = defaultdict(list)
        if taken:
            for at, _, flows in snapshot.edges:
                for source, target in flows:
                    passed[at, source].append(target)
        while pending:
            value = pending.pop()
            for user in snapshot.users[value]:
                if user.point in self._ignored or user.name in ("arith.cmpi", "index.cmp", "bufplan.slot"):
                    continue
                targets = user.results if user.name.startswith(("arith.", "index.")) else passed[user.point, value]
                if not targets:
                    self._leaked[value] = user
                for target in targets:
                    if not snapshot.is_memref[target]:
                        self.sources[target].append(value)
                        pending += {target} - addresses
                        addresses.add(target)
        return addresses

    def _resolve_views(self, tracked: list[ValueId]) -> dict[ValueId, ValueId]:
        roots: dict[ValueId, ValueId] = {}
        for value in tracked:
            chain: dict[ValueId, None] = {}
            while value not in roots and value in self._view_of and value not in chain:
                chain[value] = None  # Unreachable code may hold a cycle of views.
                value = self._view_of[value]
            roots.update(dict.fromkeys(chain, roots.setdefault(value, value)))
        return roots

    def _flatten(self) -> dict[ValueId, frozenset[ValueId]]:
        carriers = self.sources.keys() - self._foreign
        buffers = {root: _NOTHING if root in carriers else frozenset((root,)) for root in self.root.values()}
        pending, crowded = set(self.sources), set[ValueId]()
        while pending:
            for carrier in sorted(pending):
                pending.discard(carrier)
                roots = (self.root.get(source, _NO_ROOT) for source in self.sources[carrier])
                reached = buffers[carrier].union(*(buffers.get(root, ()) for root in roots))
                if len(reached) > len(buffers[carrier]):
                    buffers[carrier] = reached
                    pending.update(self._fed.get(carrier, ()))
                if len(reached) > _MOST_TOLD_APART and carrier not in crowded:
                    crowded.update(family := self.family(carrier))
                    self._pair_twins(family)
                    buffers.update((root, frozenset(map(self.first_twin, buffers[root]))) for root in family)
        return buffers

    def _pair_twins(self, family: list[ValueId]) -> None:
        """Those that like ops make, with one type and the same marks, and that may all be returned, or none."""
        alike, snapshot = defaultdict(list), self.snapshot
        results = self._roots_of(value for end in snapshot.named("func.return") for value in end.operands)
        returned = {*results, *(root for result in results for root in reach(result, self._feeding))}
        for root in family:
            op = snapshot.defining_op(root)
            if op and op.name in ("memref.alloc", SLOT) and root not in self.pinned:
                kind = op.name, op.block.concurrent, snapshot.types[root], root in returned
                alike[kind, tuple(attributes_of(op.handle))].append(root)
        self.twins.update((twin, twins) for twins in alike.values() if len(twins) > 1 for twin in twins)


def summaries_in(program: Program) -> Summaries:
    return lambda name: summary_of(program[name]) if program.can_follow(name) else None


@analysis
def points_to_of(function: Function) -> PointsTo:
    return PointsTo(function.snapshot, summaries_in(function.program))


@analysis
def summary_of(function: Function) -> Summary:
    return points_to_of(function).summary()
