"""Generates loop nests on memrefs: stencils, reductions, carried dependences, partial writes and triangular bounds.

All buffers are square. Each is defined inside some margin, and nothing reads outside that. Arguments may overlap.
"""

import random
from dataclasses import dataclass

import numpy as np
from stock import STOCK
from support import threads_for_any_work, without_llvm_optimization

from bufplan.importers.source import load
from bufplan.pipelines.manager import run_pipeline
from bufplan.runtime import jit

DTYPES = {"i64": np.int64, "i32": np.int32, "f32": np.float32}
RAISED = "size-reallocs,recompute-elements,shrink-buffers,version-functions,resolve-views,raise-loops{parallel},raise-buffers"
ALWAYS_RAISING = [
    f"{RAISED},bufplan-optimize{{raise-loops=false}}",
    f"{RAISED},fuse-elementwise,split-peak{{slack=3 target=1}},bufplan-optimize{{raise-loops=false split=false}}",
    "raise-loops,raise-buffers,bufplan-reuse{raise-loops=false}",
    "raise-loops",
]
PIPELINES = ["bufplan-optimize", "bufplan-reuse{keep-linalg=false}", *ALWAYS_RAISING * 2]


@dataclass(eq=False)
class Buffer:
    name: str
    margin: int
    is_flat: bool = False


