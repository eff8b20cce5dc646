"""A compiled function, as Python calls it."""

from __future__ import annotations

import array
import contextlib
import ctypes
import threading
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ...base.accesses import WRITE
from ...base.calls import GENERATOR, Flattener
from ...base.errors import BufplanError
from ...base.interrupts import passing_interrupts
from . import heap, marshal
from .memory import Region
from .signature import Signature
from .stack import stack_limit
from .state import LoadedState

_Native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

_Close = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class MemoryUse(NamedTuple):
    """What one call took from the allocator, apart from its results. An arena counts as one allocation."""

    allocations: int
    peak_bytes: int
    leaked_bytes: int


class NativeEntry(NamedTuple):
    """What a call needs to know of a compiled function."""

    signature: Signature
    modes: Sequence[int]
    symbols: dict[str, str]
    """For the function and its queries of arena sizes, the symbols of their boundaries."""


class NativeCode(NamedTuple):
    """What the entries of one module share."""

    addresses: Mapping[str, int]
    """Of each boundary, of `heap.CLOSE` if the code allocates, and of `READ_FILE` if it pages."""
    reasons: Sequence[tuple[str, str]]
    """For each status from 1 on, the place and the message of a failure."""
    prints: bool
    regions: Sequence[Region]
    """The code, and then its data."""
    source: ctypes.Structure | None
    """That of its paged weights."""
    thread: threading.local
    """Holds each thread's arenas."""
    state: LoadedState | None


