"""Generated chains whose steps repeat as layers. Some are wired so that they only look alike."""

import contextlib
import random
from unittest import mock

import chains
import paging
from chain_checks import any_schedule, assert_same_bits
from stock import STOCK
from support import threads_for_any_work, transform, without_llvm_optimization

from bufplan.analysis.tensors.layers import layers_in
from bufplan.dialect import constants
from bufplan.passes.tensor import roll_layers
from bufplan.planning.bands.search import Schedules
from bufplan.runtime import jit


def _layer(chain, seed, inputs):
    """Equal seeds give equal ops, with weights of their own."""
    chain.rng, chain.stages = random.Random(seed), list(inputs)
    steps = [chain.elementwise, chain.elementwise, chain.normalize, chain.residual, chain.gather]
    for _ in range(chain.rng.randint(2, 4)):
        chain.stages.append(chain.rng.choice(steps)(chain.stages[-1]))
    return chain.stages[len(inputs) :]


def generate(seed):
    chain, rng = chains.Chain(seed), random.Random(seed)
    shape = [chain.first_size(1, 3, seed % 4 == 0), rng.randint(2, 5), rng.randint(9, 20), rng.randint(9, 20)]
    chain.stages = [chain.argument(shape)]
    x, row = chain.elementwise(chain.stages[0]), chain.argument(shape[3:])
    shape = chain.shapes[x]
    mask = chain.generic([row], [[3], range(4)], shape, chain.binary("add", "%a", "%a"))
    made, count = [[mask, x]], rng.randint(3, 6)
    second = rng.choice(["mask", "mask", "inside the last", "the last but one", "any"])
    for _ in range(count):
        other = {
            "mask": mask,
            "inside the last": made[-1][0],
            "the last but one": made[-2][-1] if len(made) > 1 else mask,
            "any": rng.choice(rng.choice(made)),
        }[second]
        made.append(_layer(chain, seed + (rng.random() < 0.05), [other, made[-1][-1]]))
    results = [made[-1][-1], *(rng.choice(rng.choice(made[1:])) for _ in range(rng.random() < 0.25))]
    if rng.random() < 0.4:
        results[0] = chain.slice(
            chain.generic([results[0], mask], [range(4)] * 3, shape, chain.binary("sub", "%a", "%b"))
        )
    return chain.program(results, is_dynamic=seed % 4 == 0)


def check_layers(seed):
    """Returns whether there is a loop over layers. Every way to run it gives the bits of stock MLIR."""
    rng, (text, calls) = random.Random(seed), generate(seed)
    if seed % 2:
        text, calls = paging.with_weights(text, calls, rng)
    options = rng.choice([{}, {}, {"page_weights": True}, {"threads": 3}, {"pipeline": "roll-layers"}])
    with contextlib.ExitStack() as stack:
        stack.enter_context(without_llvm_optimization())
        plain = jit(text, pipeline=STOCK)
        stack.enter_context(threads_for_any_work())
        stack.enter_context(mock.patch.object(constants, "LEAST_ELEMENTS", 2))
        stack.enter_context(mock.patch.object(roll_layers, "layers_in", lambda *given: layers_in(*given[:2], 6)))
        stack.enter_context(mock.patch.object(roll_layers, "_costs_no_memory", lambda *_: True))
        if seed % 3:
            stack.enter_context(mock.patch.object(Schedules, "schedule", any_schedule(rng)))
        assert_same_bits([rolled := jit(text, strict_fp=True, **options), plain], calls)
        assert not rolled.last_call.leaked_bytes
        return "bufplan.layers" in transform(text, "resolve-sizes,roll-layers")
