"""Generates chains of products with constant f32 weights, and their results by NumPy.

All numbers are small integers, so that each sum is exact in any order.
"""

import random

import numpy as np

ROWS = 13
"""Of an argument whose type leaves them open."""


def tensor(shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def product(number, loops, subscripts, operands):
    """`%y{number}`. The operands are names with shapes: the input, the weights, and the start of the sums."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(own)})>" for own in subscripts)
    kinds = ", ".join('"parallel"' if loop in subscripts[-1] else '"reduction"' for loop in loops)
    (x, w, start), (x_type, w_type, type_) = zip(*((name, tensor(shape)) for name, shape in operands))
    return f"""%y{number} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({x}, {w} : {x_type}, {w_type}) outs({start} : {type_}) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %term = arith.mulf %a, %b : f32
        %new = arith.addf %sum, %term : f32
        linalg.yield %new : f32
      }} -> {type_}"""


def generate(seed):
    """The text of `@main`, its argument and its result. Loops and the weights' dimensions come in any order."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    rows, sizes = rng.choice([1, 3, 12, "?"]), {"k": rng.choice([33, 48, 64]), "l": rng.choice([1, 2, 3])}
    shape = first_shape = (rows, sizes["k"], sizes["l"])
    x = numbers.integers(-3, 4, (ROWS if rows == "?" else rows, *shape[1:])).astype(np.float32)
    lines, name, expected, terms = [], "%x", x, "kl"
    for number in range(rng.randint(1, 3)):
        sizes["j"] = rng.choice([32, 40, 44, 64])
        layout = "".join(rng.sample(f"j{terms}", len(terms) + 1))
        weights = numbers.integers(-2, 3, [sizes[loop] for loop in layout]).astype(np.float32)
        start, result = rng.randint(-1, 1), (rows, sizes["j"])
        operands = [(name, shape), (f"%w{number}", weights.shape), (f"%start{number}", result)]
        lines += [
            f'%w{number} = arith.constant dense<"0x{weights.tobytes().hex()}"> : {tensor(weights.shape)}',
            f"%first{number} = arith.constant {start}.0 : f32",
            f"%empty{number} = tensor.empty({'%rows' * (rows == '?')}) : {tensor(result)}",
            f"%start{number} = linalg.fill ins(%first{number} : f32)",
            f"    outs(%empty{number} : {tensor(result)}) -> {tensor(result)}",
            product(number, rng.sample(f"ij{terms}", len(terms) + 2), [f"i{terms}", layout, "ij"], operands),
        ]
        expected = np.einsum(f"i{terms},{layout}->ij", expected, weights) + start
        name, shape, terms, sizes = f"%y{number}", result, "k", {"k": sizes["j"]}
    body = "\n      ".join(lines)
    text = f"""func.func @main(%x: {tensor(first_shape)}) -> {tensor(shape)} {{
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : {tensor(first_shape)}
      {body}
      return {name} : {tensor(shape)}
    }}"""
    return text, x, expected
