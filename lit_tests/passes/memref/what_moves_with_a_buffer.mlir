// A buffer that moves keeps its alignment, its pin and its memory space.
// RUN: bufplan-opt %s --bufplan-plan | FileCheck %s
// RUN: %check_results bufplan-optimize
!buf = memref<16xf32>
!padded = memref<18xf32>
!inner = memref<16xf32, strided<[1], offset: 1>>

// CHECK-LABEL: @aligned_load_stays_out_of_the_padding
// CHECK: memref.copy
func.func @aligned_load_stays_out_of_the_padding(%x: f32, %in: !buf) -> (!padded, f32) {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() {alignment = 64} : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %first = memref.load %a[%c0] {alignment = 64} : !buf
  %p = memref.alloc() : !padded
  linalg.fill ins(%x : f32) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p, %first : !padded, f32
}

func.func private @plain_first(%a: !buf) -> f32 {
  %c0 = arith.constant 0 : index
  %v = memref.load %a[%c0] : !buf
  return %v : f32
}

func.func private @aligned_first(%a: !buf) -> f32 {
  %aligned = memref.assume_alignment %a, 64 : !buf
  %v = call @plain_first(%aligned) : (!buf) -> f32
  return %v : f32
}

// CHECK-LABEL: @borrows_the_result
// CHECK-NOT: memref<64xi8>
// CHECK: result
// CHECK-NOT: "bufplan.arena"
func.func @borrows_the_result(%in: !buf) -> !padded {
  %a = memref.alloc() {alignment = 64} : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %v = call @plain_first(%a) : (!buf) -> f32
  %r = memref.alloc() : !padded
  linalg.fill ins(%v : f32) outs(%r : !padded)
  return %r : !padded
}

// CHECK-LABEL: @callee_relies_on_the_alignment
// CHECK-NOT: result
// CHECK: memref<64xi8>
func.func @callee_relies_on_the_alignment(%in: !buf) -> !padded {
  %a = memref.alloc() {alignment = 64} : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %v = call @aligned_first(%a) : (!buf) -> f32
  %r = memref.alloc() : !padded
  linalg.fill ins(%v : f32) outs(%r : !padded)
  return %r : !padded
}

func.func private @with_scratch(%in: !buf) -> f32 {
  %a = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %v = call @plain_first(%a) : (!buf) -> f32
  return %v : f32
}

// The callee's arena is bytes, and holds floats.
// CHECK-LABEL: @floats_stay_out_of_a_result_of_bytes
// CHECK-NOT: result
// CHECK: call @with_scratch
func.func @floats_stay_out_of_a_result_of_bytes(%in: !buf) -> memref<256xi8> {
  %v = call @with_scratch(%in) : (!buf) -> f32
  %byte = arith.fptosi %v : f32 to i8
  %r = memref.alloc() : memref<256xi8>
  linalg.fill ins(%byte : i8) outs(%r : memref<256xi8>)
  return %r : memref<256xi8>
}

// Both have elements of eight bytes.
// CHECK-LABEL: @doubles_stay_out_of_a_complex_result
// CHECK-NOT: result
// CHECK: return
!complex = memref<16xcomplex<f32>>
func.func @doubles_stay_out_of_a_complex_result(%x: f64, %i: index) -> !complex {
  %a = memref.alloc() : memref<8xf64>
  linalg.fill ins(%x : f64) outs(%a : memref<8xf64>)
  %v = memref.load %a[%i] : memref<8xf64>
  %f = arith.truncf %v : f64 to f32
  %z = complex.create %f, %f : complex<f32>
  %r = memref.alloc() : !complex
  linalg.fill ins(%z : complex<f32>) outs(%r : !complex)
  return %r : !complex
}

// CHECK-LABEL: @posts
// CHECK-NOT: bufplan.slot
// CHECK: linalg.fill
func.func private @posts(%x: f32) {
  %mailbox = memref.alloc() {bufplan.offset = 256} : !buf
  linalg.fill ins(%x : f32) outs(%mailbox : !buf)
  memref.dealloc %mailbox : !buf
  return
}

// CHECK-LABEL: @a_callees_pin_counts_from_our_arena
// CHECK: %[[MAILBOX:.*]] = "bufplan.slot"({{.*}} offset = 256 {{.*}} -> memref<16xf32>
// CHECK-NEXT: call @posts(%{{.*}}, %[[MAILBOX]])
func.func @a_callees_pin_counts_from_our_arena(%in: !buf, %x: f32) {
  %a = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  call @posts(%x) : (f32) -> ()
  linalg.add ins(%a, %in : !buf, !buf) outs(%in : !buf)
  return
}

// CHECK-LABEL: @a_copy_between_spaces_stays
// CHECK: memref.copy {{.*}} memref<16xf32, 1>
func.func @a_copy_between_spaces_stays(%in: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : memref<16xf32, 1>
  linalg.square ins(%in : !buf) outs(%a : !buf)
  memref.copy %a, %b : !buf to memref<16xf32, 1>
  linalg.add ins(%b, %in : memref<16xf32, 1>, !buf) outs(%in : !buf)
  return
}
