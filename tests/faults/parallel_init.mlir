// `scf.parallel` hands its init to the reduction and the result.
// RUN: bufplan-run %s --input true --input 3 --expect '7'

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k7 = arith.constant 7 : i64
  %k9 = arith.constant 9 : i64
  %a = memref.alloc() : memref<4xi64>
  %b = memref.alloc() : memref<4xi64>
  linalg.fill ins(%k7 : i64) outs(%a : memref<4xi64>)
  linalg.fill ins(%k9 : i64) outs(%b : memref<4xi64>)
  %r = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%a) -> memref<4xi64> {
    scf.reduce(%b : memref<4xi64>) {
    ^bb0(%l: memref<4xi64>, %m: memref<4xi64>):
      %x = memref.load %l[%c0] : memref<4xi64>
      %y = memref.load %m[%c0] : memref<4xi64>
      %less = arith.cmpi ult, %x, %y : i64
      %min = arith.select %less, %l, %m : memref<4xi64>
      scf.reduce.return %min : memref<4xi64>
    }
  }
  %v = memref.load %r[%c1] : memref<4xi64>
  memref.dealloc %a : memref<4xi64>
  memref.dealloc %b : memref<4xi64>
  return %v : i64
}
