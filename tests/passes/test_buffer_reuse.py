"""The fast fixpoint makes the same choices as a literal one."""

import random
from unittest import mock

import programs
import pytest
from shapes import SHAPES
from support import transform

from bufplan.analysis import Program
from bufplan.analysis.lifetimes import reuse_candidates
from bufplan.analysis.lifetimes.reuse_candidates import may_replace
from bufplan.analysis.lifetimes.userange import useranges_of
from bufplan.importers.source import load
from bufplan.passes.memref.buffer_reuse import compatible_classes, find_reuses


def literal_reuses(function, buffers):
    ranges = {buffer: useranges_of(function).of(buffer) for buffer in buffers}
    by_first_use = sorted(buffers, key=lambda b: float("inf") if ranges[b].first_use is None else ranges[b].first_use)
    potential = {
        a: [b for b in by_first_use if may_replace(function, a, b) and not ranges[a].interferes(ranges[b])]
        for a in buffers
    }
    actual, replaced = {}, set()
    while True:
        reusers = set()
        for item, candidates in potential.items():
            if item in replaced:
                continue
            for candidate in candidates:
                if candidate in reusers:
                    break
                if candidate not in replaced:
                    actual[item] = actual.get(item, set()) | {candidate} | actual.pop(candidate, set())
                    ranges[item] = ranges[item].union(ranges[candidate])
                    reusers.add(item)
                    replaced.add(candidate)
                    break
        if not reusers:
            return actual
        potential = {
            item: [
                candidate
                for candidate in candidates
                if candidate not in replaced
                and actual.get(candidate, set()) <= set(candidates)
                and not ranges[item].interferes(ranges[candidate])
            ]
            for item, candidates in potential.items()
            if item not in replaced
        }


def assert_agreement(text):
    """Returns how many buffers were replaced."""
    module, count = load(text), 0
    with module.context, module.operation.location:
        for function in Program(module.operation).functions:
            for buffers in compatible_classes(function):
                fast = {keeper: set(replaced) for keeper, replaced in find_reuses(function, buffers).items()}
                assert fast == literal_reuses(function, buffers)
                count += sum(map(len, fast.values()))
    return count


def many_buffers(seed):
    """Buffers of one type, allocated early or late, with short and long lives, some in branches and some unused."""
    rng = random.Random(seed)
    count, early, events = rng.randint(2, 40), rng.choice((0, 3, 1000)), []
    for i in range(count):
        uses = [
            start := rng.uniform(0, count),
            *(start + rng.expovariate(rng.choice((0.2, 2))) for _ in range(rng.randrange(3))),
        ]
        events.append((start - 1e-6 - rng.uniform(0, early), f"%b{i} = memref.alloc() : memref<f32>"))
        for time in uses if rng.random() < 0.95 else ():
            use = f"memref.store %x, %b{i}[] : memref<f32>"
            events.append((time, f"scf.if %c {{ {use} }}" if rng.random() < 0.2 else use))
    return "\n".join(["func.func @f(%x: f32, %c: i1) {", *(line for _, line in sorted(events)), "return }"])


@pytest.mark.parametrize("shape", ["chain", "freed", "allocs_first", "loops"])
def test_it_does_not_compare_all_pairs(shape):
    with mock.patch.object(reuse_candidates, "may_replace", wraps=may_replace) as spy:
        assert transform(SHAPES[shape](5000), "buffer-reuse").count("memref.alloc") < 500
    assert 500 <= spy.call_count < 10_000


def test_on_many_buffers():
    assert sum(assert_agreement(many_buffers(seed)) for seed in range(300)) > 1000


def test_on_generated_programs():
    assert sum(assert_agreement(programs.generate(seed, frees=bool(seed % 2))) for seed in range(60)) > 20
