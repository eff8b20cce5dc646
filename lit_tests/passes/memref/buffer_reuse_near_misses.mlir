// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --buffer-reuse | diff - %t
!buf = memref<f32>
func.func private @keep(!buf)
func.func private @free(%a: !buf) {
  memref.dealloc %a : !buf
  return
}

func.func @captured(%x: f32) {
  %a = memref.alloc() : !buf
  call @keep(%a) : (!buf) -> ()
  %b = memref.alloc() : !buf
  memref.store %x, %b[] : !buf
  return
}

func.func @pinned(%x: f32) {
  %a = memref.alloc() : !buf
  memref.store %x, %a[] : !buf
  %b = memref.alloc() {bufplan.offset = 64} : !buf
  memref.store %x, %b[] : !buf
  return
}

func.func @freed_by_a_callee(%x: f32) {
  %a = memref.alloc() : !buf
  call @free(%a) : (!buf) -> ()
  %b = memref.alloc() : !buf
  call @free(%b) : (!buf) -> ()
  return
}

func.func @freed_in_a_branch(%x: f32, %c: i1) {
  %a = memref.alloc() : !buf
  scf.if %c {
    memref.dealloc %a : !buf
  }
  %b = memref.alloc() : !buf
  memref.store %x, %b[] : !buf
  memref.dealloc %b : !buf
  return
}

func.func @freed_through_a_select(%x: f32, %c: i1, %other: !buf) {
  %a = memref.alloc() : !buf
  %either = arith.select %c, %a, %other : !buf
  memref.dealloc %either : !buf
  %b = memref.alloc() : !buf
  memref.store %x, %b[] : !buf
  memref.dealloc %b : !buf
  return
}
