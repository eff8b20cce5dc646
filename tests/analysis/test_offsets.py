"""The elements that a view may reach when its offset comes from the index of a loop."""

import pytest

from bufplan.analysis.sizes.offsets import reach_of
from bufplan.dialect.bindings import collect
from bufplan.importers.source import load

SOURCE = """
func.func @main(%buffer: memref<100xf32>, %unknown: index) {{
  %minus2 = arith.constant -2 : index
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %3 = arith.constant 3 : index
  %10 = arith.constant 10 : index
  %huge = arith.constant 1073741824 : index
  scf.for {loop} iter_args(%carried = %unknown) -> index {{
    {body}
    scf.yield %carried : index
  }}
  return
}}"""
VIEW = """memref.reinterpret_cast %buffer to offset: [{}], sizes: [4], strides: [1]
  : memref<100xf32> to memref<4xf32, strided<[1], offset: ?>>"""
AT_I, AT_J, TEN_TRIPS = VIEW.format("%i"), VIEW.format("%j"), "%i = %0 to %10 step %1"


def views(loop, body):
    module = load(SOURCE.format(loop=loop, body=body))
    return module, [op.result for op in collect(module.operation, "memref.reinterpret_cast")]


@pytest.mark.parametrize(
    ("loop", "body", "elements"),
    [
        (TEN_TRIPS, AT_I, (0, 13)),
        (TEN_TRIPS, f"%k = arith.muli %i, %3 : index\n%j = arith.addi %k, %10 : index\n{AT_J}", (10, 41)),
        (TEN_TRIPS, f"%k = arith.muli %i, %minus2 : index\n%j = arith.addi %k, %10 : index\n{AT_J}", (-8, 14)),
        (TEN_TRIPS, f"%c = arith.cmpi ult, %i, %3 : index\nscf.if %c {{ {AT_I} }}", (0, 6)),
        (TEN_TRIPS, f"%c = arith.cmpi ult, %i, %3 : index\nscf.if %c {{}} else {{ {AT_I} }}", (0, 13)),
        (TEN_TRIPS, f"%c = arith.cmpi ugt, %i, %3 : index\nscf.if %c {{ {AT_I} }}", (0, 13)),
        (TEN_TRIPS, f"%c = arith.cmpi ult, %unknown, %3 : index\nscf.if %c {{ {AT_I} }}", (0, 13)),
        (TEN_TRIPS, f"%c = arith.cmpi ult, %i, %minus2 : index\nscf.if %c {{ {AT_I} }}", (0, 13)),
        (TEN_TRIPS, VIEW.format("%carried"), None),
        (TEN_TRIPS, f"%j = arith.subi %i, %3 : index\n{AT_J}", None),
        (TEN_TRIPS, f"%j = arith.addi %i, %unknown : index\n{AT_J}", None),
        (TEN_TRIPS, f"%j = arith.muli %i, %huge : index\n{AT_J}", None),
        ("%i = %0 to %unknown step %1", AT_I, None),
        ("unsigned %i = %minus2 to %10 step %1", AT_I, None),
    ],
)
def test_reach(loop, body, elements):
    _module, (view,) = views(loop, body)
    reach = reach_of(view)
    assert (reach and (reach.offset, reach.end)) == elements
