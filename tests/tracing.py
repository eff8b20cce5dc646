"""Small programs on integer tensors, written as in NumPy."""

import math
from dataclasses import dataclass

import numpy as np

WEIGHTS = (3, 5, 7)


@dataclass(frozen=True)
class Traced:
    program: "Program"
    name: str
    shape: tuple
    element: str = "i32"
    kind: str = "tensor"

    @property
    def type(self):
        return f"{self.kind}<{''.join(f'{n}x' for n in self.shape)}{self.element}>"

    def __str__(self):
        return f"{self.name} : {self.type}"

    def __getitem__(self, slices):
        slices = slices if isinstance(slices, tuple) else (slices,)
        parts = [range(n)[part] for n, part in zip(self.shape, slices, strict=True)]
        starts, sizes, steps = [r.start for r in parts], [len(r) for r in parts], [r.step for r in parts]
        return self.program.op(sizes, f"tensor.extract_slice {self.name}{starts} {sizes} {steps} : {self.type} to $")

    def reshape(self, *shape):
        flat, group = self, [list(range(len(shape)))]
        if len(self.shape) > 1:
            text = f"tensor.collapse_shape {self.name} {[list(range(len(self.shape)))]} : {self.type} into $"
            flat = self.program.op([math.prod(self.shape)], text)
        text = f"tensor.expand_shape {flat.name} {group} output_shape {list(shape)} : {flat.type} into $"
        return self.program.op(shape, text) if len(shape) > 1 else flat


class Program:
    def __init__(self):
        self.arguments, self.inputs = [], []
        self.lines = ["%c0 = arith.constant 0 : index", "%zero = arith.constant 0 : i32"]

    def op(self, shape, text, element="i32"):
        """`$` stands for the type of the result."""
        result = Traced(self, f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{result.name} = {text.replace('$', result.type)}")
        return result

    def input(self, *shape, kind="tensor", ends_in_zero=False):
        self.inputs.append(np.random.default_rng(len(self.inputs)).integers(1, 1000, shape, np.int32))
        self.inputs[-1].flat[-1] *= not ends_in_zero
        self.arguments.append(Traced(self, f"%arg{len(self.arguments)}", shape, kind=kind))
        return self.arguments[-1]

    def opaque(self, x):
        """A temporary that no band can make."""
        return self.op(x.shape, f"tensor.insert %zero into {x.name}[{', '.join(['%c0'] * len(x.shape))}] : $")

    def temporary(self, *shape):
        return self.opaque(self.input(*shape))

    def shared(self, rows, columns):
        """A product, which is too dear to make twice."""
        return self.einsum("ik,kj->ij", self.input(rows, 32), self.input(32, columns))

    def tensor_of(self, buffer):
        return self.op(buffer.shape, f"bufferization.to_tensor {buffer.name} restrict writable : {buffer.type} to $")

    def clear(self, buffer):
        self.lines.append(f"linalg.fill ins(%zero : i32) outs({buffer})")

    def einsum(self, formula, *operands, element="i32", first=(), sums=True, into=None):
        """A weighted sum of the operands, and not their product. The body starts with the lines `first`."""
        *given, result = formula.replace("->", ",").split(",")
        sizes = {loop: n for loops, x in zip(given, operands) for loop, n in zip(loops, x.shape, strict=True)}
        shape, reduces = [sizes[loop] for loop in result], len(result) < len(sizes) and sums and sums != "narrowed"
        init = into or self.op(shape, "tensor.empty() : $", element)
        if reduces:
            init = self.op(shape, f"linalg.fill ins(%zero : i32) outs({init}) -> $", element)
        maps = ", ".join(f"affine_map<({', '.join(sizes)}) -> ({', '.join(loops)})>" for loops in (*given, result))
        kinds = ", ".join('"parallel"' if loop in result else '"reduction"' for loop in sizes)
        body, total = [*first, f"%start = arith.constant 1 : {element}"], "%out" if reduces else "%start"
        if sums == "in order":
            body, total = [*body, f"%square = arith.muli %out, %out : {element}"], "%square"
        for n, x in enumerate(operands):
            cast = "bitcast" if x.element == element else "trunci" if x.element == "i32" else "extsi"
            body += [
                f"%x{n} = arith.{cast} %in{n} : {x.element} to {element}",
                f"%weight{n} = arith.constant {WEIGHTS[n]} : {element}",
                f"%term{n} = arith.muli %x{n}, %weight{n} : {element}",
                f"%sum{n} = arith.addi {total}, %term{n} : {element}",
            ]
            total = f"%sum{n}"
        if sums == "narrowed":
            body, total = (
                [*body, f'%all = "bufplan.sum"(%start, {total}) : ({element}, {element}) -> {element}'],
                "%all",
            )
        ins = f"{', '.join(x.name for x in operands)} : {', '.join(x.type for x in operands)}"
        elements = "".join(f"%in{n}: {x.element}, " for n, x in enumerate(operands))
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({ins}) outs({init}) {{"
        lines = [head, f"^bb0({elements}%out: {element}):", *body, f"linalg.yield {total} : {element}", "} -> $"]
        return self.op(shape, "\n".join(lines), element)

    def mix(self, *operands, **options):
        loops = "ijkl"[: len(operands[0].shape)]
        return self.einsum(f"{','.join([loops] * len(operands))}->{loops}", *operands, **options)

    def nonzero(self, x):
        return self.mix(x, first=["%ok = arith.cmpi ne, %in0, %zero : i32", 'cf.assert %ok, "a zero"'])

    def concat(self, a, b):
        text = f"tensor.concat dim(0) {a.name}, {b.name} : ({a.type}, {b.type}) -> $"
        return self.op([a.shape[0] + b.shape[0], *a.shape[1:]], text)

    def pad(self, x, low):
        body = "{\n^bb0(%i: index):\ntensor.yield %zero : i32\n}"
        return self.op([x.shape[0] + low], f"tensor.pad {x.name} low[{low}] high[0] {body} : {x.type} to $")

    def text(self, results):
        results = results if isinstance(results, tuple) else (results,)
        types = ", ".join(x.type for x in results)
        head = f"func.func @main({', '.join(map(str, self.arguments))}) -> ({types}) {{"
        return "\n".join([head, *self.lines, f"return {', '.join(x.name for x in results)} : {types}", "}"])
