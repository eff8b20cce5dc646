"""Linalg ops, and the tensors that they start from."""

import math
from typing import NamedTuple

import numpy as np

from .text import DTYPES, Dim, N, Writer, elements, like, listed, typed

MOST_ELEMENTS = 6000
BINARY = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "xori": np.bitwise_xor, "maxsi": np.maximum}
NAMED = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum}


class Subscript(NamedTuple):
    """An affine expression that is also Python, once its operators are respelled."""

    text: str

    def at(self, indices):
        return eval(
            self.text.replace("floordiv", "//").replace("mod", "%"), {f"d{d}": i for d, i in enumerate(indices)}
        )


def plain(loops):
    return [Subscript(f"d{loop}") for loop in loops]


def conversion(name, source, target):
    if source == target:
        return f"arith.ori {name}, {name} : {target}"
    op = "index_cast" if source == "index" else "extsi" if int(source[1:]) < int(target[1:]) else "trunci"
    return f"arith.{op} {name} : {source} to {target}"


class Loops(Writer):
    dynamic = cuts = False

    def dim(self):
        if self.dynamic and self.chance(0.7 if self.cuts else 0.3):
            return Dim(self.rng.choice((0, 1, 2, 4)), self.rng.choice((1, 1, 2)))
        return Dim(self.rng.choice((1, 2, 3, 4, 4, 6, 8, 9, 12, 17, 24)))

    def element(self):
        return self.rng.choice(("i32", "i32", "i32", "i64", "i16", "i8"))

    def any_shape(self):
        dims = [self.dim() for _ in range(self.rng.choice((1, 2, 2, 3, 3, 4)))]
        return like(dims, self.element()) if elements(dims) <= MOST_ELEMENTS else self.any_shape()

    def pick(self, wanted=lambda tensor: True):
        found = [tensor for tensor in self.scope if wanted(tensor)]
        return self.rng.choice(found[-2:] if self.chance(0.7) else found) if found else None

    def keep(self, tensor):
        self.scope.append(tensor)
        return tensor

    def empty(self, shape):
        """Its elements are never read, so any will do."""
        text = f"tensor.empty({self.dynamic_sizes(shape)}) : {shape.type}"
        return self.define(shape, text, lambda n: np.full([d.at(n) for d in shape.dims], 77, DTYPES[shape.element]), N)

    def filled(self, shape):
        number, init = self.scalar(shape.element), self.unread(shape)
        text = f"linalg.fill ins({typed(number)}) outs({typed(init)}) -> {shape.type}"
        return self.define(shape, text, lambda x, old: np.full_like(old, x), number, init)

    def literal(self, shape):
        rng = np.random.default_rng(self.count)
        array = rng.integers(-50, 50, [dim.base for dim in shape.dims]).astype(DTYPES[shape.element])
        if self.chance(0.5):
            array[...] = array.flat[0]
        return self.define(shape, f"arith.constant dense<{array.tolist()}> : {shape.type}", lambda: array)

    def unread(self, shape):
        """An init whose elements do not matter."""
        old = self.pick(lambda t: (t.dims, t.type) == (shape.dims, shape.type))
        return old if old and self.chance(0.3) else self.empty(shape)

    def of_shape(self, shape):
        """A tensor with defined elements: often one that has other users."""
        old = self.pick(lambda t: (t.dims, t.type) == (shape.dims, shape.type))
        if old and self.chance(0.6):
            return old
        if self.chance(0.3):
            return self.keep(self.filled(shape))
        if not shape.dynamic and elements(shape.dims) < 50 and self.chance(0.3):
            return self.keep(self.literal(shape))
        loops = list(shape.dims)
        return self.generic(loops, self.other_input(loops), self.unread(shape), plain(range(len(loops))), indexed=True)

    def other_input(self, loops):
        """A tensor in scope with subscripts that stay inside it, or nothing."""
        tensor = self.pick(lambda t: all(dim.base or dim in loops for dim in t.dims))
        if tensor is None or not loops:
            return []
        subscripts = []
        for dim in tensor.dims:
            equal = [d for d, loop in enumerate(loops) if loop == dim]
            fresh = [d for d in equal if Subscript(f"d{d}") not in subscripts]
            if equal and (not dim.base or self.chance(0.9)):
                subscripts.append(Subscript(f"d{self.rng.choice(fresh or equal)}"))
            elif dim.base > 1 and self.chance(0.3):
                subscripts.append(Subscript(f"d{self.rng.randrange(len(loops))} mod {dim.base}"))
            else:
                subscripts.append(Subscript(str(self.rng.randrange(dim.base))))
        return [(tensor, subscripts)]

    def generic(self, loops, inputs, init, written, combine=None, indexed=False, table=None, weighted=False):
        """`combine` joins the old element of the output with the new one. A `table` is gathered from.

        If `weighted`, the new element is cubed, so that a sum of them depends on which index goes with which input.
        """
        element, dtype, prefix = init.element, DTYPES[init.element], self.named(init).name
        body, terms = [], []

        def op(text):
            body.append(f"{prefix}_{len(body)} = {text}")
            return f"{prefix}_{len(body) - 1}"

        for i, (tensor, _) in enumerate(inputs):
            name = f"{prefix}_in{i}"
            terms.append(name if tensor.element == element else op(conversion(name, tensor.element, element)))
        counted = list(range(len(loops))) if indexed else []
        for loop in counted:
            index = op(conversion(op(f"linalg.index {loop} : index"), "index", element))
            terms.append(op(f"arith.muli {index}, {op(f'arith.constant {3 + 8 * loop} : {element}')} : {element}"))
        terms = terms or [op(f"arith.constant 5 : {element}")]
        names = [self.rng.choice(("addi", "subi", "xori") if indexed else list(BINARY)) for _ in terms[1:]]
        result = terms[0]
        for name, term in zip(names, terms[1:]):
            result = op(f"arith.{name} {result}, {term} : {element}")
        if weighted:
            result = op(f"arith.muli {op(f'arith.muli {result}, {result} : {element}')}, {result} : {element}")
        if table:
            low = op(f"arith.andi {op(conversion(result, element, 'i32'))}, {op('arith.constant 63 : i32')} : i32")
            index = op(f"arith.index_cast {low} : i32 to index")
            at = [op(f"arith.remui {index}, {op(f'arith.constant {dim.base} : index')} : index") for dim in table.dims]
            result = op(conversion(op(f"tensor.extract {table}[{listed(at)}] : {table.type}"), table.element, element))
        if combine:
            result = op(f"arith.{combine} {prefix}_out, {result} : {element}")

        def compute(n, old, *arrays):
            indices = np.indices([loop.at(n) for loop in loops])

            def at(subscripts):
                return tuple(np.broadcast_to(s.at(indices), indices.shape[1:]).ravel() for s in subscripts)

            values = [array[None][(0, *at(s))].astype(dtype) for array, (_, s) in zip(arrays, inputs)]
            values += [indices[loop].ravel().astype(dtype) * dtype(3 + 8 * loop) for loop in counted]
            new = values[0] if values else dtype(5)
            for name, value in zip(names, values[1:]):
                new = BINARY[name](new, value)
            new = new * new * new if weighted else new
            if table:
                new = arrays[-1][tuple((new & 63).astype(int) % dim.base for dim in table.dims)].astype(dtype)
            new, out = np.broadcast_to(new, math.prod(indices.shape[1:])), np.array(old)
            places = (np.zeros(new.size, int), *at(written))
            if combine:
                BINARY[combine].at(out[None], places, new)
            else:
                out[None][places] = new
            return out

        dims = listed(f"d{d}" for d in range(len(loops)))
        maps = [f"affine_map<({dims}) -> ({listed(s.text for s in m)})>" for m in (*(s for _, s in inputs), written)]
        kinds = [
            f'"{"parallel" if any(f"d{d}" in s.text for s in written) else "reduction"}"' for d in range(len(loops))
        ]
        tensors = [tensor for tensor, _ in inputs]
        arguments = [*(f"{prefix}_in{i}: {t.element}" for i, t in enumerate(tensors)), f"{prefix}_out: {element}"]
        head = f"linalg.generic {{indexing_maps = [{listed(maps)}], iterator_types = [{listed(kinds)}]}}"
        operands = f"ins({typed(*tensors)}) " * bool(tensors) + f"outs({typed(init)})"
        lines = [f"{head} {operands} {{", f"^bb0({listed(arguments)}):", *body, f"linalg.yield {result} : {element}"]
        return self.define(
            init, "\n".join([*lines, f"}} -> {init.type}"]), compute, N, init, *tensors, *[table] * bool(table)
        )

    def over(self, x, loops, read, written, dims, partial=False):
        """An op that reads `x`, and perhaps another tensor, its init and a table."""
        if elements(loops) > 4 * MOST_ELEMENTS or elements(dims) > MOST_ELEMENTS:
            return None
        reduces = any(all(f"d{d}" not in s.text for s in written) for d in range(len(loops)))
        combine = self.rng.choice(("addi", "addi", "xori", "maxsi")) if reduces or self.chance(0.2) else None
        shape = like(dims, x.element if self.chance(0.8) else self.element())
        init = self.of_shape(shape) if combine or partial else self.unread(shape)
        inputs = [(x, read), *(self.other_input(loops) if self.chance(0.5) else [])]
        table = self.pick(lambda t: t.dims and all(dim.base for dim in t.dims)) if self.chance(0.08) else None
        return self.generic(loops, inputs, init, written, combine, self.chance(0.25), table)

    def elementwise(self, x):
        """With the dimensions in any order, and perhaps a new one."""
        loops = [*x.dims, *[self.dim()] * (len(x.dims) < 4 and self.chance(0.2))]
        order = self.rng.sample(range(len(loops)), len(loops)) if self.chance(0.4) else range(len(loops))
        return self.over(x, loops, plain(range(len(x.dims))), plain(order), [loops[d] for d in order])

    def reduction(self, x):
        kept = [d for d in range(len(x.dims)) if self.chance(0.6)]
        written, dims = plain(kept), [x.dims[d] for d in kept]
        if self.chance(0.3):
            written, dims = [*written, Subscript("0")], [*dims, Dim(1)]
        return self.over(x, list(x.dims), plain(range(len(x.dims))), written, dims)

    def resampling(self, x):
        """Reads one dimension backwards, twice over, in steps, or shifted."""
        d, loops, read = self.rng.randrange(len(x.dims)), list(x.dims), plain(range(len(x.dims)))
        base, per_n = x.dims[d]
        choices = [(f"d{d} floordiv 2", Dim(2 * base, 2 * per_n))]
        if base > 1:
            choices += [(f"d{d} + 1", Dim(base - 1, per_n)), (f"d{d} * 2", Dim(base // 2))]
            choices += [(f"{base - 1} - d{d}", Dim(base))]
        text, loops[d] = self.rng.choice(choices)
        read[d] = Subscript(text)
        return self.over(x, loops, read, plain(range(len(loops))), loops)

    def window(self, x):
        d, rank = self.rng.randrange(len(x.dims)), len(x.dims)
        (base, per_n), taps, dilation = x.dims[d], self.rng.choice((2, 3)), self.rng.choice((1, 1, 2))
        stride = 1 if per_n else self.rng.choice((1, 2))
        if (count := (base - (taps - 1) * dilation - 1) // stride + 1) < 1:
            return None
        loops, read = [*x.dims, Dim(taps)], plain(range(rank))
        loops[d], read[d] = Dim(count, per_n), Subscript(f"d{d} * {stride} + d{rank} * {dilation}")
        inputs = [(x, read), (self.of_shape(like([Dim(taps)], x.element)), plain([rank]))]
        return self.generic(loops, inputs, self.of_shape(like(loops[:-1], x.element)), plain(range(rank)), "addi")

    def partial_write(self, x):
        """Writes a diagonal, every other element, a shifted part or one row of its output."""
        d, dims, written = self.rng.randrange(len(x.dims)), list(x.dims), plain(range(len(x.dims)))
        base, per_n = dims[d]
        kind = self.rng.randrange(4)
        if kind == 0:
            dims, written = [*dims, dims[d]], [*written, written[d]]
        elif kind == 1:
            dims, written = [Dim(3), *dims], [Subscript(str(self.rng.randrange(3))), *written]
        elif kind == 2:
            dims[d], written[d] = Dim(2 * base, 2 * per_n), Subscript(f"d{d} * 2")
        else:
            dims[d], written[d] = Dim(base + 3, per_n), Subscript(f"d{d} + 1")
        return self.over(x, list(x.dims), plain(range(len(x.dims))), written, dims, partial=True)

    def named_op(self, name, inputs, init, compute, suffix=None):
        text = f"linalg.{name} ins({typed(*inputs)}) outs({typed(init)}) {suffix or f'-> {init.type}'}"
        return self.define(init, text, compute, *inputs, init)

    def binary(self, x):
        other = self.of_shape(x)
        if self.chance(0.5):
            name = self.rng.choice(list(BINARY))
            return self.define(x, f"arith.{name} {x}, {other} : {x.type}", BINARY[name], x, other)
        name = self.rng.choice(list(NAMED))
        return self.named_op(name, [x, other], self.unread(x), lambda a, b, _: NAMED[name](a, b))

    def convert(self, x):
        shape = like(x.dims, self.element(), x.hidden)
        if shape.element == x.element:
            return self.named_op("copy", [x], self.unread(x), lambda a, _: a)
        text = f"{conversion(x, x.element, shape.element).partition(' :')[0]} : {x.type} to {shape.type}"
        return self.define(shape, text, lambda a: a.astype(DTYPES[shape.element]), x)

    def transpose(self, x):
        order = self.rng.sample(range(len(x.dims)), len(x.dims))
        shape = like([x.dims[d] for d in order], x.element, map(order.index, x.hidden))
        return self.named_op(
            "transpose", [x], self.unread(shape), lambda a, _: a.transpose(order), f"permutation = {order}"
        )

    def broadcast(self, x):
        d = self.rng.randint(0, len(x.dims))
        shape = like([*x.dims[:d], self.dim(), *x.dims[d:]], x.element, [h + (h >= d) for h in x.hidden])
        if elements(shape.dims) > MOST_ELEMENTS or len(shape.dims) > 5:
            return None

        def compute(a, old):
            return np.broadcast_to(np.expand_dims(a, d), old.shape)

        return self.named_op("broadcast", [x], self.unread(shape), compute, f"dimensions = [{d}]")

    def product(self, x):
        *batch, depth = x.dims
        if len(batch) not in (1, 2) or elements([*batch, columns := self.dim()]) > MOST_ELEMENTS:
            return None
        right = self.of_shape(like([*batch[:-1], depth, columns], x.element))
        init = self.of_shape(like([*batch, columns], x.element))
        return self.named_op("batch_matmul" if batch[1:] else "matmul", [x, right], init, lambda a, b, c: c + a @ b)
