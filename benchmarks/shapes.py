"""Shapes of program on which a pass may take more than linear time. Each function makes one of about so many ops."""

from functools import partial

_MEMREF = "!m = memref<64xf32>"
_INDICES = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"
_MATRIX = "!t = tensor<64x64xf32>"
_ZEROS = (
    "%zero = arith.constant 0.0 : f32\n%e = tensor.empty() : !t\n%z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t"
)
_DEEPEST = 190


def _on_memrefs(lines, result, functions=()):
    head = "func.func @main(%s0: f32, %n: index, %flag: i1, %given: !m) -> f32 {"
    return "\n".join([_MEMREF, *functions, head, _INDICES, *lines, f"return {result} : f32\n}}"])


def _on_tensors(lines, result, functions=()):
    head = "func.func @main(%x0: !t, %w: !t) -> !t {"
    return "\n".join([_MATRIX, *functions, head, _ZEROS, *lines, f"return {result} : !t\n}}"])


def _filled(name, scalar):
    return f"{name} = memref.alloc() : !m\nlinalg.fill ins({scalar} : f32) outs({name} : !m)"


def _summed(i, buffer):
    return f"%v{i} = memref.load {buffer}[%n] : !m\n%s{i + 1} = arith.addf %s{i}, %v{i} : f32"


def _chain(ops, style):
    """Each buffer is computed from the one before, and one a few steps back is read."""
    count = ops // 5
    allocs = [f"%b{i} = memref.alloc() : !m" for i in range(count)]
    lines = allocs.copy() if style == "allocs first" else []
    for i in range(count):
        lines += [allocs[i]] * (style != "allocs first")
        if style == "loops":
            lines.append(f"scf.for %i = %c0 to %n step %c1 {{ memref.store %s{i}, %b{i}[%i] : !m }}")
        elif i % 2:
            lines.append(f"linalg.add ins(%b{i - 1}, %b{i - 1} : !m, !m) outs(%b{i} : !m)")
        else:
            lines.append(f"linalg.fill ins(%s{i} : f32) outs(%b{i} : !m)")
        lines.append(_summed(i, f"%b{max(0, i - 3)}"))
        if style == "freed" and i >= 3:
            lines.append(f"memref.dealloc %b{i - 3} : !m")
        elif style != "loops":
            lines.append(f"memref.store %v{i}, %b{i}[%c1] : !m")
    return _on_memrefs(lines, f"%s{count}")


