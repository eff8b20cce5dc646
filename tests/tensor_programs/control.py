"""Loops, branches and calls that carry tensors, and whole programs."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from .loops import plain
from .shapes import Shapes
from .text import DTYPES, FLAG, Dim, N, Scalar, like, listed, run, typed

FEATURES = ("dynamic", "slices", "reshapes", "partial", "branches", "loops", "forall", "calls", "buffers")
CUTS = (*FEATURES, "cuts")
"""With `cuts`, most sizes are dynamic, and much of what is returned, yielded, passed or reshaped is a slice."""
HASH = Scalar("", "i64")


@dataclass
class TensorProgram:
    text: str
    arguments: Callable
    """From a flag and a number, all the arguments."""
    results: Callable
    """From all the arguments, a hash of the tensors that nothing else uses, and some tensors."""


def bind(env, values, contents):
    env.update(zip((value.name for value in values), contents, strict=True))


def read(env, values):
    return [env[value.name] for value in values]


def types(values):
    return listed(value.type for value in values)


class Generator(Shapes):
    def __init__(self, rng, features):
        super().__init__(rng)
        self.dynamic, self.cuts, self.functions, self.fuel = "dynamic" in features, "cuts" in features, [], 16
        self.simple = [self.elementwise] * 3 + [self.binary, self.convert, self.reduction]
        self.with_rank = [
            self.transpose,
            self.broadcast,
            self.product,
            self.window,
            self.resampling,
            self.pad,
            self.concat,
        ]
        optional = {
            "slices": [self.extract_slice, self.extract_slice, self.insert_slice, self.insert_slice, self.insert],
            "reshapes": [self.collapse, self.collapse, self.expand, self.expand, self.cast, self.reshape],
            "partial": [self.partial_write],
            "buffers": [self.through_a_buffer] * (rng.random() < 0.4),
        }
        self.with_rank += [choice for feature in features for choice in optional.get(feature, ())]
        nesting = {
            "branches": [self.branch],
            "loops": [self.for_loop, self.while_loop, *[self.growing_loop] * self.dynamic],
            "forall": [self.forall],
            "calls": [self.call],
        }
        self.nesting = [choice for feature in features for choice in nesting.get(feature, ())]

    def statement(self):
        x = self.pick() if self.scope and self.chance(0.95) else self.keep(self.of_shape(self.any_shape()))
        x = self.cut_from_larger(x) if self.cuts and x.dims and self.chance(0.4) else x
        self.fuel -= 1
        choices = self.simple + (self.with_rank + self.nesting * (self.fuel > 0) if x.dims else [])
        if made := self.rng.choice(choices)(x):
            self.keep(made)

    def update_of(self, states):
        """A statement on a tensor that is like the states, so that results often come from them."""

        def update(other):
            x = self.of_shape(states[0])
            choices = [
                self.elementwise,
                self.binary,
                *[self.insert_slice, self.insert, self.partial_write] * bool(x.dims),
            ]
            return self.rng.choice(choices)(x)

        return update

    def mix(self, hash_, x):
        """Adds each element, weighted by its place, to a hash."""
        init = self.define(like([], "i64"), f"tensor.from_elements {hash_} : tensor<i64>", np.array, hash_)
        total = self.generic(
            list(x.dims), [(x, plain(range(len(x.dims))))], init, [], "addi", indexed=True, weighted=True
        )
        return self.define(HASH, f"tensor.extract {total}[] : tensor<i64>", lambda array: array[()], total)

    def body(self, hash_, wanted, size=3):
        """Some statements. Returns the hash of the tensors that they leave unused, and tensors like `wanted`."""
        known = len(self.scope)
        for _ in range(self.rng.randint(1, size)):
            self.statement()
        yielded = [self.of_shape(shape) for shape in wanted]
        self.used.update(tensor.name for tensor in yielded)
        for tensor in self.scope[known:]:
            if tensor.name not in self.used or self.chance(0.1):
                hash_ = self.mix(hash_, tensor)
        return [hash_, *yielded]

    def carried(self, x):
        """The first values, and the names inside, of a hash and one or two tensors."""
        tensors = [x, *[self.of_shape(x) if self.chance(0.6) else self.pick()] * self.chance(0.5)]
        first = [self.constant(1, "i64"), *tensors]
        return first, [self.named(value) for value in first]

    def compound(self, likes, lines, step, operands=()):
        """An op whose first result is a hash. That goes into a tensor, so that something uses it."""
        results = [self.named(value) for value in likes]
        self.lines += [f"{listed(results)} = {lines[0]}", *lines[1:]]
        self.steps.append(lambda env: bind(env, results, step(env)))
        self.used.update(operand.name for operand in operands)
        self.keep(
            self.define(like([], "i64"), f"tensor.from_elements {results[0]} : tensor<i64>", np.array, results[0])
        )
        self.scope += results[1:]

    def branch(self, x):
        likes, _ = self.carried(x)
        arms = []
        for _ in range(2):
            with self.block(self.scope) as (lines, steps):
                yielded = self.body(likes[0], likes[1:], 2)
            arms.append(([*lines, f"scf.yield {typed(*yielded)}"], steps, yielded))

        def step(env):
            _, steps, yielded = arms[0 if env[FLAG.name] else 1]
            run(steps, env)
            return read(env, yielded)

        self.compound(likes, [f"scf.if %c -> ({types(likes)}) {{", *arms[0][0], "} else {", *arms[1][0], "}"], step)

    def counted_loop(self, first, inner, trips, lines, steps, yielded, likes):
        counter = inner[0]
        pairs = listed(f"{a} = {b}" for a, b in zip(inner[1:], first))
        head = f"scf.for {counter} = {self.constant(0)} to {trips} step {self.constant(1)} iter_args({pairs}) -> ({types(first)}) {{"

        def step(env):
            values = read(env, first)
            for trip in range(env[trips.name]):
                bind(env, inner, [trip, *values])
                run(steps, env)
                values = read(env, yielded)
            return values

        self.compound(likes, [head, *lines, f"scf.yield {typed(*yielded)}", "}"], step, first)

    def for_loop(self, x):
        first, inner = self.carried(x)
        trips = N if self.chance(0.6) else self.constant(self.rng.randint(1, 3))
        with self.block([*self.scope, *inner[1:]]) as (lines, steps):
            yielded = self.body(inner[0], inner[1:])
        self.counted_loop(first, [self.named(N), *inner], trips, lines, steps, yielded, first)

    def growing_loop(self, x):
        """The carried tensor gains a row on each trip."""
        loose = like(x.dims, x.element, {0, *x.hidden})
        first = [self.constant(1, "i64"), self.cast_to(x, loose)]
        inner, rest = [self.named(value) for value in first], [0] * (len(x.dims) - 1)
        with self.block([]) as (lines, steps):
            longer = self.padded(inner[1], [0, *rest], [1, *rest], loose)
        grown = like([Dim(x.dims[0].base, x.dims[0].per_n + 1), *x.dims[1:]], x.element, x.hidden)
        self.counted_loop(first, [self.named(N), *inner], N, lines, steps, [inner[0], longer], [HASH, grown])

    def while_loop(self, x):
        first, before = self.carried(x)
        counter, after, zero = (
            [self.named(N) for _ in range(2)],
            [self.named(value) for value in first],
            self.constant(0),
        )
        with self.block([*self.scope, *before[1:]]) as (before_lines, before_steps):
            passed = [*self.body(before[0], before[1:], 1), counter[0]] if self.chance(0.5) else [*before, counter[0]]
            more = self.define(FLAG, f"arith.cmpi ult, {counter[0]}, %n : index", lambda i, n: i < n, counter[0], N)
        with self.block([*self.scope, *after[1:]]) as (after_lines, after_steps):
            yielded = [*self.body(after[0], after[1:], 2), self.add(counter[1], 1)]
        first, before, after = [*first, zero], [*before, counter[0]], [*after, counter[1]]

        def step(env):
            values = read(env, first)
            while True:
                bind(env, before, values)
                run(before_steps, env)
                if not env[more.name]:
                    return read(env, passed)
                bind(env, after, read(env, passed))
                run(after_steps, env)
                values = read(env, yielded)

        pairs, signature = listed(f"{a} = {b}" for a, b in zip(before, first)), f"({types(first)})"
        lines = [f"scf.while ({pairs}) : {signature} -> {signature} {{", *before_lines]
        lines += [
            f"scf.condition({more}) {typed(*passed)}",
            "} do {",
            f"^bb0({listed(f'{v}: {v.type}' for v in after)}):",
        ]
        self.compound(first, [*lines, *after_lines, f"scf.yield {typed(*yielded)}", "}"], step, first)
        self.scope.pop()  # The counter.

    def forall(self, x):
        """Each iteration writes one row of each output, which it may read first."""
        if not x.dims[0].base:
            return
        trips, row = self.rng.randint(1, x.dims[0].base), like(x.dims[1:], x.element, [d - 1 for d in x.hidden if d])
        first = [x, *[self.of_shape(x)] * self.chance(0.4)]
        shared, index = [self.named(value) for value in first], self.named(N)
        sizes = [1, *(dim.base if row.is_static(d) else self.size(dim) for d, dim in enumerate(row.dims))]
        lists = f"[{listed([index, *[0] * len(row.dims)])}] [{listed(sizes)}] [{listed([1] * len(x.dims))}]"
        with self.block(self.scope) as (lines, steps):
            for source in shared if self.chance(0.7) else ():
                text = f"tensor.extract_slice {source}{lists} : {x.type} to {row.type}"
                self.keep(self.define(row, text, lambda array, i: np.asarray(array[i]), source, index))
            rows = [self.binary(self.of_shape(row)) if self.chance(0.7) else self.of_shape(row) for _ in shared]
        self.used.update(value.name for value in (*first, *rows))
        writes = [
            f"tensor.parallel_insert_slice {r} into {s}{lists} : {row.type} into {x.type}" for r, s in zip(rows, shared)
        ]
        self.rng.shuffle(writes)
        results = [self.named(value) for value in first]
        pairs = listed(f"{a} = {b}" for a, b in zip(shared, first))
        self.lines += [
            f"{listed(results)} = scf.forall ({index}) in ({trips}) shared_outs({pairs}) -> ({types(first)}) {{"
        ]
        self.lines += [*lines, "scf.forall.in_parallel {", *writes, "}", "}"]

        def step(env):
            outputs = [array.copy() for array in read(env, first)]
            for trip in range(trips):
                bind(env, [index, *shared], [trip, *read(env, first)])
                run(steps, env)
                for output, written in zip(outputs, read(env, rows)):
                    output[trip] = written
            bind(env, results, outputs)

        self.steps.append(step)
        self.scope += results

    def function(self, name, parameters, wanted, size, marks=()):
        """Returns the values that it returns, and a Python function that computes them."""
        with self.block(parameters) as (lines, steps):
            returned = self.body(self.constant(7, "i64"), wanted, size)
            returned += self.rng.sample(self.scope, min(len(self.scope), self.rng.choice((0, 1, 1, 2)))) * (not wanted)
        inputs = listed(f"{v}: {v.type}{mark}" for v, mark in zip_longest((FLAG, N, *parameters), marks, fillvalue=""))
        head = f"func.func {name}({inputs}) -> ({types(returned)}) {{"
        self.functions.append("\n".join([head, *lines, f"return {typed(*returned)}", "}"]))

        def compute(*arguments):
            env = {}
            bind(env, (FLAG, N, *parameters), arguments)
            run(steps, env)
            return read(env, returned)

        return returned, compute

    def call(self, x):
        passed = [FLAG, N, *self.carried(x)[0][1:]]
        parameters = [self.named(tensor) for tensor in passed[2:]]
        name = f"@f{self.count}"
        returned, compute = self.function(f"private {name}", parameters, parameters[: self.rng.randrange(2)], 3)
        text = f"func.call {name}({listed(passed)}) : ({types(passed)}) -> ({types(returned)})"
        self.compound(returned, [text], lambda env: compute(*read(env, passed)), passed)


def generate(seed, features=None, donates=False):
    """If it `donates`, its arguments are alike, and marked in the ways of frameworks; and some results are like them."""
    rng = random.Random(seed)
    generator = Generator(rng, [f for f in FEATURES if rng.random() < 0.55] if features is None else features)
    parameters = [generator.named(generator.any_shape()) for _ in range(rng.randint(1, 2))]
    marks = []
    if donates:
        parameters = [generator.named(parameters[0]) for _ in range(rng.randint(1, 3))]
        aliases = (f"tf.aliasing_output = {1 + i} : i32" for i in rng.sample(range(len(parameters)), len(parameters)))
        donors = ("jax.buffer_donor = true", "bufferization.writable = true", "bufferization.writable = false")
        marks = ["", "", *(f" {{{alias if rng.random() < 0.6 else rng.choice(donors)}}}" for alias in aliases)]
        generator.simple += [generator.update_of(parameters)] * 5
    _, results = generator.function("@main", parameters, parameters * donates, 14, marks)

    def arguments(flag, n):
        numbers = np.random.default_rng([seed, n])
        arrays = (numbers.integers(-99, 99, [d.at(n) for d in p.dims]).astype(DTYPES[p.element]) for p in parameters)
        return [flag, n, *arrays]

    return TensorProgram("\n".join(generator.functions), arguments, results)
