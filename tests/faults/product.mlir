// Products of floats are not reassociated.
// RUN: bufplan-run %s --input "$(python3 -c 'print([1e20, 1e-20] * 32)')" --expect 1

func.func @main(%x: tensor<64xf32>) -> tensor<f32> {
  %i = arith.constant dense<1.0> : tensor<f32>
  %r = linalg.reduce { arith.mulf } ins(%x : tensor<64xf32>) outs(%i : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}