class JitFunction:
    """A compiled function. Threads may call it at once: each has its own arena. With state, they take turns."""

    def __init__(self, entry: NativeEntry, code: NativeCode, flatten: Flattener | None = None) -> None:
        """Use `jit` or `load`."""
        self._entry, self._code, self._signature, self._modes = entry, code, entry.signature, entry.modes
        self._writes_arguments = any(mode & WRITE for mode in self._modes)
        written = (i for i in range(len(entry.signature.arguments)) if self._modes[i] & WRITE)
        self._written = {*written, *entry.signature.donations}
        self._result_words = [*map(marshal.word_count, self._signature.results)]
        self._native = {name: _Native(code.addresses[symbol]) for name, symbol in entry.symbols.items()}
        self._close = _Close(code.addresses[heap.CLOSE]) if heap.CLOSE in code.addresses else lambda ledger: None
        self._around_native = passing_interrupts if code.prints else contextlib.nullcontext
        self._thread, self._flatten = threading.local(), flatten
        self._turn = code.state.lock if code.state else contextlib.nullcontext()

    @property
    def arena_bytes(self) -> int | None:
        """The size of the arena; None if it depends on the arguments."""
        sizes = [arena.size for arena in self._signature.arenas]
        return None if any(isinstance(size, str) for size in sizes) else sum(map(int, sizes))

    def arena_bytes_for(self, /, *arguments: object, **named: object) -> int:
        """The size of the arena for arguments of these shapes and scalar values."""
        return sum(self._arena_sizes(self._words(self._pack(self._in_order(arguments, named)))))

    @property
    def last_call(self) -> MemoryUse | None:
        """The memory use of this thread's last call."""
        return getattr(self._thread, "use", None)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """What the program keeps from call to call, by name. These are views, which later calls change."""
        return self._code.state.arrays() if self._code.state else {}

    def reset(self) -> None:
        """Gives the state its initial value, also for the entries that share it."""
        if self._code.state:
            self._code.state.reset()

    def seed(self, number: int) -> None:
        """Starts the program's random numbers anew. After `reset`, the seed is 0."""
        if not isinstance(number, int | np.integer) or not -(1 << 63) <= int(number) < 1 << 64:
            raise BufplanError(f"a seed is an integer of 64 bits, not {number!r}", self._signature.place)
        with self._turn:
            if (generator := self.state.get(GENERATOR)) is not None:
                generator.view(np.uint64)[:] = int(number) % (1 << 64), 0

    def _words(self, packed: Sequence[marshal.PackedArgument]) -> list[int]:
        """The address of the state comes first."""
        state = self._code.state.region.address if self._code.state else 0
        return [state, *chain.from_iterable(argument.words for argument in packed)]

    def _outside_the_state(self, arguments: Sequence[ArrayLike]) -> Sequence[ArrayLike]:
        """A view of the state would change while the call reads it."""
        if (state := self._code.state) is None:
            return arguments
        block = marshal.array_at(state.region.address, np.dtype("u1"), (state.block.size,), None, None)
        kept = [*arguments]
        for position, value in enumerate(arguments):
            if isinstance(value, np.ndarray) and np.may_share_memory(value, block):
                if position in self._written:
                    raise self._bad_argument(position, "it is written, but it overlaps the state")
                kept[position] = value.copy()
        return kept

    def _pack(self, arguments: Sequence[ArrayLike]) -> list[marshal.PackedArgument]:
        signature = self._signature
        if len(arguments) != len(signature.arguments):
            message = f"@{signature.name} takes {len(signature.arguments)} arguments, and got {len(arguments)}"
            raise BufplanError(message, signature.place)
        packed = []
        for position, (parameter, value) in enumerate(zip(signature.arguments, arguments)):
            try:
                packed.append(marshal.pack(parameter, value, self._modes[position]))
            except (ValueError, OverflowError, MemoryError) as error:
                raise self._bad_argument(position, error) from None
        return packed

    def _separate(self, arguments: Sequence[ArrayLike], packed: list[marshal.PackedArgument]) -> None:
        """Copies each tensor that a write would change. Refuses any other overlap that would not show as it should."""
        signature = self._signature
        arrays = {i: np.asarray(value) for i, value in enumerate(arguments) if signature.arguments[i].shape is not None}
        for position in signature.donations:
            repeats = marshal.repeats_elements(arrays[position]) and marshal.REPEATS
            if problem := marshal.why_not_writable(arguments[position], arrays[position]) or repeats:
                raise self._bad_argument(position, f"{self._why_written(position)}, but {problem}")
        for written, other in marshal.overlapping_pairs(arrays, self._written):
            if written in signature.donations:
                raise self._bad_argument(written, f"{self._why_written(written)}, but it overlaps argument {other}")
            if signature.arguments[other].is_value and other not in signature.donations:
                packed[other] = marshal.pack(signature.arguments[other], arrays[other].copy(), self._modes[other])
            elif copied := [i for i in (written, other) if not np.may_share_memory(packed[i].used, arrays[i])]:
                problem = f"argument {copied[0]} must be copied to have the layout of its type"
                raise self._bad_argument(written, f"it is written and overlaps argument {other}, but {problem}")

    def _why_written(self, position: int) -> str:
        return "the program updates it" if position in self._signature.in_out else "it is donated"

    def _bad_argument(self, position: int, error: Exception | str) -> BufplanError:
        return BufplanError(f"argument {position} of @{self._signature.name}: {error}", self._signature.place)

    def _invoke(self, name: str, words: list[int], count: int) -> tuple[np.ndarray, heap.Traffic]:
        """All that a call has allocated is freed if it fails, or if it is interrupted."""
        inputs, outputs, thread = array.array("q", words), np.zeros(count, np.int64), self._code.thread.__dict__
        limit = thread.get("stack_limit") or thread.setdefault("stack_limit", stack_limit())
        ledger = heap.Ledger(limit, 0 if self._code.source is None else ctypes.addressof(self._code.source))
        has_ended = False
        try:
            with self._around_native():
                self._native[name](inputs.buffer_info()[0], outputs.ctypes.data, ctypes.addressof(ledger))
            has_ended = not ledger.status
        finally:
            self._close(ctypes.addressof(ledger))
            traffic = heap.Traffic.of(ledger)
            if not has_ended:
                for address in traffic.held:
                    heap.release(address)
        if ledger.status:
            place, message = self._code.reasons[ledger.status - 1]
            raise BufplanError(f"assertion failed: {message}", place)
        return outputs, traffic

    def _arena_sizes(self, words: list[int]) -> list[int]:
        sizes = (arena.size for arena in self._signature.arenas)
        return [size if isinstance(size, int) else int(self._invoke(size, words, 1)[0][0]) for size in sizes]

    def _arena_words(self, sizes: list[int]) -> list[int]:
        kept, words = self._code.thread.__dict__.setdefault("arenas", {}), []
        for i, (arena, size) in enumerate(zip(self._signature.arenas, sizes)):
            if i not in kept or not 0 <= size <= kept[i].size - arena.alignment:
                try:
                    kept[i] = np.empty(size % (1 << 64) + arena.alignment, np.uint8)
                except (MemoryError, ValueError):
                    message = f"out of memory for an arena of {size % (1 << 64)} bytes"
                    raise BufplanError(message, self._signature.place) from None
            start = kept[i].ctypes.data
            words += [start, start + -start % arena.alignment, 0, size, 1]
        return words

    def _in_order(self, given: Sequence[object], named: Mapping[str, object]) -> Sequence[ArrayLike]:
        signature = self._signature
        try:
            given, named = (given, named) if self._flatten is None else self._flatten(given, named)
        except ValueError as error:
            raise BufplanError(f"cannot call @{signature.name}: {error}", signature.place) from None
        names = [parameter.name for parameter in signature.arguments[len(given) :]] if named else []
        if set(names) != named.keys():
            message = f"@{signature.name} still needs {names} by name, and got {list(named)}"
            raise BufplanError(message, signature.place)
        return cast("list[ArrayLike]", [*given, *(named[name or ""] for name in names)])

    def __call__(self, /, *given: object, **named: object) -> Any:
        signature, arguments = self._signature, tuple(self._outside_the_state(self._in_order(given, named)))
        packed = self._pack(arguments)
        if self._written:
            self._separate(arguments, packed)
        words = self._words(packed)
        sizes = self._arena_sizes(words)
        with self._turn:
            outputs, traffic = self._invoke(signature.name, words + self._arena_words(sizes), sum(self._result_words))
        parts = np.split(outputs, list(accumulate(self._result_words)))
        returned = {int(part[0]) for part, result in zip(parts, signature.results) if result.shape is not None}
        blocks = {address: marshal.OwnedMemory(address) for address in returned if address in traffic.held}
        aliases = {result: np.asarray(arguments[i]) for result, i in signature.aliases.items()}
        results = tuple(
            aliases[i] if i in aliases else marshal.unpack(result, part, blocks)
            for i, (result, part) in enumerate(zip(signature.results, parts))
        )
        if self._writes_arguments:
            for position, argument in enumerate(packed):
                try:
                    argument.write_back()
                except ValueError as error:
                    raise self._bad_argument(position, error) from None
        count, peak, leaked = traffic.without(blocks)
        self._thread.use = MemoryUse(count + len(sizes), peak + sum(sizes), leaked)
        if traffic.bad_frees:
            message = f"@{signature.name} freed memory twice, or memory that it did not allocate"
            raise BufplanError(message, signature.place)
        return results[0] if len(results) == 1 else results or None
