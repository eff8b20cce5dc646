"""An object is right on each target that it is meant for."""

import math
import re
import subprocess

import numpy as np
import pytest
import tensor_programs
from native import PLATFORMS, CallFailed, Native
from support import tool

from bufplan.runtime import jit

each_platform = pytest.mark.parametrize("platform", [name for name in PLATFORMS if name != "host"])
ELEMENTS = {np.dtype(name): element for name, element in (("float16", "f16"), ("float32", "f32"), ("float64", "f64"))}


def tensor(array):
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{ELEMENTS.get(array.dtype, f'i{8 * array.itemsize}')}>"


class Checks:
    """Many computations in one program, since each link takes a while."""

    def __init__(self):
        self.arguments, self.lines, self.results = [], [], {}

    def argument(self, array):
        self.arguments.append(array)
        return f"%a{len(self.arguments) - 1}"

    def add(self, text, expected, tolerance=0):
        """`text` defines `%r`, and may name its own values `%r_...`."""
        name = f"%r{len(self.results)}"
        self.lines.append(text.replace("%r", name))
        self.results[name] = np.asarray(expected), tolerance

    @property
    def text(self):
        inputs = ", ".join(f"%a{i}: {tensor(array)}" for i, array in enumerate(self.arguments))
        types = ", ".join(tensor(expected) for expected, _ in self.results.values())
        ending = f"return {', '.join(self.results)} : {types}\n}}"
        return "\n".join([f"func.func @main({inputs}) -> ({types}) {{", *self.lines, ending])

    def compare(self, results):
        for got, line, (expected, tolerance) in zip(results, self.lines, self.results.values(), strict=True):
            np.testing.assert_allclose(got, expected, rtol=tolerance, err_msg=line)
            zeros = expected == 0
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]), err_msg=line)

    def run(self, platform, folder, *options):
        like = [expected for expected, _ in self.results.values()]
        self.compare(Native(self.text, platform, folder, *options)(self.arguments, like))


def hard_pairs(dtype):
    """Every pair of special values, pairs whose exact results lie just off a tie, and random ones."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    special = np.array(
        [0, -0.0, 1, -3, np.inf, -np.inf, np.nan, info.max, info.tiny, -5 * info.smallest_subnormal], dtype
    )
    near_tie = info.eps / 2 * (1 + np.array([1, -0.5]) * info.eps)
    count = 20_000 if dtype == np.float64 else 200  # Two roundings differ from one about once in 4,000.
    left, right = rng.uniform(0.5, 2, (2, count))
    x = np.concatenate([special.repeat(special.size), [1, 1 + info.eps], left])
    y = np.concatenate([np.tile(special, special.size), near_tie, right])
    return x.astype(dtype), y.astype(dtype)


def ieee_maximum(x, y):
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def to_bf16(x):
    """To nearest, with ties to even, for normal numbers. The result is held in f32."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.ldexp(np.round(fraction * 256) / 256, exponent).astype(np.float32)


