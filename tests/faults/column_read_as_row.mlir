// A slice that drops an inner unit dimension is a column. `canonicalize` makes it a row.
// RUN: bufplan-run %s --input false --input 0 --expect=5546428694293507587
// RUN: bufplan-run %s --input true --input 1 --expect=5546428694293507587
// RUN: bufplan-run %s --input false --input 4 --expect=5546428694293507587
// RUN: bufplan-run %s --input true --input 5 --expect=5546428694293507587

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %prime = arith.constant 1000003 : i64
  %seed2 = arith.constant 3 : i64
  %blank2 = tensor.empty() : tensor<2x32x32xi64>
  %k2_0 = arith.constant 0 : index
  %d2_0 = tensor.dim %blank2, %k2_0 : tensor<2x32x32xi64>
  %k2_1 = arith.constant 1 : index
  %d2_1 = tensor.dim %blank2, %k2_1 : tensor<2x32x32xi64>
  %k2_2 = arith.constant 2 : index
  %d2_2 = tensor.dim %blank2, %k2_2 : tensor<2x32x32xi64>
  %end2, %batch = scf.for %i2_0 = %c0 to %d2_0 step %c1 iter_args(%a2_0_0 = %seed2, %a2_0_1 = %blank2) -> (i64, tensor<2x32x32xi64>) {
    %o2_1_0, %o2_1_1 = scf.for %i2_1 = %c0 to %d2_1 step %c1 iter_args(%a2_1_0 = %a2_0_0, %a2_1_1 = %a2_0_1) -> (i64, tensor<2x32x32xi64>) {
      %o2_2_0, %o2_2_1 = scf.for %i2_2 = %c0 to %d2_2 step %c1 iter_args(%a2_2_0 = %a2_1_0, %a2_2_1 = %a2_1_1) -> (i64, tensor<2x32x32xi64>) {
        %m2 = arith.muli %a2_2_0, %prime : i64
        %s2 = arith.addi %m2, %prime : i64
        %t2 = tensor.insert %s2 into %a2_2_1[%i2_0, %i2_1, %i2_2] : tensor<2x32x32xi64>
        scf.yield %s2, %t2 : i64, tensor<2x32x32xi64>
      }
      scf.yield %o2_2_0, %o2_2_1 : i64, tensor<2x32x32xi64>
    }
    scf.yield %o2_1_0, %o2_1_1 : i64, tensor<2x32x32xi64>
  }
  %column = tensor.extract_slice %batch[%c1, 0, 0] [1, 32, 1] [1, 1, 1] : tensor<2x32x32xi64> to tensor<1x32xi64>
  %k3_0 = arith.constant 0 : index
  %d3_0 = tensor.dim %column, %k3_0 : tensor<1x32xi64>
  %k3_1 = arith.constant 1 : index
  %d3_1 = tensor.dim %column, %k3_1 : tensor<1x32xi64>
  %r = scf.for %i3_0 = %c0 to %d3_0 step %c1 iter_args(%a3_0_0 = %zero) -> (i64) {
    %o3_1_0 = scf.for %i3_1 = %c0 to %d3_1 step %c1 iter_args(%a3_1_0 = %a3_0_0) -> (i64) {
      %e3 = tensor.extract %column[%i3_0, %i3_1] : tensor<1x32xi64>
      %p3 = arith.muli %a3_1_0, %prime : i64
      %q3 = arith.addi %p3, %e3 : i64
      %f3 = arith.constant 31 : i64
      %g3 = arith.shrui %q3, %f3 : i64
      %h3 = arith.xori %q3, %g3 : i64
      scf.yield %h3 : i64
    }
    scf.yield %o3_1_0 : i64
  }
  return %r : i64
}
