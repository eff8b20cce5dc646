// The size of a planned buffer is still a valid affine symbol.
// RUN: bufplan-compile %s --out-dir . && bufplan-report %s
// RUN: bufplan-run %s --input true --input 3 --expect 14

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0 : i64
  %k = arith.constant 7 : i64
  %r = affine.for %i = 0 to 2 iter_args(%s = %z) -> i64 {
    %a = memref.alloc(%n) : memref<?xi64>
    %d = memref.dim %a, %c0 : memref<?xi64>
    affine.for %j = 0 to %d { affine.store %k, %a[%j] : memref<?xi64> }
    %v = affine.load %a[0] : memref<?xi64>
    memref.dealloc %a : memref<?xi64>
    %t = arith.addi %s, %v : i64
    affine.yield %t : i64
  }
  return %r : i64
}