@np.errstate(all="ignore")
def exact_arithmetic():
    checks = Checks()
    for dtype in ELEMENTS:
        x, y = hard_pairs(dtype)
        a, b, t = checks.argument(x), checks.argument(y), tensor(x)
        for op, expected in (("addf", x + y), ("subf", x - y), ("mulf", x * y), ("divf", x / y)):
            checks.add(f"%r = arith.{op} {a}, {b} : {t}", expected)
        checks.add(f"%r = arith.maximumf {a}, {b} : {t}", ieee_maximum(x, y))
        checks.add(f"%r = arith.minimumf {a}, {b} : {t}", -ieee_maximum(-x, -y))
        checks.add(f"%r = math.sqrt {a} : {t}", np.sqrt(x))
        checks.add(f"%r_ = arith.addf {a}, {b} : {t}\n%r = arith.subf %r_, {a} : {t}", (x + y) - x)
        checks.add(f"%r_ = arith.mulf {a}, {b} : {t}\n%r = arith.addf %r_, {b} : {t}", x * y + y)
        halves = np.array([-2.5, -0.5, 0.5, 1.5, 2.5, 3.2], dtype)
        checks.add(f"%r = math.roundeven {checks.argument(halves)} : {tensor(halves)}", np.rint(halves))
    every_half = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = every_half.astype(np.float32)
    checks.add(f"%r = arith.extf {checks.argument(every_half)} : {tensor(every_half)} to {tensor(wide)}", wide)
    ties = (wide[:-1:7].astype(np.float64) + wide[1::7]) / 2
    for dtype in (np.float32, np.float64):
        near = np.concatenate([np.nextafter(ties.astype(dtype), dtype(side)) for side in (-np.inf, np.inf)])
        x = np.concatenate([ties, near, [65519.99, 65520, 1e30, -1e-30]]).astype(dtype)
        half = x.astype(np.float16)
        checks.add(f"%r = arith.truncf {checks.argument(x)} : {tensor(x)} to {tensor(half)}", half)
    x = np.array([1 + 2**-8 + 2**-40, 1 + 2**-8, 1 + 3 * 2**-8, 3.1, -1e-20])
    once, narrow = to_bf16(x), "tensor<5xbf16>"
    body = (
        f"%r_0 = arith.truncf {checks.argument(x)} : {tensor(x)} to {narrow}\n%r_1 = arith.mulf %r_0, %r_0 : {narrow}"
    )
    body += f"\n%r_2 = arith.addf %r_1, %r_0 : {narrow}\n%r = arith.extf %r_2 : {narrow} to {tensor(once)}"
    checks.add(body, to_bf16(to_bf16(once.astype(np.float64) ** 2) + once))
    x = np.float16([1 + 2**-10, 3, 255.9])
    a = checks.argument(x)
    checks.add(f"%r = math.fma {a}, {a}, {a} : {tensor(x)}", (x.astype(float) ** 2 + x).astype(x.dtype))
    x = np.random.default_rng(1).uniform(-1, 1, 999).astype(np.float32)
    checks.add(reduction("addf", checks.argument(x), x), np.cumsum(x)[-1])
    return checks


def reduction(op, name, array, start="0.0"):
    scalar = f"tensor<{ELEMENTS[array.dtype]}>"
    reduce = f"linalg.reduce {{ arith.{op} }} ins({name} : {tensor(array)}) outs(%r_ : {scalar}) dimensions = [0]"
    return f"%r_ = arith.constant dense<{start}> : {scalar}\n%r = {reduce}"


@each_platform
def test_strict_arithmetic_is_ieee(platform, tmp_path):
    exact_arithmetic().run(platform, tmp_path, "--strict-fp")


def test_strict_arithmetic_is_ieee_in_the_jit():
    checks = exact_arithmetic()
    checks.compare(jit(checks.text, strict_fp=True)(*checks.arguments))


FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh cbrt".split()
    },
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc")},
    **{name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc", "asin", "acos", "atan", "asinh", "atanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.floor(x + 0.5),
}


def default_mode():
    checks = Checks()
    for dtype, tolerance in ((np.float32, 1e-6), (np.float64, 1e-14)):
        x = np.array([1e-20, 1e-8, 0.001, 0.3, 0.5, 0.7, 0.9, 0.95, 0.97], dtype)
        a, t, exact = checks.argument(x), tensor(x), x.astype(np.float64)
        for name, function in FUNCTIONS.items():
            checks.add(f"%r = math.{name} {a} : {t}", function(exact).astype(dtype), tolerance)
        both = f"%r_s = math.sin {a} : {t}\n%r_c = math.cos {a} : {t}\n%r = arith.addf %r_s, %r_c : {t}"
        checks.add(both, (np.sin(exact) + np.cos(exact)).astype(dtype), tolerance)
        power = f"%r_ = arith.constant dense<10.0> : {t}\n%r = math.powf %r_, {a} : {t}"
        checks.add(power, (10**exact).astype(dtype), tolerance)
        zeros = np.full(67, -0.0, dtype)
        for name in ("log1p", "expm1", "tanh", "erf"):
            checks.add(f"%r = math.{name} {checks.argument(zeros)} : {tensor(zeros)}", zeros)
        checks.add(reduction("addf", checks.argument(zeros), zeros, "-0.0"), dtype(-0.0))
        mixed = np.where(np.arange(67) == 30, 0, zeros)
        checks.add(reduction("maximumf", checks.argument(mixed), mixed, "-0.0"), dtype(0))
        checks.add(reduction("minimumf", checks.argument(-mixed), mixed), dtype(-0.0))
    seesaw = np.float32([2.0**70, 2.0**-70] * 32)
    checks.add(reduction("mulf", checks.argument(seesaw), seesaw, "1.0"), np.float32(1))
    return checks


