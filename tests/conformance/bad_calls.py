"""Generated programs whose indices, sizes and divisors come from their arguments, called with good and bad ones.

Each statement is written twice, as MLIR and as Python. A call must fail if the Python is invalid, and only then. Every
array lies against a page that cannot be touched, and the two arrays of a program on memrefs may overlap.
"""

import ctypes
import mmap
import operator
import random
from contextlib import contextmanager

import numpy as np

from bufplan.runtime import BufplanError, jit

from .verdicts import Row, first_line

PROGRAMS, CALLS = 1000, 150
MOST_STEPS = 3000  # A call that would take more is not made.
LEAST, MOST = -(1 << 63), (1 << 63) - 1
WILD = [-1, -2, -7, 8, 9, 64, 1 << 31, 1 << 32, (1 << 62) + 1, 1 << 61, MOST, MOST - 1, LEAST, LEAST + 2, -(1 << 62)]


class Invalid(Exception):
    """The call must fail."""


class Open(Exception):
    """The call would take too long, or may fail or not."""


def wrap(number):
    return (number - LEAST) % (1 << 64) + LEAST


def need(condition):
    if not condition:
        raise Invalid


def _quotient(a, b):
    need(b and (a, b) != (LEAST, -1))
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _unsigned(compute):
    return lambda a, b: need(b) or compute(a % (1 << 64), b % (1 << 64))


ARITH = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "minsi": min, "maxsi": max},
    **{"andi": operator.and_, "divsi": _quotient, "remsi": lambda a, b: a - b * _quotient(a, b)},
    **{"remui": _unsigned(operator.mod), "divui": _unsigned(operator.floordiv)},
    "floordivsi": lambda a, b: _quotient(a, b) * 0 + a // b,
}
LINEAR = ["addi", "addi", "subi", "muli"]
TESTS = {"slt": operator.lt, "sle": operator.le, "sge": operator.ge, "eq": operator.eq, "ne": operator.ne}
TESTS["ult"] = lambda a, b: a % (1 << 64) < b % (1 << 64)


