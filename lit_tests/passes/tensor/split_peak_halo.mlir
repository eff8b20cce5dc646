// Tiles must not replace an input one by one while the halo of a later tile still reads it.
// RUN: bufplan-opt %s --fuse-elementwise --reorder --split-peak | FileCheck %s --implicit-check-not=1x64x64x64
// RUN: %check_results bufplan-optimize
// CHECK: scf.for

!x = tensor<1x4x64x64xf32>
!p = tensor<1x4x66x66xf32>
!h = tensor<1x64x64x64xf32>
#id = affine_map<(a, b, c, d) -> (a, b, c, d)>
func.func @main(%in: !x, %w1: tensor<64x4x3x3xf32>, %w2: tensor<4x64x1x1xf32>, %w3: tensor<4x4x1x1xf32>) -> tensor<1x4xf32> {
  %z = arith.constant 0.0 : f32
  %e = tensor.empty() : !x
  %f = linalg.fill ins(%z : f32) outs(%e : !x) -> !x
  %x = linalg.conv_2d_nchw_fchw ins(%in, %w3 : !x, tensor<4x4x1x1xf32>) outs(%f : !x) -> !x
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] { ^bb0(%a: index, %b: index, %c: index, %d: index): tensor.yield %z : f32 } : !x to !p
  %eh = tensor.empty() : !h
  %fh = linalg.fill ins(%z : f32) outs(%eh : !h) -> !h
  %h = linalg.conv_2d_nchw_fchw ins(%p, %w1 : !p, tensor<64x4x3x3xf32>) outs(%fh : !h) -> !h
  %y = linalg.conv_2d_nchw_fchw ins(%h, %w2 : !h, tensor<4x64x1x1xf32>) outs(%f : !x) -> !x
  %s = linalg.add ins(%x, %y : !x, !x) outs(%e : !x) -> !x
  %eo = tensor.empty() : tensor<1x4xf32>
  %fo = linalg.fill ins(%z : f32) outs(%eo : tensor<1x4xf32>) -> tensor<1x4xf32>
  %m = linalg.reduce { arith.maximumf } ins(%s : !x) outs(%fo : tensor<1x4xf32>) dimensions = [2, 3]
  %mb = linalg.broadcast ins(%m : tensor<1x4xf32>) outs(%e : !x) dimensions = [2, 3]
  %d = linalg.sub ins(%s, %mb : !x, !x) outs(%e : !x) -> !x
  %o = linalg.reduce { arith.addf } ins(%d : !x) outs(%fo : tensor<1x4xf32>) dimensions = [2, 3]
  return %o : tensor<1x4xf32>
}
