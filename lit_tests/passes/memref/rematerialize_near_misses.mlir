// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --rematerialize | diff - %t
!buf = memref<4xf32>
!square = memref<4x4xf32>
memref.global constant @row : !buf = dense<[1.0, 2.0, 3.0, 4.0]>
func.func private @anything()

func.func @never_written(%out: !buf) {
  %a = memref.alloc() : !buf
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @stored_to_last(%x: f32, %i: index, %out: !buf) {
  %a = memref.alloc() : !buf
  memref.store %x, %a[%i] : !buf
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @filled_in_a_branch(%x: f32, %c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%a : !buf)
  }
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @filled_in_part(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %half = memref.subview %a[0] [2] [1] : !buf to memref<2xf32, strided<[1]>>
  linalg.fill ins(%x : f32) outs(%half : memref<2xf32, strided<[1]>>)
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @written_through_a_select(%x: f32, %i: index, %c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  %either = arith.select %c, %a, %out : !buf
  memref.store %x, %either[%i] : !buf
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @computed_with_and_not_copied(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.exp ins(%a : !buf) outs(%out : !buf)
  return
}

func.func @transposed() {
  %row = memref.get_global @row : !buf
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.broadcast ins(%row : !buf) outs(%a : !square) dimensions = [0]
  linalg.transpose ins(%a : !square) outs(%b : !square) permutation = [1, 0]
  return
}

func.func @a_sum_is_no_broadcast(%in: !square) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.reduce { arith.addf } ins(%in : !square) outs(%a : !buf) dimensions = [0]
  memref.copy %a, %b : !buf to !buf
  return
}

func.func @the_row_is_ours_and_changes(%x: f32) {
  %row = memref.alloca() : !buf
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.broadcast ins(%row : !buf) outs(%a : !square) dimensions = [0]
  linalg.fill ins(%x : f32) outs(%row : !buf)
  memref.copy %a, %b : !square to !square
  return
}

func.func @the_row_is_freed(%row: !buf) {
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.broadcast ins(%row : !buf) outs(%a : !square) dimensions = [0]
  memref.dealloc %row : !buf
  memref.copy %a, %b : !square to !square
  return
}

func.func @a_call_may_change_the_row(%row: !buf) {
  %a = memref.alloc() : !square
  %b = memref.alloc() : !square
  linalg.broadcast ins(%row : !buf) outs(%a : !square) dimensions = [0]
  call @anything() : () -> ()
  memref.copy %a, %b : !square to !square
  return
}
