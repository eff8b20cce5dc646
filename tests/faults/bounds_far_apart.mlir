// The difference of the bounds wraps round. A raised loop must not take that for its number of trips.
// RUN: bufplan-run %s --input 1 --input 4 --expect 8
// RUN: bufplan-run %s --input 1 --input 9 --expect 5
// RUN: bufplan-run %s --input 1 --input -9223372036854775808 2>&1 | grep "error: assertion failed"

func.func @main(%x: memref<8xi64>, %first: index) -> i64 {
  %one = arith.constant 1 : index
  %end = arith.constant 7 : index
  %start = arith.constant 5 : i64
  %total = scf.for %i = %first to %end step %one iter_args(%sum = %start) -> i64 {
    %at = arith.andi %first, %i : index
    %element = memref.load %x[%at] : memref<8xi64>
    %more = arith.addi %sum, %element : i64
    scf.yield %more : i64
  }
  return %total : i64
}
