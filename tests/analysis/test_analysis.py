import pytest

from bufplan.analysis import BufferLiveness, Program
from bufplan.analysis.aliases.points_to import summary_of
from bufplan.base.accesses import CAPTURE, FREE, READ, WRITE
from bufplan.importers.source import load

SOURCE = """
!buf = memref<4xf32>
memref.global @box : memref<!buf>
func.func private @callee(%read: !buf, %written: !buf, %freed: !buf, %kept: !buf) -> !buf {
  memref.copy %read, %written : !buf to !buf
  memref.dealloc %freed : !buf
  %box = memref.get_global @box : memref<!buf>
  memref.store %kept, %box[] : memref<!buf>
  return %written : !buf
}
func.func @main(%c: i1, %v: vector<4xf32>, %other: !buf) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %d = memref.alloc() : !buf
  affine.for %i = 0 to 1 {
    vector.store %v, %a[%i] : !buf, vector<4xf32>
  }
  %copy = bufferization.clone %a : !buf to !buf
  %r = func.call @callee(%copy, %b, %copy, %other) : (!buf, !buf, !buf, !buf) -> !buf
  %s = scf.while (%x = %r) : (!buf) -> !buf {
    scf.condition(%c) %x : !buf
  } do {
  ^bb0(%y: !buf):
    scf.yield %d : !buf
  }
  return %s : !buf
}"""


@pytest.fixture
def program():
    module = load(SOURCE)
    with module.context:
        yield Program(module.operation)


def test_summary(program):
    summary = summary_of(program["callee"])
    assert summary.modes == [READ, WRITE, FREE, READ | WRITE | CAPTURE]
    assert (summary.returns, summary.foreign) == ([[1]], [False])


def test_points_to(program):
    main = program["main"]
    (call,), (end,), (_, b, d) = main.snapshot.named("func.call"), main.snapshot.named("func.return"), main.allocs
    assert [main.points_to.operand_forwarded(call, i) for i in range(4)] == [False, True, False, False]
    assert main.points_to.buffers(end.operands[0]) == {b, d}
    assert main.points_to.buffers(end.operands[0]) is main.points_to.buffers(end.operands[0])


def test_dominance(program):
    main = program["main"]
    loop, store, clone = (op.point for op in main.snapshot.named("affine.for", "vector.store", "bufferization.clone"))
    assert main.dominance.dominates(loop, store) and main.dominance.dominates(loop, clone)
    assert not main.dominance.dominates(store, clone) and not main.dominance.dominates(clone, loop)


def test_userange(program):
    main = program["main"]
    a, b, _ = map(main.useranges.of, main.allocs)
    assert (a.first_use, a.intervals) == (4, [(4, 6)])
    assert not a.interferes(b)
    assert a.union(b).first_use == 4 and all(point in a.union(b) for point in (6, b.first_use))


def test_liveness(program):
    a, b, d = program["main"].allocs
    liveness = BufferLiveness(program["main"])
    assert not liveness.maybe_live_out(a) and {b, d} <= liveness.live_out_buffers
    assert not liveness.may_interfere(a, b)
    assert not BufferLiveness(program["main"], "dependency").may_interfere(a, b)
    assert BufferLiveness(program["main"], colorer=lambda value: value).may_interfere(a, b)
