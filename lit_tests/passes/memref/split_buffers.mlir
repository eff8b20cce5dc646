// RUN: bufplan-opt %s --split-buffers | FileCheck %s --implicit-check-not=memref.alloc
// RUN: %check_results split-buffers
!buf = memref<16xf32>

// CHECK-LABEL: @two_lives
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: memref.dealloc %[[A]]
// CHECK: %[[B:.*]] = memref.alloc
// CHECK: linalg.square {{.*}} outs(%[[B]] :
// CHECK: memref.dealloc %[[B]]
func.func @two_lives(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  return
}

// CHECK-LABEL: @partial_or_conditional_write
// CHECK: memref.alloc
func.func @partial_or_conditional_write(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  memref.copy %out, %a : !buf to !buf
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  %half = memref.subview %a[0] [8] [1] : !buf to memref<8xf32, strided<[1]>>
  linalg.fill ins(%x : f32) outs(%half : memref<8xf32, strided<[1]>>)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%a : !buf)
  }
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @read_in_the_next_iteration
// CHECK: memref.alloc
func.func @read_in_the_next_iteration(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
    memref.copy %out, %a : !buf to !buf
  }
  return
}

// CHECK-LABEL: @no_view_is_made_inside_a_mask
// CHECK-COUNT-2: memref.alloc
!any = memref<?xf32>
func.func @no_view_is_made_inside_a_mask(%n: index, %x: f32, %out: !buf) -> f32 {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : !buf
  %view = memref.cast %a : !buf to !any
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.square ins(%out : !buf) outs(%a : !buf)
  %mask = vector.create_mask %n : vector<4xi1>
  %v = vector.mask %mask { vector.transfer_read %view[%c0], %x {in_bounds = [true]} : !any, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  %sum = vector.reduction <add>, %v : vector<4xf32> into f32
  return %sum : f32
}

// Made again for the second life, the reshape would read the changed shape.
// CHECK-LABEL: @reshape_reads_its_shape_once
// CHECK: memref.alloc()
// CHECK: memref.alloca
func.func @reshape_reads_its_shape_once(%x: f32, %out: !buf) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %a = memref.alloc() : !buf
  %shape = memref.alloca() : memref<2xindex>
  memref.store %c2, %shape[%c0] : memref<2xindex>
  memref.store %c8, %shape[%c1] : memref<2xindex>
  %view = memref.reshape %a(%shape) : (!buf, memref<2xindex>) -> memref<?x?xf32>
  memref.store %c2, %shape[%c1] : memref<2xindex>
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.square ins(%out : !buf) outs(%a : !buf)
  %v = memref.load %view[%c1, %c0] : memref<?x?xf32>
  return %v : f32
}
