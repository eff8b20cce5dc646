// A tensor that the program deallocates is freed once.
// RUN: bufplan-run %s --input true --input 3 --expect '14'

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %z = arith.constant 0 : i64
  %k = arith.constant 7 : i64
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%s = %z) -> i64 {
    %e = bufferization.alloc_tensor(%i) : tensor<?xi64>
    %t = tensor.insert %k into %e[%c0] : tensor<?xi64>
    %p = arith.divui %c0, %i : index
    %q = arith.subi %i, %i : index
    %j = arith.remui %n, %i : index
    %u = tensor.insert %k into %t[%j] : tensor<?xi64>
    %v = tensor.extract %u[%c0] : tensor<?xi64>
    bufferization.dealloc_tensor %u : tensor<?xi64>
    %w = arith.addi %s, %v : i64
    scf.yield %w : i64
  }
  return %r : i64
}
