// A buffer that is put together of another's parts, each at the place that it had, is that other one.
// RUN: bufplan-opt %s --eliminate-copies | FileCheck %s
// RUN: %check_results eliminate-copies
!whole = memref<8xf32>
!low = memref<4xf32, strided<[1]>>
!high = memref<4xf32, strided<[1], offset: 4>>

// CHECK-LABEL: @each_at_its_place
// CHECK: memref.alloc
// CHECK-NOT: {{memref.alloc|\.copy}}
func.func @each_at_its_place(%in: !whole, %out: !whole) {
  %a = memref.alloc() : !whole
  linalg.square ins(%in : !whole) outs(%a : !whole)
  %b = memref.alloc() : !whole
  %a0 = memref.subview %a[0] [4] [1] : !whole to !low
  %a1 = memref.subview %a[4] [4] [1] : !whole to !high
  %b0 = memref.subview %b[0] [4] [1] : !whole to !low
  %b1 = memref.subview %b[4] [4] [1] : !whole to !high
  memref.copy %a0, %b0 : !low to !low
  memref.copy %a1, %b1 : !high to !high
  linalg.square ins(%b : !whole) outs(%out : !whole)
  return
}

// CHECK-LABEL: @the_old_one_is_read_after_the_new_one_changes
// CHECK-COUNT-2: memref.alloc
func.func @the_old_one_is_read_after_the_new_one_changes(%in: !whole, %out: !whole) {
  %a = memref.alloc() : !whole
  linalg.square ins(%in : !whole) outs(%a : !whole)
  %b = memref.alloc() : !whole
  %a0 = memref.subview %a[0] [4] [1] : !whole to !low
  %a1 = memref.subview %a[4] [4] [1] : !whole to !high
  %b0 = memref.subview %b[0] [4] [1] : !whole to !low
  %b1 = memref.subview %b[4] [4] [1] : !whole to !high
  memref.copy %a0, %b0 : !low to !low
  linalg.square ins(%a1 : !high) outs(%b1 : !high)
  linalg.add ins(%a, %b : !whole, !whole) outs(%out : !whole)
  return
}

// CHECK-LABEL: @the_old_one_changes
// CHECK-COUNT-2: memref.alloc
func.func @the_old_one_changes(%in: !whole, %out: !whole) {
  %a = memref.alloc() : !whole
  linalg.square ins(%in : !whole) outs(%a : !whole)
  %b = memref.alloc() : !whole
  %a0 = memref.subview %a[0] [4] [1] : !whole to !low
  %a1 = memref.subview %a[4] [4] [1] : !whole to !high
  %b0 = memref.subview %b[0] [4] [1] : !whole to !low
  %b1 = memref.subview %b[4] [4] [1] : !whole to !high
  memref.copy %a0, %b0 : !low to !low
  memref.copy %a1, %b1 : !high to !high
  linalg.square ins(%a : !whole) outs(%a : !whole)
  linalg.add ins(%a, %b : !whole, !whole) outs(%out : !whole)
  return
}