class Writer:
    """The hash of all that is read, and on tensors the first array, are threaded through the statements."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.kind, self.shape = rng.choice(("tensor", "memref")), [rng.choice((5, 8, None)), rng.choice((4, None))]
        self.type = f"{self.kind}<{'x'.join(str(size or '?') for size in self.shape)}xi64>"
        self.lines, self.steps, self.count, self.numbers = [], [], 0, ["%p", "%q"]
        self.state = {"a": "%a", "hash": self.define("arith.constant 1 : i64", lambda: 1)}
        self.sizes = [
            self.define(f"{self.kind}.dim %b, {self.constant(d)} : {self.type}", lambda b, d=d: b.shape[d], "%b")
            for d in (0, 1)
        ]

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, text, compute, *operands):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        self.steps.append(lambda env: env.__setitem__(name, compute(*map(env.get, operands))))
        return name

    def constant(self, number):
        return self.define(f"arith.constant {number} : index", lambda: number)

    def arith(self, name, a, b):
        return self.define(f"arith.{name} {a}, {b} : index", lambda x, y: wrap(ARITH[name](x, y)), a, b)

    def leaf(self):
        choice = self.rng.random()
        if choice < 0.55:
            return self.rng.choice(self.numbers[-2:] if choice < 0.4 else self.numbers)
        return self.rng.choice(self.sizes) if choice < 0.65 else self.constant(self.rng.choice((0, 0, 1, 1, 2, 3, -1)))

    def index(self, depth=2):
        choice = self.rng.random()
        if not depth or choice < 0.4:
            return self.leaf()
        if choice < 0.85:
            name = self.rng.choice(LINEAR if choice < 0.68 else [*ARITH])
            return self.mixed_in(self.arith(name, self.index(depth - 1), self.index(depth - 1)))
        if choice < 0.93:
            operands = self.test(), self.index(depth - 1), self.leaf()
            return self.define(f"arith.select {', '.join(operands)} : index", lambda c, a, b: a if c else b, *operands)
        return self.mixed_in(
            self.define(f"arith.index_cast {(x := self.element('%b', self.type, 2))} : i64 to index", int, x)
        )

    def safer_index(self, dimension):
        """Often in bounds, in a way that can be proven or that just fails to be."""
        index, size, choice = self.index(), self.sizes[dimension], self.rng.random()
        if choice < 0.2:
            last = self.arith("subi", size, self.constant(self.rng.choice((1, 1, 0))))
            return self.arith("minsi", self.arith("maxsi", index, self.constant(self.rng.choice((0, 0, -1)))), last)
        return self.mixed_in(self.arith(self.rng.choice(("remui", "remsi")), index, size)) if choice < 0.35 else index

    def test(self):
        name, a, b = self.rng.choice([*TESTS]), self.index(1), self.rng.choice([*self.sizes, self.leaf()])
        return self.define(f"arith.cmpi {name}, {a}, {b} : index", TESTS[name], a, b)

    def mix(self, number):
        old, factor = self.state["hash"], self.define("arith.constant 31 : i64", lambda: 31)
        scaled = self.define(f"arith.muli {old}, {factor} : i64", operator.mul, old, factor)
        self.state["hash"] = self.define(
            f"arith.addi {scaled}, {number} : i64", lambda a, b: wrap(a + b), scaled, number
        )

    def mixed_in(self, index):
        """So that no division is dead, and free to be dropped."""
        self.mix(self.define(f"arith.index_cast {index} : index to i64", int, index))
        return index

    def element(self, array, type_, rank, at=None):
        at = at or [self.leaf() for _ in range(rank)]
        op = "tensor.extract" if self.kind == "tensor" else "memref.load"
        return self.define(f"{op} {array}[{', '.join(at)}] : {type_}", lambda x, *i: int(x[_inside(x, i)]), array, *at)

    def read(self):
        array = self.rng.choice(("%b", self.state["a"]))
        self.mix(self.element(array, self.type, 2, [self.safer_index(0), self.safer_index(1)]))

    def write(self):
        at, array = [self.safer_index(0), self.safer_index(1)], self.state["a"]
        operands, place = (self.state["hash"], array, *at), f"{array}[{', '.join(at)}] : {self.type}"

        def put(number, x, *index):
            x = x.copy() if self.kind == "tensor" else x
            x[_inside(x, index)] = number
            return x

        if self.kind == "tensor":
            self.state["a"] = self.define(f"tensor.insert {operands[0]} into {place}", put, *operands)
        else:
            self.lines.append(f"memref.store {operands[0]}, {place}")
            self.steps.append(lambda env: put(*map(env.get, operands)))

    def slice(self):
        numbers = [self.safer_index(0), self.safer_index(1), self.index(1), self.leaf()]
        op = "tensor.extract_slice" if self.kind == "tensor" else "memref.subview"
        type_ = "tensor<?xi64>" if self.kind == "tensor" else "memref<?xi64, strided<[?], offset: ?>>"

        def cut(x, row, start, count, step):
            need(
                count >= 0
                and (
                    not count
                    or (
                        0 <= row < len(x)
                        and min(start, end := start + (count - 1) * step) >= 0
                        and max(start, end) < x.shape[1]
                    )
                )
            )
            if count > MOST_STEPS:
                raise Open
            return x[row, start + step * np.arange(count) if count > 1 else [start]] if count else np.zeros(0, np.int64)

        text = "{} %b[{}, {}] [1, {}] [1, {}] : {} to {}".format(op, *numbers, self.type, type_)
        self.mix(self.element(self.define(text, cut, "%b", *numbers), type_, 1, [self.index(1)]))

    def scratch(self):
        """A buffer of a computed size, and on tensors one that is padded."""
        size, fill, type_ = self.index(), self.state["hash"], f"{self.kind}<?xi64>"

        def full(count, number):
            need(0 <= count < 1 << 59)
            if count > MOST_STEPS:
                raise Open
            return np.full(count, number)

        if self.kind == "memref":
            array = self.define(f"memref.alloc({size}) : {type_}", full, size, fill)
            self.lines.append(f"linalg.fill ins({fill} : i64) outs({array} : {type_})")
        else:
            whole, low = self.define(f"tensor.splat {fill}[{size}] : {type_}", full, size, fill), self.leaf()
            text = f"tensor.pad {whole} low[{low}] high[1] {{ ^bb0({self.name()}: index): tensor.yield %zero : i64 }}"
            array = self.define(
                f"{text} : {type_} to {type_}", lambda x, n: np.concatenate([full(n, 0), x, [0]]), whole, low
            )
        self.mix(self.element(array, type_, 1, [self.index(1)]))
        self.lines += [f"memref.dealloc {array} : {type_}"] * (self.kind == "memref")

    def window(self):
        """A linalg op whose subscript runs forwards, backwards or round."""
        text, place = self.rng.choice(
            [
                ("i + j", operator.add),
                ("i - j + 1", lambda i, j: i - j + 1),
                ("(i * 2 + j) mod 5", lambda i, j: (2 * i + j) % 5),
            ]
        )
        rows, columns = self.leaf(), self.constant(self.rng.randint(1, 2))

        def total(x, count, width, start):
            need(0 <= count < 1 << 58)
            if count > MOST_STEPS:
                raise Open
            return wrap(
                start + sum(int(x[_inside(x, (place(i, j), j + 1))]) for i in range(count) for j in range(width))
            )

        frame, cell, start = self.name(), self.name(), self.state["hash"]
        maps = f"[affine_map<(i, j) -> ({text}, j + 1)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>]"
        x, y, z, sum_ = (self.name() for _ in range(4))
        body = (
            f"{{ ^bb0({x}: i64, {y}: i64, {z}: i64): {sum_} = arith.addi {x}, {z} : i64\nlinalg.yield {sum_} : i64 }}"
        )
        kind, head = (
            self.kind,
            f'linalg.generic {{indexing_maps = {maps}, iterator_types = ["reduction", "reduction"]}}',
        )
        op = f"{head} ins(%b, {frame} : {self.type}, {kind}<?x?xi64>) outs({cell} : {kind}<i64>) {body}"
        if kind == "tensor":
            self.lines += [f"{frame} = tensor.empty({rows}, {columns}) : tensor<?x?xi64>"]
            self.lines += [f"{cell} = tensor.from_elements {start} : tensor<i64>", f"{cell}_ = {op} -> tensor<i64>"]
            read = f"tensor.extract {cell}_[] : tensor<i64>"
        else:
            self.lines += [
                f"{frame} = memref.alloc({rows}, {columns}) : memref<?x?xi64>",
                f"{cell} = memref.alloca() : memref<i64>",
            ]
            self.lines += [
                f"memref.store {start}, {cell}[] : memref<i64>",
                op,
                f"memref.dealloc {frame} : memref<?x?xi64>",
            ]
            read = f"memref.load {cell}[] : memref<i64>"
        self.state["hash"] = self.define(read, total, "%b", rows, columns, start)

    @property
    def carried(self):
        return {"hash": "i64", **({"a": self.type} if self.kind == "tensor" else {})}

    @contextmanager
    def region(self):
        """It ends by yielding the state, whose names it gives."""
        outer, self.steps, ends = (self.steps, [*self.numbers], {**self.state}), [], []
        yield self.steps, ends
        ends += [self.state[key] for key in self.carried]
        self.lines += [f"scf.yield {', '.join(ends)} : {', '.join(self.carried.values())}", "}"]
        self.steps, self.numbers, self.state = outer

    def _open(self, text):
        results = [self.name() for _ in self.carried]
        self.lines.append(f"{', '.join(results)} = {text} -> ({', '.join(self.carried.values())}) {{")
        return results

    def _close(self, results, compute):
        self.steps.append(lambda env: env.update(zip(results, compute(env))))
        self.state.update(zip(self.carried, results))

    def branch(self, depth):
        test = self.test()
        results, arms = self._open(f"scf.if {test}"), []
        for count in (2, 0):
            with self.region() as arm:
                self.statements(depth, count)
            arms.append(arm)
            self.lines += ["else {"] * bool(count)
        self._close(results, lambda env: _run(*arms[not env[test]], env))

    def loop(self, depth):
        lower = self.constant(0) if self.rng.random() < 0.6 else self.leaf()
        upper, step = (
            self.rng.choice([*self.sizes, self.index(1)]),
            self.rng.choice([self.leaf(), *map(self.constant, (1, 1, 1, 2))]),
        )
        counter, inner, first = (
            self.name(),
            [self.name() for _ in self.carried],
            [self.state[key] for key in self.carried],
        )
        pairs = ", ".join(map(" = ".join, zip(inner, first)))
        results = self._open(f"scf.for {counter} = {lower} to {upper} step {step} iter_args({pairs})")
        with self.region() as body:
            self.numbers.append(counter)
            self.state.update(zip(self.carried, inner))
            self.statements(depth, 2)

        def run(env):
            values, env[counter] = [*map(env.get, first)], env[lower]
            if env[step] <= 0 and env[lower] >= env[upper]:
                raise Open
            while env[counter] < env[upper]:
                need(env[step] > 0 and env[counter] + env[step] <= MOST)
                env.update(zip(inner, values))
                values, env[counter] = _run(*body, env), env[counter] + env[step]
            return values

        self._close(results, run)

    def statements(self, depth, most):
        for _ in range(self.rng.randint(min(most, 1), most)):
            if depth and self.rng.random() < 0.55:
                self.rng.choice((self.loop, self.loop, self.branch))(depth - 1)
            else:
                self.rng.choice((*[self.read] * 4, *[self.write] * 3, self.slice, self.scratch, self.window))()

    def program(self):
        self.statements(3, 2)
        ends, types = ", ".join(self.state[key] for key in self.carried), ", ".join(self.carried.values())
        mark = " {tf.aliasing_output = 1 : i32}" * (self.kind == "tensor")
        head = f"func.func @main(%a: {self.type}{mark}, %b: {self.type}, %p: index, %q: index) -> ({types}) {{"
        return "\n".join([head, "%zero = arith.constant 0 : i64", *self.lines, f"return {ends} : {types}", "}"])


def _inside(array, index):
    need(all(0 <= i < size for i, size in zip(index, array.shape)))
    return index


def _run(steps, ends, env):
    env["steps"] += 1
    if env["steps"] > MOST_STEPS:
        raise Open
    for step in steps:
        step(env)
    return [env[name] for name in ends]


def guarded_page():
    """Its numbers lie between two pages that cannot be touched."""
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.int64).reshape(3, -1)
    for page in pages[::2]:
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0)
    return pages[1]


def _arguments(writer, rng, pages):
    """The arrays as functions of two pages, and the numbers."""
    shape = [size or rng.choice((0, 1, 3, 6, 7, 9)) for size in writer.shape]
    count, shares = shape[0] * shape[1], writer.kind == "memref" and rng.random() < 0.3
    starts = [rng.choice((0, len(pages[0]) - count)) for _ in pages]
    starts[1] = abs(starts[0] - rng.choice((0, 1, 4))) if shares else starts[1]
    for page in pages:
        page[:] = np.random.default_rng(rng.getrandbits(32)).choice([0, 0, 1, 1, 2, 3, 3, -1, 11, MOST], len(page))
    numbers = [rng.choice(WILD) if rng.random() < 0.2 else rng.randrange(5) for _ in range(2)]
    return lambda own: [
        own[i * (not shares)][start : start + count].reshape(shape) for i, start in enumerate(starts)
    ], numbers


def _judge(writer, main, pages, arrays_in, numbers):
    """Whether the call was valid, or None if it was not made. Asserts that it did as it should."""
    before, twins = [page.copy() for page in pages], [page.copy() for page in pages]
    env = {"steps": 0, **dict(zip(("%a", "%b", "%p", "%q"), (*arrays_in(twins), *numbers)))}
    try:
        expected = _run(writer.steps, [writer.state[key] for key in writer.carried], env)
    except Open:
        return None
    except Invalid:
        expected = None
    try:
        got = main(*arrays_in(pages), *numbers)
    except BufplanError as error:
        assert expected is None or "out of memory" in error.message and max(map(abs, numbers)) > 1 << 30, (
            f"a valid call fails: {first_line(error)}"
        )
        assert writer.kind == "memref" or np.array_equal(pages, before), "a failed call has changed an argument"
        return False
    assert expected is not None, "an invalid call does not fail"
    if writer.kind == "tensor":
        got, arrays_in(twins)[0][...] = got[0], expected[1]
    assert got == expected[0] and np.array_equal(pages, twins), "the result is wrong"
    return True


def names():
    return [str(seed) for seed in range(PROGRAMS)]


def run(name):
    writer, rng, pages = Writer(int(name)), random.Random(int(name)), [guarded_page() for _ in range(2)]
    try:
        main = jit(writer.program(), donate=True)
    except BufplanError as error:  # The verifier refuses what constants alone make invalid.
        yield Row("", "refused" if "' op " in error.message else "wrong", first_line(error))
        return
    outcomes = []
    for _ in range(CALLS):
        arrays_in, numbers = _arguments(writer, rng, pages)
        try:
            outcomes.append(_judge(writer, main, pages, arrays_in, numbers))
        except AssertionError as error:
            yield Row("", "wrong", f"{first_line(error)}, with {arrays_in(pages)[0].shape} and {numbers}")
            return
    yield Row("", "right", f"{outcomes.count(True)} valid calls, {outcomes.count(False)} invalid")
