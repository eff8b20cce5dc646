// RUN: bufplan-opt %s --hoist-allocs=alignment=32 | FileCheck %s
// RUN: %check_results hoist-allocs,place-frees
!wide = memref<8xf32>
!narrow = memref<4xf32>

// CHECK-LABEL: @windows_take_turns
// CHECK: %[[HOST:.*]] = memref.alloc() {alignment = 32 : i64, {{.*}} : memref<8xf32>
// CHECK: memref.reinterpret_cast %[[HOST]] {{.*}} to memref<4xf32>
// CHECK: memref.alloc() {{.*}} : memref<8xf32>
// CHECK-NEXT: affine.for
// CHECK-NOT: memref.alloc
func.func @windows_take_turns(%io: !wide, %small: !narrow) {
  affine.for %trip = 0 to 3 {
    %a = memref.alloc() {bufplan.owned = array<i64: 0>} : !wide
    %b = memref.alloc() {bufplan.owned = array<i64: 0>} : !wide
    linalg.sqrt ins(%io : !wide) outs(%a : !wide)
    linalg.sqrt ins(%a : !wide) outs(%b : !wide)
    linalg.add ins(%a, %b : !wide, !wide) outs(%io : !wide)
    %c = memref.alloc() {bufplan.owned = array<i64: 0>} : !narrow
    linalg.sqrt ins(%small : !narrow) outs(%c : !narrow)
    linalg.add ins(%c, %small : !narrow, !narrow) outs(%small : !narrow)
  }
  return
}

// CHECK-LABEL: @carried_to_the_next_trip
// CHECK: affine.for
// CHECK-NEXT: memref.alloc
func.func @carried_to_the_next_trip(%in: memref<4x4xf32>, %out: memref<4x4xf32>) {
  %last = affine.for %trip = 0 to 3 iter_args(%old = %in) -> memref<4x4xf32> {
    %new = memref.alloc() {bufplan.owned = array<i64: 0>} : memref<4x4xf32>
    linalg.transpose ins(%old : memref<4x4xf32>) outs(%new : memref<4x4xf32>) permutation = [1, 0]
    affine.yield %new : memref<4x4xf32>
  }
  memref.copy %last, %out : memref<4x4xf32> to memref<4x4xf32>
  return
}

// CHECK-LABEL: @grows_with_the_trips
// CHECK: affine.for
// CHECK-NEXT: memref.alloc
func.func @grows_with_the_trips(%out: !wide, %x: f32) {
  affine.for %trip = 1 to 8 {
    %t = memref.alloc(%trip) {bufplan.owned = array<i64: 0>} : memref<?xf32>
    linalg.fill ins(%x : f32) outs(%t : memref<?xf32>)
    %y = affine.load %t[%trip - 1] : memref<?xf32>
    affine.store %y, %out[%trip] : !wide
  }
  return
}
