// Each edge passes its own tensor, and an op that never runs may use its own result.
// RUN: bufplan-opt --bufferize %s
// RUN: bufplan-run %s --input '[1, 2]' --input true --input 0 --expect '[4, 16]'
// RUN: bufplan-run %s --input '[1, 2]' --input false --input 0 --expect '[2, 8]'
// RUN: bufplan-run %s --input '[1, 2]' --input true --input 1 --expect '[1, 2]'

func.func @main(%a: tensor<2xi64>, %flag: i1, %case: i32) -> tensor<2xi64> {
  %b = arith.addi %a, %a : tensor<2xi64>
  cf.cond_br %flag, ^multiply(%b : tensor<2xi64>), ^multiply(%a : tensor<2xi64>)
^multiply(%t: tensor<2xi64>):
  %product = arith.muli %t, %b : tensor<2xi64>
  cf.switch %case : i32, [default: ^end(%product : tensor<2xi64>), 1: ^end(%a : tensor<2xi64>)]
^end(%r: tensor<2xi64>):
  return %r : tensor<2xi64>
^dead:
  %z = arith.addi %z, %a : tensor<2xi64>
  cf.br ^end(%z : tensor<2xi64>)
}
