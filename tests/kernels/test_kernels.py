"""Vector kernels and the loop emitter, against NumPy."""

import ctypes
import math
import mmap

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import arith, func
from mlir.dialects.memref import load, store
from support import assert_close, threads_for_any_work, transform

from bufplan.passes import LoopEmitter
from bufplan.runtime import BufplanError, jit

DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i8": np.int8, "i64": np.int64}


def memref(array, style):
    element = next(name for name, dtype in DTYPES.items() if dtype == array.dtype)
    shape = "".join(f"{'?' if style == 'dynamic' else n}x" for n in array.shape)
    strides = ", ".join(
        "?" if style == "dynamic" and s != array.itemsize else str(s // array.itemsize) for s in array.strides
    )
    return f"memref<{shape}{element}, strided<[{strides}], offset: {'?' if style == 'dynamic' else 3}>>"


def run(op, arrays, style="static", body="", **options):
    """Runs `op` on the arrays, the last of which is its output."""
    types = [memref(array, style) for array in arrays]
    names = [f"%a{i}" for i in range(len(arrays))]
    operands = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) outs({names[-1]} : {types[-1]})"
    arguments = ", ".join(map(": ".join, zip(names, types)))
    jit(f"func.func @main({arguments}) {{ linalg.{op} {operands} {body}\nreturn }}", **options)(*arrays)
    return arrays[-1]


def random(shape, element="f32", layout="rows", seed=0):
    rng = np.random.default_rng(seed)
    if layout == "columns":
        return random(shape[::-1], element, seed=seed).T
    step = {"rows": 1, "every-other": 2, "every-third": 3}[layout]
    return rng.uniform(-5, 5, (*shape[:-1], shape[-1] * step)).astype(DTYPES[element])[..., ::step]


@pytest.mark.parametrize("style", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("m", "n", "k", "element", "layouts"),
    [
        (13, 37, 301, "f32", ("rows", "rows", "rows")),
        (13, 131, 301, "f32", ("columns", "rows", "rows")),
        (7, 29, 43, "f32", ("rows", "columns", "rows")),
        (21, 5, 9, "f64", ("columns", "columns", "columns")),
        (1, 19, 70, "i32", ("rows", "columns", "rows")),
        (9, 23, 11, "i8", ("every-third", "every-other", "every-other")),
    ],
)
def test_matmul(m, n, k, element, layouts, style):
    a, b, c = (
        random(shape, element, layout, i) for i, (shape, layout) in enumerate(zip(((m, k), (k, n), (m, n)), layouts))
    )
    expected = c + a @ b
    assert_close(run("matmul", [a, b, c], style), expected, 1e-5)


@pytest.mark.parametrize("style", ["static", "dynamic"])
@pytest.mark.parametrize(("size", "stride"), [(9, 1), (23, 2), (31, 3)])
def test_convolution(size, stride, style):
    image, weights = random((2, 5, size, size)), random((7, 5, 3, 3), seed=1)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    expected = np.einsum("nchwij,fcij->nfhw", windows, weights)
    op = f"conv_2d_nchw_fchw {{strides = dense<{stride}> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}}"
    assert_close(run(op, [image, weights, np.zeros(expected.shape, np.float32)], style), expected, 1e-5)


