// An `scf.forall` writes its outputs in another order. `canonicalize` swaps its results.
// RUN: bufplan-run %s --input false --input 0 --expect=8284319866373226400
// RUN: bufplan-run %s --input true --input 1 --expect=8284319866373226400
// RUN: bufplan-run %s --input false --input 4 --expect=8284319866373226400
// RUN: bufplan-run %s --input true --input 5 --expect=8284319866373226400

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %prime = arith.constant 1000003 : i64
  %c64 = arith.constant 64 : index
  %c256 = arith.constant 256 : index
  %seed3 = arith.constant 3 : i64
  %blank3 = tensor.empty() : tensor<64xi64>
  %k3_0 = arith.constant 0 : index
  %d3_0 = tensor.dim %blank3, %k3_0 : tensor<64xi64>
  %end3, %left = scf.for %i3_0 = %c0 to %d3_0 step %c1 iter_args(%a3_0_0 = %seed3, %a3_0_1 = %blank3) -> (i64, tensor<64xi64>) {
    %m3 = arith.muli %a3_0_0, %prime : i64
    %s3 = arith.addi %m3, %prime : i64
    %t3 = tensor.insert %s3 into %a3_0_1[%i3_0] : tensor<64xi64>
    scf.yield %s3, %t3 : i64, tensor<64xi64>
  }
  %seed4 = arith.constant 5 : i64
  %blank4 = tensor.empty() : tensor<64xi64>
  %k4_0 = arith.constant 0 : index
  %d4_0 = tensor.dim %blank4, %k4_0 : tensor<64xi64>
  %end4, %right = scf.for %i4_0 = %c0 to %d4_0 step %c1 iter_args(%a4_0_0 = %seed4, %a4_0_1 = %blank4) -> (i64, tensor<64xi64>) {
    %m4 = arith.muli %a4_0_0, %prime : i64
    %s4 = arith.addi %m4, %prime : i64
    %t4 = tensor.insert %s4 into %a4_0_1[%i4_0] : tensor<64xi64>
    scf.yield %s4, %t4 : i64, tensor<64xi64>
  }
  %blank_a = tensor.empty(%c256) : tensor<?xi64>
  %blank_b = tensor.empty(%c256) : tensor<?xi64>
  %a, %b = scf.forall (%lane) in (4) shared_outs(%into_a = %blank_a, %into_b = %blank_b) -> (tensor<?xi64>, tensor<?xi64>) {
    %at = arith.muli %lane, %c64 : index
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %right into %into_b[%at] [64] [1] : tensor<64xi64> into tensor<?xi64>
      tensor.parallel_insert_slice %left into %into_a[%at] [64] [1] : tensor<64xi64> into tensor<?xi64>
    }
  }
  %k5_0 = arith.constant 0 : index
  %d5_0 = tensor.dim %a, %k5_0 : tensor<?xi64>
  %r1 = scf.for %i5_0 = %c0 to %d5_0 step %c1 iter_args(%a5_0_0 = %zero) -> (i64) {
    %e5 = tensor.extract %a[%i5_0] : tensor<?xi64>
    %p5 = arith.muli %a5_0_0, %prime : i64
    %q5 = arith.addi %p5, %e5 : i64
    %f5 = arith.constant 31 : i64
    %g5 = arith.shrui %q5, %f5 : i64
    %h5 = arith.xori %q5, %g5 : i64
    scf.yield %h5 : i64
  }
  %k6_0 = arith.constant 0 : index
  %d6_0 = tensor.dim %b, %k6_0 : tensor<?xi64>
  %r = scf.for %i6_0 = %c0 to %d6_0 step %c1 iter_args(%a6_0_0 = %r1) -> (i64) {
    %e6 = tensor.extract %b[%i6_0] : tensor<?xi64>
    %p6 = arith.muli %a6_0_0, %prime : i64
    %q6 = arith.addi %p6, %e6 : i64
    %f6 = arith.constant 31 : i64
    %g6 = arith.shrui %q6, %f6 : i64
    %h6 = arith.xori %q6, %g6 : i64
    scf.yield %h6 : i64
  }
  return %r : i64
}