@each_platform
def test_default_mode_keeps_precision_signs_and_the_order_of_products(platform, tmp_path):
    default_mode().run(platform, tmp_path)


INDICES = """
!t = tensor<2048xindex>
func.func @main(%n: index, %m: memref<6xindex>, %flags: memref<4xi1>) -> (!t, tensor<9xi64>, index, index) {
  %resource = arith.constant dense_resource<numbers> : !t
  %dense = arith.constant dense<NUMBERS> : !t
  %splat = arith.constant dense<-3> : !t
  %sum = arith.addi %resource, %dense : !t
  %all = arith.addi %sum, %splat : !t
  %e = tensor.empty() : tensor<9xi64>
  %wrapped = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<9xi64>) {
  ^bb0(%o: i64):
    %i = linalg.index 0 : index
    %d = arith.subi %i, %n : index
    %q = arith.shrui %d, %n : index
    %u = arith.index_castui %q : index to i64
    linalg.yield %u : i64
  } -> tensor<9xi64>
  %c0 = arith.constant 0 : index
  %pad = arith.constant 100 : index
  %v = vector.transfer_read %m[%n], %pad : memref<6xindex>, vector<4xindex>
  %steps = vector.step : vector<4xindex>
  %mask = vector.load %flags[%c0] : memref<4xi1>, vector<4xi1>
  %w = arith.select %mask, %v, %steps : vector<4xi1>, vector<4xindex>
  vector.store %w, %m[%c0] : memref<6xindex>, vector<4xindex>
  %total = vector.reduction <add>, %w : vector<4xindex> into index
  %last = memref.load %m[%n] : memref<6xindex>
  return %all, %wrapped, %total, %last : !t, tensor<9xi64>, index, index
}
{-# dialect_resources: { builtin: { numbers: "0x08000000BLOB" } } #-}"""


@each_platform
def test_an_index_has_the_targets_width(platform, tmp_path):
    numbers, index = np.arange(-1000, 1048), PLATFORMS[platform].index
    text = INDICES.replace("NUMBERS", str(numbers.tolist())).replace("BLOB", numbers.tobytes().hex())
    wrapped = (np.arange(9, dtype=index) - 3).view(f"u{index().itemsize}") >> 3
    expected = [(2 * numbers - 3).astype(index), wrapped.astype(np.int64), index(40 + 1 + 60 + 100), index(100)]
    arguments = [index(3), index([10, 20, 30, 40, 50, 60]), np.array([True, False, True, True])]
    for got, wanted in zip(Native(text, platform, tmp_path)(arguments, expected), expected):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(("platform", "seed"), [(name, seed) for seed, name in enumerate([*PLATFORMS] * 2)])
def test_generated_programs(platform, seed, tmp_path):
    has_heap = not platform.startswith("cortex")  # The size of a `tensor.reshape` may need it.
    program = tensor_programs.generate(seed, ("dynamic", "slices", "partial", *["reshapes"] * has_heap))
    native = Native(program.text, platform, tmp_path, *["--allow-heap"] * has_heap)
    shapes = re.findall(r"tensor<([\d?x]*)i", program.text.partition("->")[0])
    for flag, n in ((False, 0), (True, 5)):
        _, _, *arrays = arguments = program.arguments(flag, n)
        dimensions = [
            size for a, shape in zip(arrays, shapes) for size, s in zip(a.shape, shape.split("x")) if s == "?"
        ]
        expected = [np.asarray(result) for result in program.results(*arguments)]
        for got, wanted in zip(native([flag, PLATFORMS[platform].index(n), *arrays], expected, dimensions), expected):
            np.testing.assert_array_equal(got, wanted)


