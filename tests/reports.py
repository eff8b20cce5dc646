"""The programs that the tests of the report explain."""

from support import ROOT

MLP = ROOT / "examples" / "mlp.mlir"

ATTENTION = """
!x = tensor<?x16xf32>
!scores = tensor<?x?xf32>
func.func @main(%x: !x {bufplan.dimensions = ["tokens", ""]}) -> !x {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %w = arith.constant dense<0.5> : tensor<16x16xf32>
  %tall = tensor.empty(%n) : !x
  %init = linalg.fill ins(%zero : f32) outs(%tall : !x) -> !x
  %projected = linalg.matmul ins(%x, %w : !x, tensor<16x16xf32>) outs(%init : !x) -> !x loc("attention.keys")
  %wide = tensor.empty(%n) : tensor<16x?xf32>
  %keys = linalg.transpose ins(%projected : !x) outs(%wide : tensor<16x?xf32>) permutation = [1, 0]
  %square = tensor.empty(%n, %n) : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%square : !scores) -> !scores
  %scores = linalg.matmul ins(%x, %keys : !x, tensor<16x?xf32>) outs(%zeros : !scores) -> !scores loc("attention.scores")
  %shares = linalg.softmax dimension(1) ins(%scores : !scores) outs(%square : !scores) -> !scores
  %y = linalg.matmul ins(%shares, %x : !scores, !x) outs(%init : !x) -> !x
  return %y : !x
}"""

M4 = "--target", "thumbv7em-none-eabihf", "--cpu", "cortex-m4"
SMOOTHING = """
func.func @main(%x: tensor<64x64xf32> {bufplan.name = "image"}) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %taps = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %blank = tensor.empty() : tensor<63x63xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%blank : tensor<63x63xf32>) -> tensor<63x63xf32>
  %once = linalg.conv_2d ins(%x, %taps : tensor<64x64xf32>, tensor<2x2xf32>) outs(%zeros : tensor<63x63xf32>) -> tensor<63x63xf32>
  %start = arith.constant dense<0.0> : tensor<f32>
  %most = linalg.reduce { arith.maximumf } ins(%once : tensor<63x63xf32>) outs(%start : tensor<f32>) dimensions = [0, 1]
  return %most : tensor<f32>
}"""
