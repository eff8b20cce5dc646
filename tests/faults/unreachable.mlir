// `ub.unreachable` is a terminator, and stays.
// RUN: bufplan-run %s --input true --input 3 --expect '7'

func.func @main(%flag: i1, %n: index) -> i64 {
  %k7 = arith.constant 7 : i64
  %a = memref.alloc() : memref<4xi64>
  linalg.fill ins(%k7 : i64) outs(%a : memref<4xi64>)
  cf.cond_br %flag, ^ok, ^never
^never:
  ub.unreachable
^ok:
  %v = memref.load %a[%n] : memref<4xi64>
  memref.dealloc %a : memref<4xi64>
  return %v : i64
}
