// Three dense layers with ReLU between them.
!input = tensor<32x16xf32>
!hidden = tensor<32x256xf32>
!output = tensor<32x4xf32>

func.func @main(%x: !input {bufplan.name = "x"}, %w1: tensor<16x256xf32>, %w2: tensor<256x256xf32>, %w3: tensor<256x4xf32>)
    -> (!output {bufplan.name = "y"}) {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !hidden
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !hidden) -> !hidden
  %h1 = linalg.matmul ins(%x, %w1 : !input, tensor<16x256xf32>) outs(%zeros : !hidden) -> !hidden
  %a1 = linalg.max ins(%h1, %zeros : !hidden, !hidden) outs(%empty : !hidden) -> !hidden
  %h2 = linalg.matmul ins(%a1, %w2 : !hidden, tensor<256x256xf32>) outs(%zeros : !hidden) -> !hidden
  %a2 = linalg.max ins(%h2, %zeros : !hidden, !hidden) outs(%empty : !hidden) -> !hidden
  %small = tensor.empty() : !output
  %init = linalg.fill ins(%zero : f32) outs(%small : !output) -> !output
  %y = linalg.matmul ins(%a2, %w3 : !hidden, tensor<256x4xf32>) outs(%init : !output) -> !output
  return %y : !output
}