@pytest.mark.parametrize("style", ["static", "dynamic"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("op", "element", "ufunc"), [("maximumf", "f32", np.maximum), ("addi", "i64", np.add), ("minsi", "i32", np.minimum)]
)
def test_reductions(op, element, ufunc, axis, style):
    a, init = random((11, 45), element), random(((45, 11)[axis],), element, seed=1)
    expected = ufunc(init, ufunc.reduce(a, axis))
    np.testing.assert_array_equal(run(f"reduce {{ arith.{op} }}", [a, init], style, f"dimensions = [{axis}]"), expected)


@pytest.mark.parametrize("steps", [(1, 1), (2, 2), (1, 2)])
def test_the_rest_of_any_length_touches_nothing_beyond_it(steps):
    """The rows end at a page that cannot be read or written."""
    first, second = (f"memref<?xi32, strided<[{step}]>>" for step in steps)
    main = jit(f"""func.func @main(%a: {first}, %b: {second}, %least: memref<i32>) {{
      linalg.add ins(%a, %a : {first}, {first}) outs(%b : {second})
      linalg.reduce {{ arith.minsi }} ins(%b : {second}) outs(%least : memref<i32>) dimensions = [0]
      linalg.div ins(%b, %a : {second}, {first}) outs(%a : {first})
      return
    }}""")
    pages = [before_a_guard_page(), before_a_guard_page()]
    for length in range(1, 70):
        a, b = (page[-1 - (length - 1) * step :: step] for page, step in zip(pages, steps))
        a[:], least = np.arange(length) + 5, np.array(99, np.int32)
        main(a, b, least)
        assert (a.tolist(), b.tolist(), least) == ([2] * length, [*range(10, 10 + 2 * length, 2)], 10)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_count_of_rows_is_added_once_and_touches_nothing_beyond(threads):
    """A last tile may repeat its last row."""
    rows, square = "memref<?x32xi32>", "memref<32x32xi32>"
    text = f"func.func @main(%a: {rows}, %b: {square}, %c: {rows}) {{ linalg.matmul ins(%a, %b : {rows}, {square}) outs(%c : {rows}) return }}"
    with threads_for_any_work():
        main = jit(text, threads=threads)
    pages, b = [before_a_guard_page(), before_a_guard_page()], random((32, 32), "i32")
    for count in range(1, 28):
        a, c = (page[-32 * count :].reshape(count, 32) for page in pages)
        a[:], c[:] = random(a.shape, "i32", seed=count), 1
        main(a, b, c)
        np.testing.assert_array_equal(c, 1 + a @ b)


def test_one_long_sum_takes_each_term_once():
    main = jit("""func.func @main(%a: memref<?xi32>, %total: memref<i32>) {
      linalg.reduce { arith.addi } ins(%a : memref<?xi32>) outs(%total : memref<i32>) dimensions = [0]
      return
    }""")
    for length in range(200):
        main(np.arange(length, dtype=np.int32) + 1, total := np.array(7, np.int32))
        assert total == 7 + length * (length + 1) // 2


def before_a_guard_page():
    words = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.int32)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(words.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    return words[: len(words) // 2]


def test_strict_sums_in_order():
    a = random((3, 1000))
    got = run("reduce { arith.addf }", [a, np.zeros(3, np.float32)], body="dimensions = [1]", strict_fp=True)
    np.testing.assert_array_equal(got, np.cumsum(a, 1)[:, -1])


@pytest.mark.parametrize(("op", "exact"), [("exp", np.exp), ("tanh", np.tanh), ("erf", np.vectorize(math.erf))])
def test_approximations(op, exact):
    x = np.concatenate(
        [np.linspace(-110, 95, 20001), np.linspace(-5, 5, 20001), [0, 1e-30, np.inf, -np.inf, np.nan]]
    ).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(op, [x, np.zeros_like(x)]), expected, rtol=5e-7, atol=3e-45)


@pytest.mark.parametrize("style", ["static", "dynamic"])
def test_an_update_in_place_touches_each_element_once(style):
    a = random((5, 13), "i32")
    expected = 2 * a
    np.testing.assert_array_equal(run("add", [a, a, a], style), expected)


def test_a_buffer_too_large_for_32_bits():
    text = "func.func @f(%x: i8, %a: memref<65536x65536xi8>) { linalg.fill ins(%x : i8) outs(%a : memref<65536x65536xi8>)\nreturn }"
    with pytest.raises(BufplanError, match="does not fit 32-bit indices"):
        transform(text, "emit-loops{index-width=32}")


def test_loop_emitter_from_python():
    with ir.Context(), ir.Location.unknown():
        module, type_ = ir.Module.create(), ir.Type.parse("memref<2x3xindex>")
        with ir.InsertionPoint(module.body):
            main = func.FuncOp("main", ([type_, type_, ir.Type.parse("memref<3xindex>")], []))
        with ir.InsertionPoint(main.add_entry_block()):
            LoopEmitter(*main.arguments[:2], index_width=32).emit_elements(lambda at: [arith.addi(*at), at[0]])
            with pytest.raises(BufplanError, match="disagree"):
                LoopEmitter(*main.arguments)
            func.ReturnOp([])
    sums, rows = np.zeros((2, 2, 3), np.int64)
    jit(module)(sums, rows, np.zeros(3, np.int64))
    assert (sums.tolist(), rows.tolist()) == ([[0, 1, 2], [1, 2, 3]], [[0, 0, 0], [1, 1, 1]])


def test_loop_emitter_with_loops_of_ones_own():
    with ir.Context(), ir.Location.unknown(), ir.InsertionPoint((module := ir.Module.create()).body):

        @func.func(*map(ir.Type.parse, ["memref<?xindex>", "memref<2xindex>", "memref<index>"]))
        def main(long, short, trace):
            def note(at):
                digits = arith.muli(load(trace, []), arith.constant(ir.IndexType.get(), 10))
                store(arith.addi(digits, arith.addi(load(long, at[:1]), load(short, at[1:]))), trace, [])

            LoopEmitter(long, short, extents=[(long, 0), (short, 0)], order=[1, 0]).emit(note)
            with pytest.raises(BufplanError, match="not an order of 1 loops"):
                LoopEmitter(long, order=[1])

    jit(module)(np.array([1, 2, 3]), np.array([0, 5]), trace := np.zeros((), np.int64))
    assert trace == 123678


def narrowed_product(rows, depth, columns):
    x, w, wide, narrow = (
        f"tensor<{a}x{b}x{t}>"
        for a, b, t in ((rows, depth, "i8"), (depth, columns, "i8"), (rows, columns, "i32"), (rows, columns, "i8"))
    )
    return f"""func.func @main(%x: {x}, %w: {w}, %start: {wide}) -> {narrow} {{
      %sums = linalg.matmul ins(%x, %w : {x}, {w}) outs(%start : {wide}) -> {wide}
      %five = arith.constant dense<5> : {wide}
      %less = arith.shrsi %sums, %five : {wide}
      %y = arith.trunci %less : {wide} to {narrow}
      return %y : {narrow}
    }}"""


def test_a_long_narrowed_sum_is_not_taken_in_panels():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((7, 300), (300, 400)))
    start = rng.integers(-999, 999, (7, 400), np.int32)
    np.testing.assert_array_equal(
        jit(narrowed_product(7, 300, 400))(x, w, start), (start + x.astype(int) @ w >> 5).astype(np.int8)
    )


