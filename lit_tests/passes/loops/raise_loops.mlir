// RUN: bufplan-opt %s --raise-loops | FileCheck %s --implicit-check-not=affine.for --implicit-check-not=scf.for
// RUN: %check_results raise-loops

// CHECK-LABEL: @stencil
// CHECK: linalg.generic
// CHECK: arith.addf
func.func @stencil(%in: memref<10xf32> {llvm.noalias}, %out: memref<10xf32>) {
  affine.for %i = 1 to 9 {
    %left = affine.load %in[%i - 1] : memref<10xf32>
    %right = affine.load %in[%i + 1] : memref<10xf32>
    %sum = arith.addf %left, %right : f32
    affine.store %sum, %out[%i] : memref<10xf32>
  }
  return
}

// The start, the sum and the store each become an op. The terms keep their order.
// CHECK-LABEL: @carried_sum
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
// CHECK: arith.addf {{.*}} {in_order}
func.func @carried_sum(%in: memref<?x6xf32>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant 0.0 : f32
  %rows = memref.dim %in, %c0 : memref<?x6xf32>
  %out = memref.alloc(%rows) : memref<?xf32>
  scf.for %i = %c0 to %rows step %c1 {
    %total = scf.for %j = %c0 to %c6 step %c1 iter_args(%sum = %zero) -> f32 {
      %term = memref.load %in[%i, %j] : memref<?x6xf32>
      %more = arith.addf %sum, %term : f32
      scf.yield %more : f32
    }
    memref.store %total, %out[%i] : memref<?xf32>
  }
  return %out : memref<?xf32>
}

// CHECK-LABEL: @flat_subscripts
// CHECK: linalg.generic {{.*}} ins({{.*}} : memref<3x4xi32{{.*}} outs({{.*}} : memref<4x3xi32
func.func @flat_subscripts(%in: memref<12xi32> {llvm.noalias}, %out: memref<12xi32>) {
  affine.for %i = 0 to 3 {
    affine.for %j = 0 to 4 {
      %x = affine.load %in[4 * %i + %j] : memref<12xi32>
      affine.store %x, %out[3 * %j + %i] : memref<12xi32>
    }
  }
  return
}