def freed_at_the_end(ops):
    """Each buffer is the sum of the two before it."""
    names = ["%given", "%given", *(f"%b{i}" for i in range(ops // 3))]
    lines = [
        f"{new} = memref.alloc() : !m\nlinalg.add ins({last}, {older} : !m, !m) outs({new} : !m)"
        for older, last, new in zip(names, names[1:], names[2:])
    ]
    return _on_memrefs([*lines, _summed(0, names[-1]), *(f"memref.dealloc {name} : !m" for name in names[2:])], "%s1")


def recurrence(ops):
    """Each tensor has two users."""
    lines, count = ["%x1 = arith.negf %w : !t"], ops // 2
    for i in range(count):
        lines += [f"%y{i} = arith.mulf %x{i}, %x{i + 1} : !t", f"%x{i + 2} = arith.addf %y{i}, %x{i} : !t"]
    return _on_tensors(lines, f"%x{count + 1}")


def _product(name, left, init="%z"):
    return f"{name} = linalg.matmul ins({left}, %w : !t, !t) outs({init} : !t) -> !t"


def backward_pass(ops):
    """Each layer's activation waits for the way back, which sums into one tensor."""
    forward, backward, count = [], [], ops // 5
    for i in range(count):
        forward += _product(f"%m{i}", f"%x{i}"), f"%t{i} = math.tanh %m{i} : !t"
        forward.append(f"%x{i + 1} = arith.addf %t{i}, %x{i} : !t")
        backward += _product(f"%g{i}", f"%h{i}", f"%g{i + 1}"), f"%h{i} = arith.mulf %g{i + 1}, %t{i} : !t"
    return _on_tensors([*forward, f"%g{count} = arith.negf %x{count} : !t", *backward[::-1]], "%g0")


def layers(ops):
    """Products and activations, which can all run in bands."""
    count = ops // 2
    lines = [f"{_product(f'%m{i}', f'%x{i}')}\n%x{i + 1} = math.tanh %m{i} : !t" for i in range(count)]
    return _on_tensors(lines, f"%x{count}")


def tensor_users(ops):
    """One tensor is read by every layer."""
    lines, count = [_product("%shared", "%x0")], ops // 2
    lines += [f"{_product(f'%m{i}', f'%x{i}')}\n%x{i + 1} = arith.addf %m{i}, %shared : !t" for i in range(count)]
    return _on_tensors(lines, f"%x{count}")


def memref_users(ops):
    """One buffer is updated, copied and read, over and over."""
    lines, count = [_filled("%shared", "%s0")], ops // 5
    for i in range(count):
        lines += f"%b{i} = memref.alloc() : !m", f"memref.copy %shared, %b{i} : !m to !m"
        lines += _summed(i, f"%b{i}"), f"memref.store %v{i}, %shared[%c1] : !m"
    return _on_memrefs(lines, f"%s{count}")


def _functions(ops, nested):
    """Each has a temporary. The entry calls them all, or each calls the one before."""
    count, functions = ops // 7, []
    call = "func.call @f{}({}, %n) : (f32, index) -> f32".format
    for i in range(count):
        inner = f"%s0 = {call(i - 1, '%x')}" if nested and i else "%s0 = arith.negf %x : f32"
        body = [inner, _filled("%b", "%s0"), _summed(0, "%b"), "return %s1 : f32"]
        functions += f"func.func private @f{i}(%x: f32, %n: index) -> f32 {{", *body, "}"
    called = [count - 1] if nested else range(count)
    return _on_memrefs(
        [f"%s{n + 1} = {call(i, f'%s{n}')}" for n, i in enumerate(called)], f"%s{len(called)}", functions
    )


def tensor_functions(ops):
    """A function for each layer."""
    count, functions = ops // 7, []
    for i in range(count):
        functions += f"func.func private @f{i}(%x: !t, %w: !t) -> !t {{", _ZEROS, _product("%m", "%x")
        functions.append("%y = math.tanh %m : !t\nreturn %y : !t\n}")
    calls = [f"%x{i + 1} = func.call @f{i}(%x{i}, %w) : (!t, !t) -> !t" for i in range(count)]
    return _on_tensors(calls, f"%x{count}", functions)


def blocks(ops):
    """A row of diamonds, each of which makes one of two buffers."""
    lines, count = [], ops // 9
    for i in range(count):
        lines.append(f"cf.cond_br %flag, ^left{i}, ^right{i}")
        for side in ("left", "right"):
            lines += f"^{side}{i}:", _filled(f"%{side}{i}", f"%s{i}"), f"cf.br ^join{i}(%{side}{i} : !m)"
        lines += f"^join{i}(%b{i}: !m):", _summed(i, f"%b{i}")
    return _on_memrefs(lines, f"%s{count}")


def branches(ops):
    """Each conditional yields one of two buffers, made from what the last one yielded."""
    lines, count = [_filled("%b0", "%s0")], ops // 7
    for i in range(count):
        arms = [
            f"%a = memref.alloc() : !m\nlinalg.{name} ins(%b{i}, %given : !m, !m) outs(%a : !m)\nscf.yield %a : !m"
            for name in ("add", "mul")
        ]
        lines.append(f"%b{i + 1} = scf.if %flag -> !m {{\n{arms[0]}\n}} else {{\n{arms[1]}\n}}")
    return _on_memrefs([*lines, _summed(0, f"%b{count}")], "%s1")


def _updates(ops, frees):
    """Each conditional yields a new buffer, or the one that it got. So the last may be any of them."""
    lines, count = [_filled("%b0", "%s0")], ops // (5 + frees)
    for i in range(count):
        arm = f"%a = memref.alloc() : !m\nlinalg.add ins(%b{i}, %given : !m, !m) outs(%a : !m)\n"
        arm += f"memref.dealloc %b{i} : !m\n" * frees + "scf.yield %a : !m"
        lines.append(f"%b{i + 1} = scf.if %flag -> !m {{\n{arm}\n}} else {{\nscf.yield %b{i} : !m\n}}")
    return _on_memrefs([*lines, _summed(0, f"%b{count}"), f"memref.dealloc %b{count} : !m" * frees], "%s1")


def nesting(ops):
    """Loops inside each other, as deep as is allowed, with buffers at each level."""
    depth = min(_DEEPEST, ops // 50)
    each, lines = ops // depth // 4, []
    for level in range(depth):
        first = level * (each + 1)
        for i in range(first, first + each):
            lines += _filled(f"%b{i}", f"%s{i}"), _summed(i, f"%b{max(0, i - 2) if i > first + 1 else i}")
        carried = f"%s{first + each + 1} = %s{first + each}"
        lines.append(f"%r{level} = scf.for %i{level} = %c0 to %n step %c1 iter_args({carried}) -> f32 {{")
    lines.append(f"%r{depth} = arith.negf %s{depth * (each + 1)} : f32")
    for level in reversed(range(depth)):
        lines.append(f"%u{level} = memref.load %b{level * (each + 1)}[%n] : !m")
        lines.append(f"%t{level} = arith.addf %u{level}, %r{level + 1} : f32\nscf.yield %t{level} : f32\n}}")
    return _on_memrefs(lines, "%r0")


ON_MEMREFS = {
    **{style.replace(" ", "_"): partial(_chain, style=style) for style in ("chain", "freed", "allocs first", "loops")},
    **{shape.__name__: shape for shape in (freed_at_the_end, memref_users, blocks, branches, nesting)},
    "updates": partial(_updates, frees=False),
    "freed_updates": partial(_updates, frees=True),
    "functions": partial(_functions, nested=False),
    "nested_calls": partial(_functions, nested=True),
}
ON_TENSORS = {shape.__name__: shape for shape in (recurrence, backward_pass, layers, tensor_users, tensor_functions)}
SHAPES = ON_MEMREFS | ON_TENSORS