ROW_SUMS = """
      %zero = arith.constant 0 : i32
      linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]}
          ins(%x : memref<9x5xi8>) outs(%y : memref<9xi8>) {
      ^bb0(%in: i8, %out: i8):
        %term = arith.extsi %in : i8 to i32
        %sum = "bufplan.sum"(%zero, %term) : (i32, i32) -> i32
        %byte = arith.trunci %sum : i32 to i8
        linalg.yield %byte : i8
      }
"""


def test_a_narrowed_sum_does_not_start_from_what_its_output_held():
    text = f"""func.func @main(%x: memref<9x5xi8>) -> memref<9xi8> {{
      %y = memref.alloc() : memref<9xi8>
      %nine = arith.constant 9 : i8
      linalg.fill ins(%nine : i8) outs(%y : memref<9xi8>)
      {ROW_SUMS}
      return %y : memref<9xi8>
    }}"""
    assert jit(text, pipeline="")(np.ones((9, 5), np.int8)).tolist() == [5] * 9


def test_a_narrowed_sum_whose_output_is_its_input():
    """Each element is then complete before the next begins."""
    main = jit(f"func.func @main(%x: memref<9x5xi8>, %y: memref<9xi8>) {{ {ROW_SUMS} return }}")
    data, expected = np.arange(45, dtype=np.int8), np.arange(45)
    for i in range(9):
        expected[20 + i] = expected[5 * i : 5 * i + 5].sum()
    main(data.reshape(9, 5), data[20:29])
    np.testing.assert_array_equal(data, expected.astype(np.int8))


@pytest.mark.parametrize(
    ("element", "factors", "has_dots"), [("i8", "%a, %b", True), ("i16", "%a, %b", False), ("i8", "%a, %a", False)]
)
def test_no_dot_unless_it_is_of_two_runs_of_bytes(element, factors, has_dots):
    run = f"memref<64x{element}>"
    text = f"""func.func @main(%x: {run}, %y: {run}, %total: memref<i32>) {{
      linalg.generic {{indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]}}
          ins(%x, %y : {run}, {run}) outs(%total : memref<i32>) {{
      ^bb0(%left: {element}, %right: {element}, %out: i32):
        %a = arith.extsi %left : {element} to i32
        %b = arith.extsi %right : {element} to i32
        %product = arith.muli {factors} : i32
        %sum = arith.addi %out, %product : i32
        linalg.yield %sum : i32
      }}
      return
    }}"""
    assert ("llvm.arm.smlad" in transform(text, "emit-kernels{core=dsp vector-bits=32}")) == has_dots
