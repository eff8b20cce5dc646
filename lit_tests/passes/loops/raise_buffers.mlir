// RUN: bufplan-opt %s --raise-buffers | FileCheck %s
// RUN: %check_results raise-buffers,bufplan-optimize{raise-loops=false}
!buf = memref<8xf32>

// CHECK-LABEL: @temporary
// CHECK-NOT: memref.alloc
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<8xf32>)
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<8xf32>)
// CHECK: bufferization.materialize_in_destination {{.*}} %arg1
func.func @temporary(%in: !buf, %out: !buf {llvm.noalias}) {
  %t = memref.alloc() : !buf
  linalg.sqrt ins(%in : !buf) outs(%t : !buf)
  linalg.add ins(%t, %in : !buf, !buf) outs(%out : !buf)
  memref.dealloc %t : !buf
  return
}

// CHECK-LABEL: @result_may_overlap_the_input
// CHECK: linalg.sqrt {{.*}} outs(%arg1 : memref<8xf32>)
func.func @result_may_overlap_the_input(%in: !buf, %out: !buf) -> !buf {
  %t = memref.alloc() : !buf
  linalg.sqrt ins(%in : !buf) outs(%t : !buf)
  linalg.sqrt ins(%t : !buf) outs(%out : !buf)
  linalg.add ins(%t, %in : !buf, !buf) outs(%t : !buf)
  return %t : !buf
}

// A tensor that stands for the argument would change with it.
// CHECK-LABEL: @copy_of_what_changes
func.func @copy_of_what_changes(%io: !buf, %x: f32) -> !buf {
  %old = memref.alloc() : !buf
  %sum = memref.alloc() : !buf
  memref.copy %io, %old : !buf to !buf
  linalg.fill ins(%x : f32) outs(%io : !buf)
  linalg.add ins(%old, %io : !buf, !buf) outs(%sum : !buf)
  memref.dealloc %old : !buf
  return %sum : !buf
}

// Each iteration reads what the last has written.
// CHECK-LABEL: @operands_overlap
// CHECK: linalg.add {{.*}} outs({{.*}} : memref<7xf32, strided<[1], offset: 1>>)
func.func @operands_overlap(%in: !buf) -> !buf {
  %t = memref.alloc() : !buf
  linalg.sqrt ins(%in : !buf) outs(%t : !buf)
  %front = memref.subview %t[0] [7] [1] : !buf to memref<7xf32, strided<[1]>>
  %back = memref.subview %t[1] [7] [1] : !buf to memref<7xf32, strided<[1], offset: 1>>
  linalg.add ins(%front, %back : memref<7xf32, strided<[1]>>, memref<7xf32, strided<[1], offset: 1>>)
    outs(%back : memref<7xf32, strided<[1], offset: 1>>)
  return %t : !buf
}

// CHECK-LABEL: @reached_by_a_select
// CHECK-NOT: tensor
// CHECK: return
func.func @reached_by_a_select(%in: !buf, %flag: i1, %x: f32) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %either = arith.select %flag, %a, %b : !buf
  linalg.sqrt ins(%in : !buf) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%either : !buf)
  return %a : !buf
}
