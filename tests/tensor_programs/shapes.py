"""The ops of the tensor dialect."""

import math

import numpy as np

from .loops import MOST_ELEMENTS, Loops
from .text import DTYPES, Dim, N, Scalar, elements, like, listed, typed


class Shapes(Loops):
    def operand(self, number):
        """A constant, as an attribute or as a value."""
        return self.constant(number) if self.chance(0.15) else number

    def _range(self, dim):
        """The offset, size and stride of a part of a dimension."""
        if not dim.base or self.chance(0.35):
            return self.operand(0), dim, self.operand(1)
        if dim.per_n and self.chance(0.5):
            cut = self.rng.randint(0, dim.base)
            return self.operand(self.rng.randint(0, cut)), Dim(dim.base - cut, dim.per_n), 1
        stride = self.rng.choice((1, 1, 1, 2, 3, -1))
        count = 1 if self.chance(0.3) else self.rng.randint(1, (dim.base - 1) // abs(stride) + 1)
        reach = (count - 1) * abs(stride)
        first, room = reach if stride < 0 else 0, dim.base - reach
        at_run_time = self.chance(0.3)
        offset = (
            self.add(self.remainder(N, room), first) if at_run_time else self.operand(first + self.rng.randrange(room))
        )
        return offset, Dim(count), self.operand(stride)

    def part(self, x):
        """A slice of `x`: its type, its three lists as text, the values in them, and its index for NumPy."""
        offsets, dims, strides = zip(*map(self._range, x.dims))
        sizes = [self.size(dim) if dim.per_n else self.operand(dim.base) for dim in dims]
        kept = [d for d, size in enumerate(sizes) if size != 1 or self.chance(0.5)]
        shape = like(
            [dims[d] for d in kept], x.element, [i for i, d in enumerate(kept) if isinstance(sizes[d], Scalar)]
        )
        numbers = [*offsets, *sizes, *strides]
        values = [number for number in numbers if isinstance(number, Scalar)]

        def index(*known):
            given = iter(known)
            rows = np.reshape([next(given) if isinstance(n, Scalar) else n for n in numbers], (3, -1)).T
            return np.ix_(*(offset + stride * np.arange(size) for offset, size, stride in rows))

        return shape, f"[{listed(offsets)}] [{listed(sizes)}] [{listed(strides)}]", values, index

    def extract_slice(self, x):
        shape, lists, values, index = self.part(x)

        def compute(n, array, *known):
            return array[index(*known)].reshape([dim.at(n) for dim in shape.dims])

        return self.define(shape, f"tensor.extract_slice {x}{lists} : {x.type} to {shape.type}", compute, N, x, *values)

    def cut_from_larger(self, shape):
        """A slice that starts at the first element of another tensor, so that only its strides show it is not dense."""
        dims = [Dim(dim.base + self.rng.choice((0, 1, 3)), dim.per_n) for dim in shape.dims]
        if elements(dims) > MOST_ELEMENTS:
            return super().of_shape(shape)
        hidden = [d for d in range(len(dims)) if self.chance(0.6)]
        whole = super().of_shape(like(dims, shape.element, hidden))
        sizes = listed(dim.base if shape.is_static(d) else self.size(dim) for d, dim in enumerate(shape.dims))
        lists = f"[{listed([0] * len(dims))}] [{sizes}] [{listed([1] * len(dims))}]"

        def compute(n, array):
            return array[tuple(slice(dim.at(n)) for dim in shape.dims)]

        text = f"tensor.extract_slice {whole}{lists} : {whole.type} to {shape.type}"
        return self.keep(self.define(shape, text, compute, N, whole))

    def of_shape(self, shape):
        is_cut = self.cuts and shape.dims and self.chance(0.6)
        return self.cut_from_larger(shape) if is_cut else super().of_shape(shape)

    def insert_slice(self, x):
        shape, lists, values, index = self.part(x)
        if self.chance(0.4):  # An update of that very part.
            text = f"tensor.extract_slice {x}{lists} : {x.type} to {shape.type}"
            sizes = shape.dims
            old = self.define(
                shape, text, lambda n, a, *k: a[index(*k)].reshape([d.at(n) for d in sizes]), N, x, *values
            )
            source = self.binary(self.keep(old))
        else:
            source = self.of_shape(shape)

        def compute(part, array, *known):
            array = array.copy()
            array[index(*known)] = part.reshape(array[index(*known)].shape)
            return array

        text = f"tensor.insert_slice {source} into {x}{lists} : {shape.type} into {x.type}"
        return self.define(x, text, compute, source, x, *values)

    def insert(self, x):
        if not all(dim.base for dim in x.dims):
            return None
        number, at = self.scalar(x.element), [self.remainder(N, dim.base) for dim in x.dims]

        def compute(value, array, *index):
            array = array.copy()
            array[index] = value
            return array

        return self.define(x, f"tensor.insert {number} into {x}[{listed(at)}] : {x.type}", compute, number, x, *at)

    def reshaped(self, x, shape, text):
        return self.define(shape, text, lambda n, array: array.reshape([dim.at(n) for dim in shape.dims]), N, x)

    def collapse(self, x):
        groups = [[0]]
        for d in range(1, len(x.dims)):
            two_dynamic = x.dims[d].per_n and any(x.dims[e].per_n for e in groups[-1])
            groups[-1].append(d) if not two_dynamic and self.chance(0.6) else groups.append([d])
        if len(groups) == len(x.dims):
            return None
        sizes = [[math.prod(x.dims[d].at(n) for d in group) for n in (0, 1)] for group in groups]
        hidden = [i for i, group in enumerate(groups) if not x.hidden.isdisjoint(group)]
        shape = like([Dim(at_0, at_1 - at_0) for at_0, at_1 in sizes], x.element, hidden)
        return self.reshaped(x, shape, f"tensor.collapse_shape {x} {groups} : {x.type} into {shape.type}")

    def expand(self, x):
        dims, groups, hidden = [], [], []
        for d, dim in enumerate(x.dims):
            parts = [dim]
            if len(dims) + len(x.dims) - d < 5 and self.chance(0.6):
                factor = self.rng.choice([f for f in range(1, 13) if dim.base % f == dim.per_n % f == 0])
                parts = [Dim(dim.base // factor, dim.per_n // factor), Dim(factor)]
                parts = parts[::-1] if self.chance(0.5) else parts
            groups.append(list(range(len(dims), len(dims) + len(parts))))
            hidden += groups[-1][: self.rng.randint(1, 2)] if d in x.hidden else []
            dims += parts
        if len(dims) == len(x.dims):
            return None
        shape = like(dims, x.element, hidden)
        sizes = listed(dim.base if shape.is_static(d) else self.size(dim) for d, dim in enumerate(dims))
        return self.reshaped(
            x, shape, f"tensor.expand_shape {x} {groups} output_shape [{sizes}] : {x.type} into {shape.type}"
        )

    def reshape(self, x):
        shape = like(self.rng.sample(x.dims, len(x.dims)), x.element)
        sizes, type_ = [self.size(dim) for dim in shape.dims], f"tensor<{len(x.dims)}xindex>"
        extents = self.define(Scalar("", type_), f"tensor.from_elements {listed(sizes)} : {type_}", lambda: None)
        return self.reshaped(x, shape, f"tensor.reshape {x}({extents}) : ({x.type}, {type_}) -> {shape.type}")

    def cast_to(self, x, shape):
        return x if x.type == shape.type else self.reshaped(x, shape, f"tensor.cast {x} : {x.type} to {shape.type}")

    def cast(self, x):
        return self.cast_to(x, like(x.dims, x.element, [d for d in range(len(x.dims)) if self.chance(0.5)]))

    def padded(self, x, low, high, shape):
        """`low` and `high` hold numbers and values. The padding may depend on its position."""
        number, counted = self.scalar(x.element), self.chance(0.15)
        at = [self.named(Scalar("", "index")) for _ in x.dims]
        body = f"tensor.yield {number} : {x.element}"
        if counted:
            body = f"{at[0]}_ = arith.index_cast {at[0]} : index to {x.element}\ntensor.yield {at[0]}_ : {x.element}"
        region = f"{{\n^bb0({listed(f'{i}: index' for i in at)}):\n{body}\n}}"
        values = [amount for amount in (*low, *high) if isinstance(amount, Scalar)]

        def compute(value, array, *known):
            given = iter(known)
            before, after = np.reshape([next(given) if isinstance(a, Scalar) else a for a in (*low, *high)], (2, -1))
            sizes = before + array.shape + after
            out = (np.indices(sizes)[0] if counted else np.full(sizes, value)).astype(DTYPES[x.element])
            out[tuple(slice(a, a + size) for a, size in zip(before, array.shape))] = array
            return out

        text = f"tensor.pad {x} low[{listed(low)}] high[{listed(high)}] {region} : {x.type} to {shape.type}"
        return self.define(shape, text, compute, number, x, *values)

    def pad(self, x):
        amounts = [
            [Dim(self.rng.choice((0, 0, 1, 2)), int(self.dynamic and self.chance(0.1))) for _ in x.dims] for _ in "lh"
        ]
        dims = [Dim(*map(sum, zip(*parts))) for parts in zip(x.dims, *amounts)]
        if elements(dims) > MOST_ELEMENTS:
            return None
        low, high = ([self.size(dim) if dim.per_n else self.operand(dim.base) for dim in side] for side in amounts)
        hidden = [d for d in range(len(dims)) if d in x.hidden or Scalar in (type(low[d]), type(high[d]))]
        return self.padded(x, low, high, like(dims, x.element, hidden))

    def concat(self, x):
        axis, dims = self.rng.randrange(len(x.dims)), list(x.dims)
        dims[axis] = self.rng.choice((dims[axis], self.dim()))
        if elements(x.dims) + elements(dims) > MOST_ELEMENTS:
            return None
        parts = self.rng.sample([x, self.of_shape(like(dims, x.element, x.hidden))], 2)
        dims[axis] = Dim(*map(sum, zip(dims[axis], x.dims[axis])))
        hidden = {*parts[0].hidden, *parts[1].hidden}
        shape = like(dims, x.element, hidden)
        text = f"tensor.concat dim({axis}) {listed(parts)} : ({listed(p.type for p in parts)}) -> {shape.type}"
        return self.define(shape, text, lambda *arrays: np.concatenate(arrays, axis), *parts)

    def through_a_buffer(self, x):
        """Reads the old contents of a buffer as a tensor, and then writes new ones."""
        type_ = x.type.replace("tensor", "memref")
        buffer = self.define(Scalar("", type_), f"memref.alloc({self.dynamic_sizes(x)}) : {type_}", lambda: None)

        def write(source):
            self.lines.append(
                f"bufferization.materialize_in_destination {source} in writable {buffer} : ({x.type}, {type_}) -> ()"
            )

        write(x)
        old = self.define(x, f"bufferization.to_tensor {buffer} restrict : {type_} to {x.type}", lambda array: array, x)
        read = self.rng.choice((self.elementwise, self.reduction, self.binary))(old)
        write(self.binary(old))
        self.lines.append(f"memref.dealloc {typed(buffer)}")
        return read