class Nests:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.element, self.size, self.is_dynamic = rng.choice([*DTYPES]), rng.randint(9, 21), rng.random() < 0.3
        self.lines, self.count, self.nests, self.is_affine = [], 0, 0, True
        self.constants = {}
        self.has_pointers = rng.random() < 0.3
        """As in C: the types of the arguments do not tell how many rows there are, and the size comes beside them."""
        self.arguments = [
            Buffer(f"%arg{i}", 0, self.has_pointers and (self.is_dynamic or rng.random() < 0.5))
            for i in range(rng.randint(1, 3))
        ]
        self.buffers, self.locals = [*self.arguments], []
        self.is_marked = rng.random() < 0.3

    def type(self, buffer=None):
        sizes = [self.size**2] if buffer and buffer.is_flat else [self.size] * 2
        is_pointer = self.has_pointers and buffer in self.arguments
        return f"memref<{''.join('?x' if self.is_dynamic or (is_pointer and not d) else f'{n}x' for d, n in enumerate(sizes))}{self.element}>"

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def value(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def number(self, number):
        return self.value(f"arith.constant {float(number) if self.element == 'f32' else number} : {self.element}")

    def mix(self, a, b):
        names = ("addf", "subf", "mulf", "maximumf") if self.element == "f32" else ("addi", "subi", "muli", "xori")
        mixed = self.value(f"arith.{self.rng.choice(names)} {a}, {b} : {self.element}")
        return self.value(f"math.sin {mixed} : f32") if self.element == "f32" and self.rng.random() < 0.3 else mixed

    def less(self, a, b):
        return self.value(f"arith.{'cmpf olt' if self.element == 'f32' else 'cmpi slt'}, {a}, {b} : {self.element}")

    def index(self, *terms):
        """A sum of (coefficient, value), where the value may be None."""
        parts = []
        for coefficient, value in [term for term in terms if term[0]] or [(0, None)]:
            constant = self.constants.setdefault(coefficient, f"%c{coefficient}")
            is_product = value and coefficient != 1
            parts.append(self.value(f"arith.muli {value}, {constant} : index") if is_product else value or constant)
        while len(parts) > 1:
            parts.append(self.value(f"arith.addi {parts.pop()}, {parts.pop()} : index"))
        return parts[0]

    def affine(self, terms):
        return " + ".join(f"{'symbol(%n)' if v == '%n' else v} * {c}" if v else str(c) for c, v in terms)

    def place(self, buffer, subscripts):
        if self.is_affine and not buffer.is_flat:
            return "affine", f"{buffer.name}[{', '.join(map(self.affine, subscripts))}] : {self.type(buffer)}"
        indices = [self.index(*terms) for terms in subscripts]
        if buffer.is_flat:
            indices = [self.index((1, self.value(f"arith.muli {indices[0]}, %n : index")), (1, indices[1]))]
        return "memref", f"{buffer.name}[{', '.join(indices)}] : {self.type(buffer)}"

    def load(self, buffer, *subscripts):
        return self.value("{}.load {}".format(*self.place(buffer, subscripts)))

    def store(self, value, buffer, *subscripts):
        dialect, place = self.place(buffer, subscripts)
        self.lines.append(f"{dialect}.store {value}, {place}")

    def loop(self, lower, upper, body, carried=(), step=1):
        """`body` takes the variable and the carried values, and returns the next."""
        variable, result, inner = self.name(), self.name(), [self.name() for _ in carried]
        dialect = "affine" if self.is_affine else "scf"
        if self.is_affine:
            bounds = []
            for terms in (lower, upper):
                outer = next((v for _, v in terms if v not in (None, "%n")), None)
                text = " + ".join(f"{'s0' if v == '%n' else 'd0'} * {c}" if v else str(c) for c, v in terms)
                bounds.append(f"affine_map<({'d0' * bool(outer)})[s0] -> ({text})>({outer or ''})[%n]")
        else:
            bounds, step = [self.index(*lower), self.index(*upper)], self.index((step, None))
        types = ", ".join([self.element] * len(carried))
        head = f"{dialect}.for {variable} = {bounds[0]} to {bounds[1]} step {step}"
        pairs = ", ".join(f"{a} = {b}" for a, b in zip(inner, carried))
        self.lines.append(
            f"{result}:{len(carried)} = {head} iter_args({pairs}) -> ({types}) {{" if carried else f"{head} {{"
        )
        yielded = body(variable, *inner)
        self.lines.append(f"{dialect}.yield {', '.join(yielded)} : {types} }}" if carried else "}")
        return [f"{result}#{i}" for i in range(len(carried))]

    def over(self, margin, body, carried=(), step=1):
        return self.loop([(margin, None)], [(1, "%n"), (-margin, None)], body, carried, step)

    def alloc(self, margin, may_be_flat=True):
        buffer = Buffer("", margin, may_be_flat and self.rng.random() < 0.15)
        sizes = "" if not self.is_dynamic else "%area" if buffer.is_flat else "%n, %n"
        buffer.name = self.value(f"memref.alloc({sizes}) : {self.type(buffer)}")
        self.locals.append(buffer)
        return buffer

    def source(self, margin):
        fitting = [buffer for buffer in self.buffers if buffer.margin <= margin]
        return fitting[-1] if self.rng.random() < 0.6 else self.rng.choice(fitting)

    def read(self, margin, i, j, buffer=None):
        rng, buffer = self.rng, buffer or self.source(margin)
        room = margin - buffer.margin
        subscripts = [[(1, v), (rng.randint(-room, room), None)] for v in ((j, i) if rng.random() < 0.1 else (i, j))]
        if (odd := rng.random()) < 0.05:
            subscripts[0] = [(1, "%n"), (-1, i), (-1, None)]
        elif odd < 0.1:
            subscripts[rng.randrange(2)] = [(margin, None)]
        return self.load(buffer, *subscripts)

    def counted(self, variable):
        wide = self.value(f"arith.index_cast {variable} : index to {'i32' if self.element == 'f32' else self.element}")
        return self.value(f"arith.sitofp {wide} : i32 to f32") if self.element == "f32" else wide

    def guarded(self, i, j):
        """A load of a neighbour, if there is one."""
        shift, buffer, other = self.rng.choice((-2, -1, 1)), self.source(0), self.number(7)
        row = self.index((1, i), (shift, None))
        flag, result = self.value(f"arith.cmpi ult, {row}, %n : index"), self.name()
        self.lines.append(f"{result} = scf.if {flag} -> {self.element} {{")
        loaded = self.load(buffer, [(1, i), (shift, None)], [(1, j)])
        self.lines.append(f"scf.yield {loaded} : {self.element} }} else {{ scf.yield {other} : {self.element} }}")
        return result

    def term(self, margin, i, j):
        value = self.read(margin, i, j)
        for _ in range(self.rng.randint(0, 2)):
            kind = self.rng.random()
            other = self.counted(j) if kind < 0.15 else self.guarded(i, j) if kind < 0.25 else self.read(margin, i, j)
            value = self.mix(value, other)
        return value

    def target(self, margin, is_read=False):
        """A new one is defined only once the stage has run."""
        old = [buffer for buffer in self.buffers if buffer.margin <= margin]
        return self.rng.choice(old) if is_read or self.rng.random() < 0.3 else self.alloc(margin)

    def each(self, margin, body):
        self.over(margin, lambda i: self.over(margin, lambda j: body(i, j)))

    def at_once(self, margin, body):
        i, j, low, one = self.name(), self.name(), self.index((margin, None)), self.index((1, None))
        high, stop = self.index((1, "%n"), (-margin, None)), f"symbol(%n) - {margin}"
        heads = (
            [f"affine.parallel ({i}, {j}) = ({margin}, {margin}) to ({stop}, {stop})"]
            if self.is_affine
            else [
                f"scf.{name} ({i}, {j}) = ({low}, {low}) to ({high}, {high}) step ({one}, {one})"
                for name in ("parallel", "forall")
            ]
        )
        self.lines.append(f"{self.rng.choice(heads)} {{")
        body(i, j)
        self.lines.append("}")

    # Stages. Each returns the buffers that it has defined.

    def stencil(self, margin):
        targets = [self.target(margin) for _ in range(self.rng.choice((1, 1, 2)))]

        def body(i, j):
            value = self.term(margin, i, j)
            for target in targets:
                self.store(value, target, [(1, i)], [(1, j)])
                value = self.mix(value, self.load(target, [(1, i)], [(1, j)]) if self.rng.random() < 0.5 else value)

        self.each(margin, body)
        return targets

    def parallel(self, margin):
        target = self.alloc(margin)
        self.at_once(margin, lambda i, j: self.store(self.term(margin, i, j), target, [(1, i)], [(1, j)]))
        return [target]

    def table(self, margin):
        target = self.alloc(margin)
        self.each(margin, lambda i, j: self.store(self.mix(*map(self.counted, (i, j))), target, [(1, i)], [(1, j)]))
        return [target]

    def product(self, margin):
        target, a, b, way = self.target(margin), self.source(margin), self.source(margin), self.rng.randrange(4)
        cell = Buffer("", 0)
        alloca = f"memref.alloca() : memref<{self.element}>"
        cell.name = self.value(alloca) if way == 2 else None

        def body(i, j):
            def term(k, total):
                return self.mix(total, self.mix(self.load(a, [(1, i)], [(1, k)]), self.load(b, [(1, k)], [(1, j)])))

            here, first = ([(1, i)], [(1, j)]), self.number(1)
            if way == 0:
                self.store(first, target, *here)
                self.over(margin, lambda k: self.store(term(k, self.load(target, *here)), target, *here))
            elif way == 1:
                (total,) = self.over(margin, lambda k, total: [term(k, total)], [first])
                self.store(self.mix(total, first), target, *here)
            else:
                place = f"{cell.name or self.value(alloca)}[] : memref<{self.element}>"
                self.lines.append(f"memref.store {first}, {place}")
                self.over(
                    margin,
                    lambda k: self.lines.append(f"memref.store {term(k, self.value(f'memref.load {place}'))}, {place}"),
                )
                self.store(self.value(f"memref.load {place}"), target, *here)

        self.each(margin, body)
        return [target]

    def window(self, margin):
        source, target = self.source(margin), self.target(margin + 1)

        def body(i, j):
            def row(p, total):
                tap = lambda q, total: [self.mix(total, self.load(source, [(1, i), (1, p)], [(1, j), (1, q)]))]  # noqa: E731
                return self.loop([(-1, None)], [(2, None)], tap, [total])

            self.store(*self.loop([(-1, None)], [(2, None)], row, [self.number(0)]), target, [(1, i)], [(1, j)])

        self.each(margin + 1, body)
        return [target]

    def rows(self, margin):
        """Two values are carried along each row, as its maximum and the place of that, and then used in it."""
        target, scans = self.target(margin), self.rng.random() < 0.2

        def row(i):
            def best(j, most, where):
                flag = self.less(most, value := self.read(margin, i, j))
                if scans:
                    self.store(most, target, [(1, i)], [(1, j)])
                pairs = ((value, most), (self.counted(j), where))
                return [self.value(f"arith.select {flag}, {a}, {b} : {self.element}") for a, b in pairs]

            found = self.mix(*self.over(margin, best, [self.number(-9), self.number(0)]))
            if not scans:
                self.over(
                    margin, lambda j: self.store(self.mix(self.term(margin, i, j), found), target, [(1, i)], [(1, j)])
                )

        self.over(margin, row)
        return [target]

    def update(self, margin):
        """Of a part of a buffer: every other row, a triangle, a border, or wherever a condition holds."""
        target, kind = (
            self.target(margin, is_read=True),
            self.rng.choice(["rows", "triangle", "border", "if", "carried"]),
        )

        def body(i, j):
            value = (
                self.term(margin, i, j)
                if kind != "carried"
                else self.mix(*(self.read(margin, i, j, target) for _ in "ab"))
            )
            self.lines += [f"scf.if {self.less(value, self.number(0))} {{"] * (kind == "if")
            self.store(value, target, [(1, i)], [(1, j)])
            self.lines += ["}"] * (kind == "if")

        def row(i):
            upper = {"triangle": [(1, i)], "border": [(margin + 1, None)]}.get(kind, [(1, "%n"), (-margin, None)])
            self.loop([(margin, None)], upper, lambda j: body(i, j))

        self.over(margin, row, step=2 if kind == "rows" else 1)
        return []

    def fused(self, margin):
        """A buffer that only one nest uses, and of which it needs a row or two."""
        between, target, lag = self.alloc(margin, may_be_flat=False), self.target(margin + 1), self.rng.randint(0, 1)
        has_prologue = lag and self.rng.random() < 0.9

        def make(row, i):
            self.over(margin, lambda j: self.store(self.term(margin, i, j), between, row, [(1, j)]))

        def use(i, j):
            above = self.load(between, [(1, i), (-lag * has_prologue, None)], [(1, j), (-1, None)])
            self.store(self.mix(above, self.load(between, [(1, i)], [(1, j)])), target, [(1, i)], [(1, j)])

        if has_prologue:
            self.over(margin, lambda j: self.store(self.counted(j), between, [(margin, None)], [(1, j)]))
        self.over(margin + 1, lambda i: (make([(1, i)], i), self.over(margin + 1, lambda j: use(i, j))))
        return [target]

    def view(self, buffer, row, column, margin):
        """Of static ones only."""
        n, size = self.size, self.size - 2 * margin
        type_ = f"memref<{size}x{size}x{self.element}, strided<[{n}, 1], offset: {row * n + column}>>"
        view = self.value(
            f"memref.subview {buffer.name}[{row}, {column}] [{size}, {size}] [1, 1] : {self.type()} to {type_}"
        )
        return view, type_

    def on_views(self, margin):
        source, target = self.source(margin), self.target(margin)
        if self.is_dynamic or self.has_pointers or source.is_flat or target.is_flat or 2 * margin >= self.size:
            self.each(margin, lambda i, j: self.store(self.read(margin, i, j, source), target, [(1, i)], [(1, j)]))
            return [target]
        if target not in self.buffers and self.rng.random() < 0.6:
            self.lines.append(f"linalg.fill ins({self.number(3)} : {self.element}) outs({target.name} : {self.type()})")
            target.margin = 0
        is_safe = source is not target and not (source in self.arguments and target in self.arguments)
        shift = self.rng.randint(source.margin - margin, margin - source.margin)
        (a, of_a), (b, of_b) = (
            self.view(source, margin + shift, margin, margin),
            self.view(target, margin, margin, margin),
        )
        if is_safe:
            add = f"linalg.add ins({a}, {a} : {of_a}, {of_a}) outs({b} : {of_b})"
            self.lines.append(self.rng.choice([f"memref.copy {a}, {b} : {of_a} to {of_b}", add]))
        return [target]

    def steps(self, margin):
        """A loop over time, with a temporary that each step fills anew."""
        state, between = self.target(margin, is_read=True), self.alloc(margin)

        def step(_):
            self.each(margin, lambda i, j: self.store(self.term(margin, i, j), between, [(1, i)], [(1, j)]))
            self.each(margin, lambda i, j: self.store(self.read(margin, i, j, between), state, [(1, i)], [(1, j)]))

        self.loop([(0, None)], [(3, None)], step)
        return []

    def hashed(self, buffer, total):
        def row(i, total):
            return self.over(
                buffer.margin,
                lambda j, t: [self.mix(self.mix(t, self.load(buffer, [(1, i)], [(1, j)])), self.counted(i))],
                [total],
            )

        self.nests += 1
        return self.over(buffer.margin, row, [total])[0]

    def text(self):
        rng = self.rng
        size = f"arith.constant {self.size} : index"
        if self.is_dynamic:
            size = (
                "arith.index_cast %size : i32 to index"
                if self.has_pointers
                else f"memref.dim %arg0, {self.index((0, None))} : {self.type()}"
            )
        self.lines += [f"%n = {size}", "%area = arith.muli %n, %n : index"]
        stages = [self.stencil] * 4 + [self.table, self.product, self.window, self.rows, self.update, self.update]
        for _ in range(rng.randint(2, 6)):
            self.is_affine, stage = (
                rng.random() < 0.6,
                rng.choice([*stages, self.fused, self.on_views, self.on_views, self.steps, self.parallel]),
            )
            made = stage(min(self.buffers[-1].margin + rng.choice((0, 0, 1)), 3))
            self.buffers += [buffer for buffer in made if buffer not in self.buffers]
            self.nests += stage != self.on_views
        last, total = self.buffers[-1], self.number(1)
        if rng.random() < 0.6:
            margin = last.margin
            self.each(
                margin, lambda i, j: self.store(self.read(margin, i, j, last), self.arguments[-1], [(1, i)], [(1, j)])
            )
            self.nests += 1
        for buffer in rng.sample(self.buffers, rng.randint(0, min(len(self.buffers), 2))) or [last] * (
            rng.random() < 0.5
        ):
            total = self.hashed(buffer, total)
        returned = [last] if last in self.locals and not last.margin and rng.random() < 0.4 else []
        frees = [f"memref.dealloc {b.name} : {self.type(b)}" for b in self.locals if b not in returned]
        arguments = ", ".join(f"{b.name}: {self.type(b)}{' {llvm.noalias}' * self.is_marked}" for b in self.arguments)
        types = ", ".join([self.element, *map(self.type, returned)])
        end = f"return {', '.join([total, *(b.name for b in returned)])} : {types}"
        constants = (f"{name} = arith.constant {number} : index" for number, name in self.constants.items())
        return "\n".join(
            [f"func.func @main({arguments}, %size: i32) -> ({types}) {{", *constants, *self.lines, *frees, end, "}"]
        )

    def calls(self):
        """Each is a size, and the offsets of the arguments in one array."""
        for size in (self.size, self.rng.randint(0, 5)) if self.is_dynamic else (self.size,):
            yield size, [i * size * (size + 1) for i in range(len(self.arguments))]
            if not self.is_marked and len(self.arguments) > 1:
                yield size, [self.rng.choice((0, 0, 1, size + 1, size**2)) for _ in self.arguments]


def _run(main, nests, size, offsets):
    """A pointer gets a row more than it needs."""
    memory = np.random.default_rng(size).integers(-50, 50, 4 * size * (size + 1) + 4).astype(DTYPES[nests.element])
    rows = size + nests.has_pointers
    arrays = [memory[at : at + rows * size].reshape(rows, size) for at in offsets]
    results = main(*(array.ravel() if own.is_flat else array for array, own in zip(arrays, nests.arguments)), size)
    return [memory, *(results if isinstance(results, tuple) else [results])]


def check_nests(seed):
    """Not a bit may change, with any overlap."""
    nests = Nests(seed)
    text, pipeline, threads = nests.text(), PIPELINES[seed % len(PIPELINES)], 1 + 2 * (seed % 7 == 0)
    with without_llvm_optimization(), threads_for_any_work():
        stock, ours = jit(text, pipeline=STOCK), jit(text, pipeline=pipeline, threads=threads)
    for size, offsets in nests.calls():
        for got, expected in zip(*(_run(main, nests, size, offsets) for main in (ours, stock)), strict=True):
            np.testing.assert_array_equal(got, expected, f"{pipeline} at {size}, {offsets}")
        assert not ours.last_call.leaked_bytes


def count_raised(seed):
    """How many nests a program has, and how many of them can be raised."""
    nests = Nests(seed)
    module = load(nests.text())
    statistics = dict(run_pipeline(module.operation, "version-functions,resolve-views,raise-loops{parallel}"))
    return nests.nests, statistics["raise-loops"]["nests raised"]