NAMED_LIKE_LIBC = """
!t = tensor<4096xf32>
memref.global "private" constant @malloc : memref<f32> = dense<2.0>
func.func private @logf(%x: !t) -> !t {
  %y = math.log %x : !t
  return %y : !t
}
func.func private @memcpy(%x: !t) -> !t {
  return %x : !t
}
func.func private @net_run() -> f32 {
  %two = memref.get_global @malloc : memref<f32>
  %x = memref.load %two[] : memref<f32>
  return %x : f32
}
func.func @memset(%x: !t) -> (!t, !t, f32) {
  %y = call @logf(%x) : (!t) -> !t
  %z = call @memcpy(%x) : (!t) -> !t
  %two = call @net_run() : () -> f32
  return %y, %z, %two : !t, !t, f32
}"""


@pytest.mark.parametrize("platform", ["jit", "host", "cortex-m4"])
def test_functions_named_like_the_c_librarys(platform, tmp_path):
    x = np.linspace(1, 9, 4096, dtype=np.float32)
    expected = np.log(x), x, np.float32(2)
    if platform == "jit":
        results = jit(NAMED_LIKE_LIBC, "memset")(x)
    else:
        results = Native(NAMED_LIKE_LIBC, platform, tmp_path, "--entry", "memset")([x], expected)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("triple", "evidence"),
    [
        ("thumbv7em-eabihf", r"\.fpu\s+fpv4-sp-d16"),
        ("thumbv8m.main-none-eabihf", r"\.fpu\s+fpv5-sp-d16"),
        ("armv7r-none-eabihf", r"\.fpu\s+vfpv3xd"),
        ("riscv64-linux-gnu", r"\bfa0\b"),
    ],
)
def test_the_triple_gives_the_float_abi(triple, evidence, tmp_path):
    text = "func.func @main(%x: f32) -> f32 { %y = math.log %x : f32\nreturn %y : f32 }"
    tool("compile", "-", "--target", triple, "--emit", "asm", "--out-dir", tmp_path, stdin=text)
    assert re.search(evidence, (tmp_path / "net.s").read_text())


@pytest.mark.parametrize("options", ["thumbv7em-none-eabihf --cpu cortex-m3", "thumbv6m-none-eabihf"])
def test_hard_float_needs_an_fpu(options, tmp_path):
    text = "func.func @main() { return }"
    done = tool("compile", "-", "--target", *options.split(), "--out-dir", tmp_path, stdin=text, status=1)
    assert "passes floats in FPU registers" in done.stderr


ALIGNED = """
!b = memref<{size}xi32>
func.func private @misalignment(%b: !b) -> i32 {{
  %address = memref.extract_aligned_pointer_as_index %b : !b -> index
  %mask = arith.constant 127 : index
  %zero = arith.constant 0 : index
  %low = arith.andi %address, %mask : index
  %misaligned = arith.cmpi ne, %low, %zero : index
  %rest = arith.extui %misaligned : i1 to i32
  return %rest : i32
}}
func.func @main(%n: index) -> !b {{
  %r = memref.alloc({dynamic}) {{alignment = 128}} : !b
  %rest = call @misalignment(%r) : (!b) -> i32
  linalg.fill ins(%rest : i32) outs(%r : !b)
  return %r : !b
}}"""


@pytest.mark.parametrize(("size", "dynamic"), [("8", ""), ("?", "%n")])
def test_a_result_that_relies_on_its_alignment_is_made_in_the_arena(size, dynamic, tmp_path):
    native = Native(ALIGNED.format(size=size, dynamic=dynamic), "host", tmp_path)
    assert "need more alignment" in native.said
    assert native([np.int64(8)], [np.empty(8, np.int32)])[0].tolist() == [0] * 8


def test_such_a_result_counts_against_the_memory_limit(tmp_path):
    text = ALIGNED.format(size=8, dynamic="")
    done = tool("compile", "-", "--memory-limit", 31, "--out-dir", tmp_path, stdin=text, status=1)
    assert "the least found is 32 bytes" in done.stderr


