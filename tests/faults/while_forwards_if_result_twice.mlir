// An `scf.while` forwards one `scf.if` result twice. `canonicalize` breaks it.
// RUN: bufplan-run %s --input false --input 0 --expect=-31698861736631150
// RUN: bufplan-run %s --input true --input 1 --expect=-6474997007514425561
// RUN: bufplan-run %s --input false --input 4 --expect=-3681259635413772388
// RUN: bufplan-run %s --input true --input 5 --expect=2881576095621742742

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %prime = arith.constant 1000003 : i64
  %c2 = arith.constant 2 : index
  %c900 = arith.constant 900 : index
  %seed3 = arith.constant 3 : i64
  %blank3 = tensor.empty() : tensor<1024xi64>
  %k3_0 = arith.constant 0 : index
  %d3_0 = tensor.dim %blank3, %k3_0 : tensor<1024xi64>
  %end3, %table = scf.for %i3_0 = %c0 to %d3_0 step %c1 iter_args(%a3_0_0 = %seed3, %a3_0_1 = %blank3) -> (i64, tensor<1024xi64>) {
    %m3 = arith.muli %a3_0_0, %prime : i64
    %s3 = arith.addi %m3, %prime : i64
    %t3 = tensor.insert %s3 into %a3_0_1[%i3_0] : tensor<1024xi64>
    scf.yield %s3, %t3 : i64, tensor<1024xi64>
  }
  %o:3 = scf.while (%cursor = %c0, %acc = %zero) : (index, i64) -> (index, index, i64) {
    %more = arith.cmpi ult, %cursor, %n : index
    %next = scf.if %more -> index {
      %ahead = arith.addi %cursor, %c2 : index
      scf.yield %ahead : index
    } else {
      scf.yield %c900 : index
    }
    scf.condition(%more) %next, %next, %acc : index, index, i64
  } do {
  ^bb0(%go: index, %look: index, %sofar: i64):
    %e = tensor.extract %table[%look] : tensor<1024xi64>
    %mixed = arith.addi %sofar, %e : i64
    scf.yield %go, %mixed : index, i64
  }
  %k4_0 = arith.constant 0 : index
  %d4_0 = tensor.dim %table, %k4_0 : tensor<1024xi64>
  %r = scf.for %i4_0 = %c0 to %d4_0 step %c1 iter_args(%a4_0_0 = %o#2) -> (i64) {
    %e4 = tensor.extract %table[%i4_0] : tensor<1024xi64>
    %p4 = arith.muli %a4_0_0, %prime : i64
    %q4 = arith.addi %p4, %e4 : i64
    %f4 = arith.constant 31 : i64
    %g4 = arith.shrui %q4, %f4 : i64
    %h4 = arith.xori %q4, %g4 : i64
    scf.yield %h4 : i64
  }
  return %r : i64
}
