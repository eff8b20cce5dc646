"""Checks of generated chains, which the tests and the fuzzer share."""

import contextlib
import io
import itertools
import random
import re
import tempfile
from pathlib import Path
from unittest import mock

import chains
import numpy as np
from native import Native
from stock import STOCK
from support import transform, without_llvm_optimization

from bufplan.planning.bands.choices import choices_of
from bufplan.planning.bands.nesting import inner_of, trip_of
from bufplan.planning.bands.search import Schedules
from bufplan.planning.machine import Machine
from bufplan.runtime import jit
from bufplan.tools import compile as compile_tool


def assert_same_bits(mains, calls):
    for inputs in calls:
        outputs = [main(*inputs) for main in mains]
        for a, b in zip(*(results if isinstance(results, tuple) else [results] for results in outputs), strict=True):
            np.testing.assert_array_equal(a, b)


def check_chain(seed):
    """With the costs of a microcontroller, and whatever they come to: that gives the most bands and moves."""
    text, calls = chains.generate(seed)
    bounds = {i: np.max([call[i].shape for call in calls], 0).tolist() for i, x in enumerate(calls[0]) if np.ndim(x)}
    pipeline = "bufplan-optimize{io-in-arena core=scalar vector-bits=32 alignment=4}"
    with without_llvm_optimization():
        mains = jit(text, pipeline=pipeline, strict_fp=True, max_shapes=bounds), jit(text, pipeline=STOCK)
    assert_same_bits(mains, calls)


def any_schedule(rng):
    """In place of the search: random moves, long bands more often than short ones, and random steps."""

    def schedule(self, point, may_nest=True):
        placed, state, self.problem.least_shared = [], self.problem.memory.end, 0
        while state.ahead:
            options = [move for move in choices_of(self.problem, state, 0) if np.isfinite(move.cycles).any()]
            lengths = [sum(len(own.nodes) + own.is_repeat for own in move.placed(0)) for move in options]
            (move,) = rng.choices(options, [length**2 for length in lengths])
            *late, last = move.placed(rng.choice(np.flatnonzero(np.isfinite(move.cycles))))
            if last.band and may_nest and rng.random() < 0.6 and (trip := trip_of(last.band, last.step)):
                inner, _ = schedule(Schedules(trip.graph, Machine(), is_trip=True), None, may_nest=False)
                last = last.with_inner(inner_of(last.band, trip, inner))
            placed[:0] = [*late, last]
            state = move.before
        return placed, 0

    return schedule


def check_any_schedule(seed):
    """Bands keep the order of each sum, so with `strict_fp` not a bit may change."""
    text, calls = chains.generate(seed)
    pipeline = f"{'resolve-sizes,' * bool(seed % 8)}{'fuse-elementwise,' * (seed % 2)}split-peak"
    with mock.patch.object(Schedules, "schedule", any_schedule(random.Random(seed))):
        banded = transform(text, pipeline)
    with without_llvm_optimization():
        mains = jit(banded, pipeline="bufplan-optimize{split=false}", strict_fp=True), jit(text, pipeline=STOCK)
    assert_same_bits(mains, calls)
    return "scf.for" in banded


class _CompiledHere(Native):
    def compile(self, text, *options):
        (source := self.folder / "model.mlir").write_text(text)
        with contextlib.redirect_stdout(io.StringIO()), without_llvm_optimization():
            compile_tool.main.__wrapped__([str(source), "--no-cache", *map(str, options)])


def check_stream(seed):
    """Whatever the schedule, the first argument is asked for in order."""
    text, calls = chains.generate(seed)
    with without_llvm_optimization():
        stock = jit(text, pipeline=STOCK)
    is_open = [[size == "?" for size in shape.split("x")[:-1]] for shape in re.findall(r"%arg\d+: tensor<(.*?)>", text)]
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.object(Schedules, "schedule", any_schedule(random.Random(seed))):
            main = _CompiledHere(text, "host", Path(folder), "--stream=0", "--strict-fp")
        for inputs in calls:
            expected = results if isinstance(results := stock(*inputs), tuple) else [results]
            sizes = [size for x, flags in zip(inputs, is_open) for size in itertools.compress(x.shape, flags)]
            for got, wanted in zip(main(inputs, expected, sizes), expected):
                np.testing.assert_array_equal(got, wanted)
