"""Generates programs on memrefs, `@main(i1, index) -> i64`, whose result is a hash of all that they read.

They have no undefined behaviour: nothing is read before it is written or after it is freed.
"""

import random
from dataclasses import dataclass, replace

from hypothesis import strategies as st

FEATURES = (
    *("branches", "loops", "graphs", "views", "calls", "dynamic", "parallel", "pointers", "globals"),
    *("stores", "data", "tables"),
)
SHAPES = [
    ((16,), "i64"),
    ((16,), "i64"),
    ((4, 4), "i64"),
    ((4, 4), "i64"),
    ((24,), "i32"),
    ((70,), "i1"),
    ((3, 5), "i16"),
]
SEED = "%seed = arith.constant 99991234567 : i64"
UNKNOWN = frozenset({"any"})


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: tuple
    element: str
    origins: frozenset
    strides: tuple | None = None
    offset: int = 0

    @property
    def type(self):
        layout = f", strided<{list(self.strides)}, offset: {self.offset}>" if self.strides else ""
        return f"memref<{'x'.join(str(n or '?') for n in self.shape)}x{self.element}{layout}>"

    def apart_from(self, other):
        return "any" not in self.origins | other.origins and not self.origins & other.origins


class Generator:
    def __init__(self, rng, features, frees):
        self.rng, self.features, self.frees = rng, features, frees
        self.lines, self.functions, self.count, self.fuel = [], [], 0, 30
        self.escaped = set()

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        self.lines.append(text)

    def value(self, text):
        self.emit(f"{(name := self.name())} = {text}")
        return name

    def index(self, number):
        return self.value(f"arith.constant {number} : index")

    def cast(self, value, element):
        return value if element == "i64" else self.value(f"arith.trunci {value} : i64 to {element}")

    def condition(self):
        if self.rng.random() < 0.3:
            return (
                "%c"
                if self.rng.random() < 0.6
                else self.value(f"arith.cmpi eq, %c, {self.value('arith.constant false')} : i1")
            )
        shift = self.value(f"arith.constant {self.rng.randrange(20, 40)} : i64")
        return self.cast(self.value(f"arith.shrui {self.hash}, {shift} : i64"), "i1")

    def alloc(self, shape, element):
        size = self.value(f"arith.addi %n, {self.index(self.rng.choice((6, 6, 9)))} : index") if None in shape else ""
        if size and "data" in self.features and self.rng.random() < 0.5:
            found = self.value(f"arith.index_cast {self.hash} : i64 to index")
            size = self.value(
                f"arith.addi {size}, {self.value(f'arith.remui {found}, {self.index(30)} : index')} : index"
            )
        buffer = Buffer(name := self.name(), shape, element, frozenset({name}))
        self.emit(f"{name} = memref.alloc({size}) : {buffer.type}")
        self.own.append(buffer)
        return buffer

    def fresh(self, like=None):
        kinds = SHAPES + [((None,), "i64")] * ("dynamic" in self.features)
        buffer = self.alloc(*((like.shape, like.element) if like else self.rng.choice(kinds)))
        self.overwrite(buffer)
        self.scope.append(buffer)
        return buffer

    def generic(self, inputs, output, body, maps=()):
        loops = ", ".join(f"d{d}" for d in range(len(output.shape)))
        maps = ", ".join(f"affine_map<({loops}) -> ({m or loops})>" for m in [*(maps or [None] * len(inputs)), None])
        ins = f"ins({', '.join(b.name for b in inputs)} : {', '.join(b.type for b in inputs)})" if inputs else ""
        kinds = ", ".join(['"parallel"'] * len(output.shape))
        self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {ins} outs({output.name} : {output.type}) {{"
        )
        arguments = [self.name() for _ in range(len(inputs) + 1)]
        self.emit(f"^bb0({', '.join(f'{a}: {output.element}' for a in arguments)}):")
        self.emit(f"linalg.yield {body(*arguments)} : {output.element}\n}}")

    def fill(self, buffer):
        number = self.value(f"arith.constant {self.rng.randrange(99)} : i64") if self.rng.random() < 0.6 else self.hash
        self.emit(
            f"linalg.fill ins({self.cast(number, buffer.element)} : {buffer.element}) outs({buffer.name} : {buffer.type})"
        )

    def store_loops(self, buffer, shortfall=0, indices=()):
        """Forwards or backwards. With a `shortfall`, they miss the last elements of each row."""
        if len(indices) == len(buffer.shape):
            number = self.value(f"arith.index_cast {indices[-1]} : index to i64")
            stored = self.cast(self.value(f"arith.addi {number}, {self.hash} : i64"), buffer.element)
            return self.emit(f"memref.store {stored}, {buffer.name}[{', '.join(indices)}] : {buffer.type}")
        size = self.value(f"memref.dim {buffer.name}, {self.index(len(indices))} : {buffer.type}")
        stop = self.value(
            f"arith.subi {size}, {self.index(shortfall * (len(indices) + 1 == len(buffer.shape)))} : index"
        )
        self.emit(f"scf.for {(i := self.name())} = %c0 to {stop} step %c1 {{")
        if self.rng.random() < 0.3:
            i = self.value(f"arith.subi {self.value(f'arith.subi {stop}, %c1 : index')}, {i} : index")
        self.store_loops(buffer, shortfall, (*indices, i))
        self.emit("}")

    def table(self):
        """Two buffers go through a table, and one comes back."""
        a = self.plain()
        b, type_ = self.like(a), f"memref<2x{a.type}>"
        table = self.value(f"memref.alloc() : {type_}")
        self.emit(f"memref.store {a.name}, {table}[%c0] : {type_}\nmemref.store {b.name}, {table}[%c1] : {type_}")
        row = self.value(f"arith.index_castui {self.condition()} : i1 to index")
        self.read(replace(a, name=self.value(f"memref.load {table}[{row}] : {type_}")))
        self.emit(f"memref.dealloc {table} : {type_}" * self.frees)

    def overwrite(self, buffer):
        if "stores" in self.features and self.rng.random() < 0.5:
            return self.store_loops(buffer)

        def body(_):
            total = self.index(self.rng.randrange(1000))
            for d in range(len(buffer.shape)):
                scaled = self.value(f"arith.muli {total}, {self.index(7)} : index")
                total = self.value(f"arith.addi {scaled}, {self.value(f'linalg.index {d} : index')} : index")
            return self.cast(
                self.value(f"arith.addi {self.value(f'arith.index_cast {total} : index to i64')}, {self.hash} : i64"),
                buffer.element,
            )

        self.fill(buffer) if self.rng.random() < 0.25 else self.generic([], buffer, body)

    def mix(self, value, element):
        wide = value if element == "i64" else self.value(f"arith.extui {value} : {element} to i64")
        self.hash = self.value(f"arith.addi {self.value(f'arith.muli {self.hash}, %prime : i64')}, {wide} : i64")

    def read(self, buffer, indices=()):
        if len(indices) == len(buffer.shape):
            return self.mix(
                self.value(f"memref.load {buffer.name}[{', '.join(indices)}] : {buffer.type}"), buffer.element
            )
        size = self.value(f"memref.dim {buffer.name}, {self.index(len(indices))} : {buffer.type}")
        i, carried = self.name(), self.name()
        result = self.value(f"scf.for {i} = %c0 to {size} step %c1 iter_args({carried} = {self.hash}) -> i64 {{")
        self.hash = carried
        self.read(buffer, (*indices, i))
        self.emit(f"scf.yield {self.hash} : i64\n}}")
        self.hash = result

    def pick(self, wanted=lambda buffer: True):
        found = [buffer for buffer in self.scope if wanted(buffer)]
        return self.rng.choice(found[-4:] if self.rng.random() < 0.7 else found) if found else None

    def like(self, buffer):
        """A buffer of the same type: often a new one."""
        found = self.pick(lambda other: other.type == buffer.type)
        return found if found and self.rng.random() < 0.5 else self.fresh(buffer)

    def plain(self):
        return self.pick(lambda buffer: not buffer.strides) or self.fresh()

    def static(self):
        return self.pick(lambda buffer: None not in buffer.shape) or self.fresh(Buffer("", (4, 4), "i64", UNKNOWN))

    def store(self):
        buffer = self.pick()
        at = ", ".join(self.index(self.rng.randrange(n or 6)) for n in buffer.shape)
        self.emit(f"memref.store {self.cast(self.hash, buffer.element)}, {buffer.name}[{at}] : {buffer.type}")

    def target_for(self, *sources):
        first = sources[0]
        old = self.pick(
            lambda b: (b.shape, b.element) == (first.shape, first.element) and all(map(b.apart_from, sources))
        )
        if old and self.rng.random() < 0.4:
            return old
        self.scope.append(self.alloc(first.shape, first.element))
        return self.scope[-1]

    def compute(self):
        a = self.static()
        b = self.pick(lambda other: (other.shape, other.element) == (a.shape, a.element))
        output = self.target_for(a, b)
        flips = [self.rng.choice((None, None, "d1, d0")) if a.shape == (4, 4) else None for _ in range(2)]
        kind = self.rng.randrange(4)
        if kind == 0:
            self.emit(f"memref.copy {a.name}, {output.name} : {a.type} to {output.type}")
        elif kind == 1:
            self.generic([a], output, lambda x, _: x, flips[:1])
        else:
            self.generic(
                [a, b],
                output,
                lambda x, y, _: self.value(
                    f"arith.subi {self.value(f'arith.muli {x}, {x} : {a.element}')}, {y} : {a.element}"
                ),
                flips,
            )

    def subview(self, buffer, starts, shape, step=1):
        dense = tuple(buffer.shape[1] if d == 0 and len(shape) == 2 else 1 for d in range(len(shape)))
        strides = buffer.strides or dense
        view = replace(
            buffer,
            name=self.name(),
            shape=shape,
            strides=tuple(step * stride for stride in strides),
            offset=buffer.offset + sum(a * b for a, b in zip(starts, strides)),
        )
        self.emit(
            f"{view.name} = memref.subview {buffer.name}{list(starts)} {list(shape)} {[step] * len(shape)} : {buffer.type} to {view.type}"
        )
        return view

    def view(self):
        buffer = self.static()
        if buffer.shape == (16,) and not buffer.strides and self.rng.random() < 0.5:
            view = replace(buffer, name=self.name(), shape=(4, 4))
            self.emit(
                f"{view.name} = memref.expand_shape {buffer.name} [[0, 1]] output_shape [4, 4] : {buffer.type} into {view.type}"
            )
        elif buffer.shape == (4, 4) and not buffer.strides and self.rng.random() < 0.5:
            view = replace(buffer, name=self.name(), shape=(16,))
            self.emit(f"{view.name} = memref.collapse_shape {buffer.name} [[0, 1]] : {buffer.type} into {view.type}")
        elif len(buffer.shape) == 1 and self.rng.random() < 0.3:
            view = self.subview(buffer, [buffer.shape[0] - 1], buffer.shape, step=-1)
        else:
            shape = tuple(self.rng.randint(min(2, n), n) for n in buffer.shape)
            view = self.subview(buffer, [self.rng.randint(0, n - m) for n, m in zip(buffer.shape, shape)], shape)
        self.scope.append(view)

    def pad(self):
        """Pads a buffer, or concatenates two."""
        a = self.static()
        b = self.pick(lambda other: (other.shape, other.element) == (a.shape, a.element))
        joins = self.rng.random() < 0.5
        whole = self.alloc((*a.shape[:-1], 2 * a.shape[-1]) if joins else tuple(n + 1 for n in a.shape), a.element)
        if not joins:
            self.fill(whole)
        last = len(a.shape) - 1
        for part, starts in (
            [(a, [0] * len(a.shape)), (b, [0] * last + [a.shape[-1]])] if joins else [(a, [1] * len(a.shape))]
        ):
            view = self.subview(whole, starts, a.shape)
            self.emit(f"memref.copy {part.name}, {view.name} : {part.type} to {view.type}")
        self.scope.append(whole)

    def global_handle(self):
        """One more handle on the one global."""
        name = self.value("memref.get_global @state : memref<16xi64>")
        self.scope.append(Buffer(name, (16,), "i64", frozenset({"@state"})))

    def select(self):
        a = self.plain()
        b = self.like(a)
        self.scope.append(
            replace(
                a,
                name=self.value(f"arith.select {self.condition()}, {a.name}, {b.name} : {a.type}"),
                origins=a.origins | b.origins,
            )
        )

    def compare_pointers(self):
        a = self.plain()
        pointers = [
            self.value(f"memref.extract_aligned_pointer_as_index {b.name} : {b.type} -> index")
            for b in (a, self.like(a))
        ]
        self.mix(self.value(f"arith.cmpi eq, {pointers[0]}, {pointers[1]} : index"), "i1")

    def block(self, visible, hash_, yields=(), size=3):
        """Statements in a scope of their own. Returns the hash and buffers like `yields`, as operands with types."""
        outer = self.scope, self.own
        self.scope, self.own, self.hash = list(visible), [], hash_
        for _ in range(self.rng.randint(1, size)):
            self.statement()
        yielded = [self.like(buffer) for buffer in yields]
        for buffer in self.rng.sample(self.scope, min(len(self.scope), self.rng.randint(0, size // 3 + 1))):
            self.read(buffer)
        kept = frozenset().union(*(buffer.origins for buffer in yielded))
        for buffer in self.own if self.frees and "any" not in kept else ():
            if buffer.name not in kept:
                self.emit(f"memref.dealloc {buffer.name} : {buffer.type}")
        self.scope, self.own = outer
        return [self.hash, *(b.name for b in yielded)], ", ".join(["i64", *(b.type for b in yields)])

    def carriers(self, likes):
        return [replace(buffer, name=self.name(), origins=UNKNOWN) for buffer in likes]

    def structured(self, likes, opening, finish):
        """An op whose results are the hash and buffers like `likes`."""
        results, hash_ = self.carriers(likes), self.name()
        self.emit(f"{', '.join([hash_, *(b.name for b in results)])} = {opening}")
        finish()
        self.scope += results
        self.hash = hash_

    def some(self):
        return [self.plain() for _ in range(self.rng.choice((0, 1, 1, 2)))]

    def end(self, values, types, closing="}"):
        self.emit(f"scf.yield {', '.join(values)} : {types}\n{closing}")

    def branch(self):
        likes = self.some()
        hash_, types = self.hash, ", ".join(["i64", *(b.type for b in likes)])

        def arms():
            self.end(*self.block(self.scope, hash_, likes), "} else {")
            self.end(*self.block(self.scope, hash_, likes))

        self.structured(likes, f"scf.if {self.condition()} -> ({types}) {{", arms)

    def loop(self):
        likes = self.some()
        inner, hash_ = self.carriers(likes), self.name()
        pairs = ", ".join([f"{hash_} = {self.hash}", *(f"{a.name} = {b.name}" for a, b in zip(inner, likes))])
        types = ", ".join(["i64", *(b.type for b in likes)])
        opening = f"scf.for {self.name()} = %c0 to {self.rng.choice(('%n', self.index(3)))} step %c1 iter_args({pairs}) -> ({types}) {{"
        self.structured(likes, opening, lambda: self.end(*self.block(self.scope + inner, hash_, likes)))

    def graph(self):
        """Blocks that jump to each other at random, until a counter runs out. Some are never reached."""
        likes = self.some()
        types = ", ".join(["i64", *(b.type for b in likes)])
        labels = [f"^b{self.name()[2:]}" for _ in range(self.rng.randint(2, 4))]

        def jump(left, values, targets, condition):
            edges = (f"{label}({', '.join([left, *values])} : index, {types})" for label in targets)
            self.emit(f"cf.cond_br {condition}, {', '.join(edges)}")

        def blocks():
            if self.rng.random() < 0.3:
                never = self.value("arith.cmpi slt, %n, %c0 : index")
                self.emit(f"cf.cond_br {never}, {labels[0]}_never, {labels[0]}_go")
                self.emit(f"{labels[0]}_never:\nub.unreachable\n{labels[0]}_go:")
            entries = labels[1:] if self.rng.random() < 0.3 else labels
            jump("%n", [self.hash, *(b.name for b in likes)], self.rng.choices(entries, k=2), self.condition())
            for label in labels:
                left, hash_, inner = self.name(), self.name(), self.carriers(likes)
                self.emit(
                    f"{label}({', '.join([f'{left}: index', f'{hash_}: i64', *(f'{b.name}: {b.type}' for b in inner)])}):"
                )
                values, _ = self.block(self.scope + inner, hash_, likes, 2)
                if label == labels[-1]:
                    self.end(values, types)
                else:
                    more = self.value(f"arith.cmpi sgt, {left}, %c0 : index")
                    jump(
                        self.value(f"arith.subi {left}, %c1 : index"),
                        values,
                        [self.rng.choice(labels), labels[-1]],
                        more,
                    )

        self.structured(likes, f"scf.execute_region -> ({types}) {{", blocks)

    def function(self, name, parameters, likes, size):
        outer, self.lines = self.lines, []
        arguments = "".join(f", {b.name}: {b.type}" for b in parameters)
        signature = (
            f"private @{name}(%c: i1, %n: index, %seed: i64{arguments})"
            if name != "main"
            else "@main(%c: i1, %n: index)"
        )
        self.emit(f"func.func {signature} -> ({', '.join(['i64', *(b.type for b in likes)])}) {{")
        self.emit(
            "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%prime = arith.constant 1000003 : i64"
        )
        self.emit(SEED * (name == "main"))
        values, types = self.block(parameters, "%seed", likes, size)
        self.emit(f"return {', '.join(values)} : {types}\n}}")
        self.functions.append("\n".join(self.lines))
        self.lines = outer

    def call(self):
        operands, likes = self.some(), self.some()[:1]
        name, hash_ = f"f{self.name()[2:]}", self.hash
        self.function(name, self.carriers(operands), likes, 3)
        inputs = ", ".join(["i1", "index", "i64", *(b.type for b in operands)])
        passed = ", ".join(["%c", "%n", hash_, *(b.name for b in operands)])
        self.structured(
            likes,
            f"func.call @{name}({passed}) : ({inputs}) -> ({', '.join(['i64', *(b.type for b in likes)])})",
            lambda: None,
        )

    def parallel(self):
        target, i = self.fresh(Buffer("", (16,), "i64", UNKNOWN)), self.name()
        hash_, before = self.hash, self.features
        self.emit(f"scf.parallel ({i}) = (%c0) to ({self.index(2)}) step (%c1) {{")
        self.features = ()
        values, _ = self.block([], self.value(f"arith.index_cast {i} : index to i64"))
        self.emit(f"memref.store {values[0]}, {target.name}[{i}] : {target.type}\n}}")
        self.hash, self.features = hash_, before

    def statement(self):
        if not self.scope:
            self.fresh()
        self.fuel -= 1
        choices = [self.fresh, self.fresh, self.store, self.compute, self.compute, self.compute]
        choices += [lambda: self.read(self.pick()), lambda: self.read(self.pick()), lambda: self.overwrite(self.pick())]
        optional = {
            "branches": [self.branch, self.select],
            "loops": [self.loop, self.loop],
            "graphs": [self.graph],
            "views": [self.view, self.view, self.pad, self.pad],
            "calls": [self.call],
            "parallel": [self.parallel] * (self.rng.random() < 0.3),
            "globals": [self.global_handle],
            "pointers": [self.compare_pointers],
            "stores": [lambda: self.store_loops(self.pick(), self.rng.randrange(2))],
            "tables": [self.table] * (self.rng.random() < 0.3),
        }
        choices += [choice for feature in self.features if self.fuel > 0 for choice in optional.get(feature, ())]
        self.rng.choice(choices)()


def generate(seed, features=None, frees=False):
    rng = random.Random(seed)
    features = [feature for feature in FEATURES if rng.random() < 0.6] if features is None else features
    generator = Generator(rng, features, frees)
    generator.scope, generator.own = [], []
    generator.function("main", [], [], 14)
    state = 'memref.global "private" @state : memref<16xi64> = dense<3>\n' * ("globals" in features)
    return state + "\n".join(generator.functions)


def with_seed_argument(text):
    """Most conditions are bits of the hash, so each seed takes other paths."""
    return text.replace(SEED, "").replace("@main(%c: i1, %n: index", "@main(%c: i1, %n: index, %seed: i64")


def programs(features=None, frees=None):
    return st.builds(
        generate, st.integers(0, 2**32), st.just(features), st.booleans() if frees is None else st.just(frees)
    )
