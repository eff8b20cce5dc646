"""An access or a division that would go wrong fails the call. Its nearest valid neighbour runs."""

import numpy as np
import pytest
from conformance.bad_calls import guarded_page
from hypothesis import given, settings
from hypothesis import strategies as st

from bufplan.analysis.sizes.expressions import Expr
from bufplan.analysis.sizes.intervals import Interval, interval_of
from bufplan.importers.source import load
from bufplan.runtime import BufplanError, jit

M, V = "memref<?xi64>", "vector<4xi64>"
LEAST = -(1 << 63)
LANES = f"""
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i64
  %zeros = arith.constant dense<0> : {V}
  %two = arith.constant dense<[true, true, false, false]> : vector<4xi1>
  %odd = arith.constant dense<[false, true, false, true]> : vector<4xi1>
  %steps = arith.constant dense<[0, 3, 900, -900]> : vector<4xi32>
  %number = arith.index_cast %i : index to i64
  %spread = vector.broadcast %number : i64 to {V}
"""
CASES = {
    "load": (f"%v = vector.load %a[%i] : {M}, {V}", [0, 4], [-1, 5]),
    "store": (f"vector.store %zeros, %a[%i] : {M}, {V}", [0, 4], [-1, 5]),
    "transfer": (f"%v = vector.transfer_read %a[%i], %zero : {M}, {V}", [0, 7, 8], [-1]),
    "promised transfer": (f"%v = vector.transfer_read %a[%i], %zero {{in_bounds = [true]}} : {M}, {V}", [4], [5]),
    "masked load": (f"%v = vector.maskedload %a[%i], %two, %zeros : {M}, vector<4xi1>, {V} into {V}", [0, 6], [-1, 7]),
    "masked store": (f"vector.maskedstore %a[%i], %two, %zeros : {M}, vector<4xi1>, {V}", [0, 6], [-1, 7]),
    "expansion": (f"%v = vector.expandload %a[%i], %odd, %zeros : {M}, vector<4xi1>, {V} into {V}", [0, 6], [-1, 7]),
    "gather": (
        f"%v = vector.gather %a[%i] [%steps], %two, %zeros : {M}, vector<4xi32>, vector<4xi1>, {V} into {V}",
        [0, 4],
        [-1, 5],
    ),
    "scatter": (f"vector.scatter %a[%i] [%steps], %two, %zeros : {M}, vector<4xi32>, vector<4xi1>, {V}", [4], [5]),
    "lane": (f"%x = vector.extract %spread[%i] : i64 from {V}\n%v = vector.broadcast %x : i64 to {V}", [0, 3], [-1, 4]),
    "vector division": (
        f"%least = arith.constant dense<[1, {LEAST}, 1, 1]> : {V}\n%v = arith.divsi %least, %spread : {V}",
        [1, -2],
        [0, -1],
    ),
    "atomic": (f"%old = memref.atomic_rmw addi %zero, %a[%i] : (i64, {M}) -> i64", [0, 7], [-1, 8]),
    "reinterpretation": (
        f"""%w = memref.reinterpret_cast %a to offset: [%i], sizes: [2], strides: [3] : {M} to memref<2xi64, strided<[3], offset: ?>>
        affine.store %zero, %w[1] : memref<2xi64, strided<[3], offset: ?>>""",
        [0, 4],
        [-1, 5],
    ),
    "step": (f"scf.for %j = %c0 to %c2 step %i {{ memref.store %zero, %a[%j] : {M} }}", [1, 9], [0, -1]),
    "size": (
        f"%b = memref.alloc(%i) : {M}\nmemref.store %zero, %b[%c0] : {M}\n%x = memref.load %b[%c0] : {M}\n%v = vector.broadcast %x : i64 to {V}",
        [1],
        [0, -1],
    ),
}
"""An op on an array of eight numbers, the values of `%i` with which it is valid, and some with which it is not."""


@pytest.mark.parametrize(("op", "valid", "invalid"), CASES.values(), ids=CASES)
def test_an_op_at_the_edge(op, valid, invalid):
    total = f"%r = vector.reduction <add>, {'%v' if '%v =' in op else '%zeros'} : {V} into i64"
    main = jit(f"func.func @main(%a: {M}, %i: index) -> i64 {{\n{LANES}{op}\n{total}\nreturn %r : i64\n}}")
    page = guarded_page()
    for array in (page[:8], page[-8:]):
        for i in valid:
            main(array, i)
        for i in invalid:
            with pytest.raises(BufplanError, match=r":1[123]:\d+: error: assertion failed: '\w+\.\w+' "):
                main(array, i)


def _signed(number):
    return (number + 128) % 256 - 128


def _truncated(a, b):
    return int(a / b)


EIGHT_BITS = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "divsi": _truncated,
    "divui": lambda a, b: a % 256 // (b % 256),
    "floordivsi": lambda a, b: a // b,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - _truncated(a, b) * b,
    "remui": lambda a, b: a % 256 % (b % 256),
    "shli": lambda a, b: a << b,
    "shrsi": lambda a, b: a >> b,
    "shrui": lambda a, b: a % 256 >> b,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    "minsi": min,
    "maxui": lambda a, b: max(a % 256, b % 256),
}
INTERVALS = st.builds(
    lambda low, width: Interval(low, min(low + width, 127)),
    st.integers(-9, 9) | st.integers(-128, 127),
    st.integers(0, 12),
)


@pytest.mark.parametrize("name", EIGHT_BITS)
@settings(max_examples=60)
@given(left=INTERVALS, right=INTERVALS)
def test_an_interval_holds_each_value_of_its_op(name, left, right, byte):
    leaf = Expr("argument", byte, detail=(0, None))
    low, high = interval_of(Expr(name, byte, (leaf, leaf)), [left, right], 64)
    is_defined = (lambda b: 0 <= b < 8) if name.startswith("sh") else bool if "div" in name or "rem" in name else None
    seconds = np.arange(right.low, right.high + 1).tolist()
    for b in filter(is_defined, seconds) if is_defined else seconds:
        assert all(low <= _signed(EIGHT_BITS[name](a, b)) <= high for a in range(left.low, left.high + 1))


@pytest.fixture(scope="module")
def byte():
    return load("func.func private @f(i8)").body.operations[0].type.inputs[0]
