// This conversion has no instruction, and the process has no helper for it.
// RUN: bufplan-run %s --input 1 --expect '[1,1,1,1,1,1,1,1,1]'

func.func @main(%a: tensor<9xf64>) -> tensor<9xf16> {
  %r = arith.truncf %a : tensor<9xf64> to tensor<9xf16>
  return %r : tensor<9xf16>
}
