"""Runs a plan as a concurrent flow might: its independent ops in any order, and its tasks as late as may be."""

import random

from bufplan.analysis import Program
from bufplan.analysis.aliases.points_to import points_to_of
from bufplan.base.accesses import FREE, READ, WRITE
from bufplan.dialect.bindings import collect, ops_in
from bufplan.importers.source import load


def _accesses(function, top):
    """Each slot and alloc is a buffer of its own. All other memory is one, which side effects write too."""
    points_to, found = points_to_of(function), {}
    for op in function.snapshot.within(top):
        if points_to.has_side_effects(op):
            found["world"] = WRITE
        for operand, mode in zip(op.operands, points_to.modes(op)):
            for buffer in points_to.buffers(operand):
                maker = function.snapshot.defining_op(buffer)
                is_own = maker and maker.name in ("bufplan.slot", "memref.alloc") and buffer not in points_to.captured
                key = buffer if is_own else "world"
                found[key] = found.get(key, 0) | (WRITE if mode & FREE else mode) | READ * (buffer in points_to.frees)
    return found


def _random_order(function, block, rng):
    *ops, _ = block.ops
    accesses = {op: _accesses(function, op) for op in ops}

    def needs(late, early):
        if not set(early.results).isdisjoint(function.snapshot.inputs_of(late)):
            return True
        pairs = ((mode, accesses[early].get(key, 0)) for key, mode in accesses[late].items())
        return any(a and b and (a | b) & WRITE for a, b in pairs)

    waiting = {op: {early for early in ops[: op.position] if needs(op, early)} for op in ops}
    while waiting:
        ready = [op for op, earlier in waiting.items() if earlier.isdisjoint(waiting)]
        # The latest op that is ready is the most likely to do harm.
        yield (chosen := ready[-1] if rng.random() < 0.5 else rng.choice(ready))
        del waiting[chosen]


def shuffled(plan, seed):
    module, rng = load(plan), random.Random(seed)
    with module.context, module.operation.location:
        functions = Program(module.operation).functions
        blocks = [(f, b) for f in functions for b in f.snapshot.all_blocks() if len(b.ops) > 2]
        for block, order in [(block, [*_random_order(f, block, rng)]) for f, block in blocks]:
            for op in order:
                op.handle.move_before(block.ops[-1].handle)
    return str(module)


def with_late_tasks(plan):
    """Runs each task at the op that is marked `{last}`, and drops all that is concurrent."""
    module = load(plan)
    with module.context, module.operation.location:
        ops = collect(module.operation, lambda name: name.startswith(("async.", "omp.")))
        (last,) = (op for op in ops if "last" in op.attributes)
        for op in (op for op in ops if len(op.regions)):
            for inner in ops_in(op.regions[0].blocks[0])[:-1]:
                inner.move_before(last if op.name in ("async.execute", "omp.task") else op)
        for op in reversed(ops):
            if not op.name.endswith((".yield", ".terminator")):
                op.erase()
    return str(module)