@pytest.mark.parametrize("platform", ["host", "cortex-m4"])
def test_dimensions_that_disagree_are_an_error_in_c(platform, tmp_path):
    text = "!t = tensor<?xi32>\nfunc.func @main(%a: !t, %b: !t) -> !t { %c = arith.addi %a, %b : !t\nreturn %c : !t }"
    native, x = Native(text, platform, tmp_path), np.int32([1, 2, 3])
    assert native([x, x], [x], [3, 3])[0].tolist() == [2, 4, 6]
    with pytest.raises(CallFailed, match="dimension 0 of argument 0 and dimension 0 of argument 1 to agree"):
        native([x, x[:2]], [x], [3, 2])


def test_any_argument_name_gives_a_header(tmp_path):
    members = "dims dims_ data x x_data x_ run size infos error class int 0 _ a__b NULL é a-b".split()
    names = [*members, "", "twice", "twice", "??/", "*/"]
    attributes = [f'f32 {{bufplan.name = "{name}"}}' for name in names]
    values = [f"%a{i}" for i in range(len(names))]
    text = f"""func.func @main({", ".join(map(": ".join, zip(values, attributes)))}) -> ({", ".join(attributes)}) {{
      return {", ".join(values)} : {", ".join(["f32"] * len(names))} }}"""
    for name in ("net", "arg", "result"):
        tool("compile", "-", "--name", name, "--out-dir", tmp_path, stdin=text)
        for language in ("c", "c++"):
            subprocess.run(["cc", "-x", language, "-fsyntax-only", "-Werror", tmp_path / f"{name}.h"], check=True)
        assert "&arg_x()" in (tmp_path / f"{name}.h").read_text()


def test_an_entry_that_calls_itself_allocates_the_inner_results(tmp_path):
    text = """!row = memref<4xi32>
    func.func @main(%n: i32) -> !row {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %out = memref.alloc() : !row
      linalg.fill ins(%n : i32) outs(%out : !row)
      %deeper = arith.cmpi sgt, %n, %zero : i32
      scf.if %deeper {
        %less = arith.subi %n, %one : i32
        %inner = func.call @main(%less) : (i32) -> !row
        linalg.add ins(%inner, %out : !row, !row) outs(%out : !row)
        memref.dealloc %inner : !row
      }
      return %out : !row
    }"""
    (got,) = Native(text, "host", tmp_path, "--allow-heap")([np.int32(4)], [np.zeros(4, np.int32)])
    assert got.tolist() == [4 + 3 + 2 + 1] * 4


def test_a_result_that_lends_its_bytes_is_the_callers_though_its_size_is_a_sum(tmp_path):
    text = """func.func @main(%x: memref<?x?xindex>) -> memref<?x?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %one = arith.constant 1 : i8
      %seven = arith.constant 7 : i8
      %rows = memref.dim %x, %c0 : memref<?x?xindex>
      %columns = memref.dim %x, %c1 : memref<?x?xindex>
      %wider = arith.addi %columns, %c3 : index
      %at = memref.load %x[%c0, %c0] : memref<?x?xindex>
      %scratch = memref.alloc(%rows, %wider) : memref<?x?xi8>
      linalg.fill ins(%seven : i8) outs(%scratch : memref<?x?xi8>)
      memref.store %one, %scratch[%c0, %at] : memref<?x?xi8>
      %read = memref.load %scratch[%c0, %c1] : memref<?x?xi8>
      %wide = arith.extsi %read : i8 to i32
      %y = memref.alloc(%rows, %wider) : memref<?x?xi32>
      linalg.fill ins(%wide : i32) outs(%y : memref<?x?xi32>)
      return %y : memref<?x?xi32>
    }"""
    native, expected = Native(text, "host", tmp_path), np.full((2, 4), 7, np.int32)
    assert "arena: 0 bytes" in native.said
    np.testing.assert_equal(native([np.zeros((2, 1), np.int64)], [expected], [2, 1])[0], expected)
