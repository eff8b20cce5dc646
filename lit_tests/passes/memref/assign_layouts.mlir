// RUN: bufplan-opt %s --assign-layouts | FileCheck %s
// RUN: %check_results assign-layouts
!wide = memref<2x3xf32>
!tall = memref<3x2xf32>

// CHECK-LABEL: @argument_is_viewed
// CHECK-NEXT: %[[VIEW:.*]] = memref.reinterpret_cast %arg0 to offset: [0], sizes: [3, 2], strides: [1, 3]
// CHECK: linalg.square ins(%[[VIEW]] :
func.func @argument_is_viewed(%in: !wide) -> !tall {
  %t = memref.alloc() : !tall
  %out = memref.alloc() : !tall
  linalg.transpose ins(%in : !wide) outs(%t : !tall) permutation = [1, 0]
  linalg.square ins(%t : !tall) outs(%out : !tall)
  return %out : !tall
}

// CHECK-LABEL: @producer_writes_transposed
// CHECK-NOT: linalg.transpose
func.func @producer_writes_transposed(%in: !wide) -> !tall {
  %a = memref.alloc() : !wide
  %out = memref.alloc() : !tall
  linalg.square ins(%in : !wide) outs(%a : !wide)
  linalg.transpose ins(%a : !wide) outs(%out : !tall) permutation = [1, 0]
  return %out : !tall
}

// %out may be the same memory as %in.
// CHECK-LABEL: @source_may_change
// CHECK: linalg.transpose
func.func @source_may_change(%in: !wide, %out: !tall) {
  %t = memref.alloc() : !tall
  linalg.transpose ins(%in : !wide) outs(%t : !tall) permutation = [1, 0]
  linalg.square ins(%t : !tall) outs(%out : !tall)
  return
}

// CHECK-LABEL: @reshape_conflicts
// CHECK: linalg.transpose
func.func @reshape_conflicts(%in: !wide) -> memref<6xf32> {
  %t = memref.alloc() : !tall
  %out = memref.alloc() : memref<6xf32>
  linalg.transpose ins(%in : !wide) outs(%t : !tall) permutation = [1, 0]
  %flat = memref.collapse_shape %t [[0, 1]] : !tall into memref<6xf32>
  linalg.square ins(%flat : memref<6xf32>) outs(%out : memref<6xf32>)
  return %out : memref<6xf32>
}

// CHECK-LABEL: @dynamic_square
// CHECK: linalg.square {{.*}} outs({{.*}} strided<[1, ?]>>)
// CHECK-NOT: linalg.transpose
func.func @dynamic_square(%io: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %io, %c0 : memref<?x?xf32>
  %a = memref.alloc(%n, %n) : memref<?x?xf32>
  %b = memref.alloc(%n, %n) : memref<?x?xf32>
  linalg.square ins(%io : memref<?x?xf32>) outs(%a : memref<?x?xf32>)
  linalg.transpose ins(%a : memref<?x?xf32>) outs(%b : memref<?x?xf32>) permutation = [1, 0]
  memref.copy %b, %io : memref<?x?xf32> to memref<?x?xf32>
  return
}
