// In each function, one thing keeps the result from serving as scratch.
// RUN: bufplan-opt %s --plan-memory=borrow-results --verify-plan | FileCheck %s --implicit-check-not=", result"
!small = memref<4xf32>
!buf = memref<64xf32>
func.func private @keep(!buf)

// CHECK-LABEL: @still_live
func.func @still_live(%x: f32) -> !buf {
  %t = memref.alloc() : !small
  %r = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%t : !small)
  linalg.fill ins(%x : f32) outs(%r : !buf)
  linalg.exp ins(%t : !small) outs(%t : !small)
  return %r : !buf
}

func.func @pinned(%x: f32) -> !buf {
  %t = memref.alloc() {bufplan.offset = 64} : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  return %r : !buf
}

func.func @of_dynamic_size(%x: f32, %n: index) -> memref<4096xf32> {
  %t = memref.alloc(%n) : memref<?xf32>
  linalg.fill ins(%x : f32) outs(%t : memref<?xf32>)
  %r = memref.alloc() : memref<4096xf32>
  return %r : memref<4096xf32>
}

func.func @rotating(%x: f32, %n: index, %first: !small) -> !buf {
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> !small {
    %t = memref.alloc() : !small
    linalg.exp ins(%old : !small) outs(%t : !small)
    scf.yield %t : !small
  }
  %r = memref.alloc() : !buf
  return %r : !buf
}

func.func @in_another_space(%x: f32) -> !buf {
  %t = memref.alloc() : memref<4xf32, 1>
  linalg.fill ins(%x : f32) outs(%t : memref<4xf32, 1>)
  %r = memref.alloc() : !buf
  return %r : !buf
}

func.func @more_aligned(%x: f32) -> !buf {
  %t = memref.alloc() {alignment = 128} : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  return %r : !buf
}

func.func @its_address_is_taken(%x: f32, %n: index) -> (!buf, i1) {
  %t = memref.alloc() : !small
  %address = memref.extract_aligned_pointer_as_index %t : !small -> index
  %same = arith.cmpi eq, %address, %n : index
  %r = memref.alloc() : !buf
  return %r, %same : !buf, i1
}

func.func @the_result_is_captured(%x: f32) -> !buf {
  %t = memref.alloc() : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  call @keep(%r) : (!buf) -> ()
  return %r : !buf
}

func.func @the_result_may_be_freed(%x: f32, %c: i1) -> !buf {
  %t = memref.alloc() : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  scf.if %c {
    memref.dealloc %r : !buf
  }
  return %r : !buf
}

func.func @the_result_may_be_another(%x: f32, %c: i1, %other: !buf) -> !buf {
  %t = memref.alloc() : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  %either = arith.select %c, %r, %other : !buf
  return %either : !buf
}

func.func @another_path_returns_another(%x: f32, %c: i1, %other: !buf) -> !buf {
  %t = memref.alloc() : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !buf
  cf.cond_br %c, ^ours, ^theirs
^ours:
  return %r : !buf
^theirs:
  return %other : !buf
}

!spaced = memref<64xf32, strided<[2]>>
func.func @the_result_is_strided(%x: f32) -> !spaced {
  %t = memref.alloc() : !small
  linalg.fill ins(%x : f32) outs(%t : !small)
  %r = memref.alloc() : !spaced
  return %r : !spaced
}
