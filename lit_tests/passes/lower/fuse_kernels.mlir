// RUN: bufplan-opt %s --emit-kernels | FileCheck %s
// RUN: %check_results ''
!m = memref<7x7xf32>

// The bias, the product and the activation are one call.
// CHECK-LABEL: func.func @dense_layer
// CHECK: call @
// CHECK-NOT: call @
// CHECK: return
func.func @dense_layer(%x: !m, %w: !m, %bias: memref<7xf32>) -> !m {
  %y = memref.alloc() : !m
  linalg.broadcast ins(%bias : memref<7xf32>) outs(%y : !m) dimensions = [0]
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.square ins(%y : !m) outs(%y : !m)
  return %y : !m
}

// The finish may write elsewhere, in another order and type. The product is stored too, since it is read later.
// CHECK-LABEL: func.func @finish_elsewhere
// CHECK: call @
// CHECK-NOT: call @
// CHECK: return
func.func @finish_elsewhere(%x: !m, %w: !m, %scale: f32) -> (!m, memref<7x7xi32>) {
  %y = memref.alloc() : !m
  %z = memref.alloc() : memref<7x7xi32>
  linalg.fill ins(%scale : f32) outs(%y : !m)
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j, i)>], iterator_types = ["parallel", "parallel"]}
      ins(%y : !m) outs(%z : memref<7x7xi32>) {
  ^bb0(%a: f32, %_: i32):
    %large = arith.cmpf ogt, %a, %scale : f32
    %r = arith.extui %large : i1 to i32
    linalg.yield %r : i32
  }
  return %y, %z : !m, memref<7x7xi32>
}

// The finish sees the product under another shape, so the product's loop is split in two.
// CHECK-LABEL: func.func @reshaped
// CHECK: call @
// CHECK-NOT: call @
// CHECK: return
func.func @reshaped(%x: memref<12x7xf32>, %w: memref<7x16xf32>, %bias: memref<3xf32>) -> memref<3x4x16xf32> {
  %zero = arith.constant 0.0 : f32
  %y = memref.alloc() : memref<12x16xf32>
  linalg.fill ins(%zero : f32) outs(%y : memref<12x16xf32>)
  linalg.matmul ins(%x, %w : memref<12x7xf32>, memref<7x16xf32>) outs(%y : memref<12x16xf32>)
  %z = memref.expand_shape %y [[0, 1], [2]] output_shape [3, 4, 16] : memref<12x16xf32> into memref<3x4x16xf32>
  linalg.generic {indexing_maps = [affine_map<(b, i, j) -> (b)>, affine_map<(b, i, j) -> (b, i, j)>], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%bias : memref<3xf32>) outs(%z : memref<3x4x16xf32>) {
  ^bb0(%a: f32, %old: f32):
    %r = arith.addf %a, %old : f32
    linalg.yield %r : f32
  }
  return %z : memref<3x4x16xf32>
}

// A kernel has one finish.
// CHECK-LABEL: func.func @two_activations
// CHECK-COUNT-2: call @
// CHECK-NOT: call @
func.func @two_activations(%x: !m, %w: !m) -> !m {
  %y = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.square ins(%y : !m) outs(%y : !m)
  linalg.add ins(%y, %x : !m, !m) outs(%y : !m)
  return %y : !m
}

// CHECK-LABEL: func.func @in_a_loop
// CHECK: scf.for
// CHECK: call @
// CHECK-NOT: call @
// CHECK: return
func.func @in_a_loop(%x: !m, %n: index) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %y = memref.alloc() : !m
  scf.for %i = %c0 to %n step %c1 {
    linalg.fill ins(%one : f32) outs(%y : !m)
    linalg.matmul ins(%x, %x : !m, !m) outs(%y : !m)
    linalg.square ins(%y : !m) outs(%y : !m)
  }
  return %y : !m
}
