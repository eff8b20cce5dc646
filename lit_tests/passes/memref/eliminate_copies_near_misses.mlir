// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --eliminate-copies | diff - %t
// RUN: bufplan-opt %s --assign-layouts | diff - %t
!buf = memref<16xf32>
!padded = memref<18xf32>
!inner = memref<16xf32, strided<[1], offset: 1>>
func.func private @anything()

func.func @both_are_returned(%in: !buf) -> (!buf, !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  memref.copy %a, %b : !buf to !buf
  return %a, %b : !buf, !buf
}

func.func @an_argument_changes_under_its_copy(%io: !buf, %out: !buf, %x: f32) {
  %b = memref.alloc() : !buf
  memref.copy %io, %b : !buf to !buf
  linalg.fill ins(%x : f32) outs(%io : !buf)
  linalg.exp ins(%b : !buf) outs(%out : !buf)
  return
}

func.func @another_argument_may_be_the_same(%in: !buf, %other: !buf, %x: f32, %i: index) -> f32 {
  %b = memref.alloc() : !buf
  memref.copy %in, %b : !buf to !buf
  linalg.fill ins(%x : f32) outs(%other : !buf)
  %v = memref.load %b[%i] : !buf
  return %v : f32
}

func.func @a_call_may_change_the_argument(%in: !buf, %i: index) -> f32 {
  %b = memref.alloc() : !buf
  memref.copy %in, %b : !buf to !buf
  call @anything() : () -> ()
  %v = memref.load %b[%i] : !buf
  return %v : f32
}

func.func @a_stack_buffer_changes_under_its_copy(%x: f32, %i: index) -> f32 {
  %a = memref.alloca() : !buf
  %b = memref.alloc() : !buf
  memref.copy %a, %b : !buf to !buf
  memref.store %x, %a[%i] : !buf
  %v = memref.load %b[%i] : !buf
  return %v : f32
}

func.func @the_copy_of_an_argument_is_written(%in: !buf, %x: f32, %i: index) -> f32 {
  %b = memref.alloc() : !buf
  memref.copy %in, %b : !buf to !buf
  memref.store %x, %b[%i] : !buf
  %v = memref.load %b[%i] : !buf
  return %v : f32
}

func.func @the_copy_of_an_argument_had_a_life_before(%in: !buf, %x: f32, %i: index) -> f32 {
  %b = memref.alloc() : !buf
  memref.store %x, %b[%i] : !buf
  memref.copy %in, %b : !buf to !buf
  %v = memref.load %b[%i] : !buf
  return %v : f32
}

func.func @the_copy_of_an_argument_is_part_of_more(%in: !buf, %i: index) -> f32 {
  %p = memref.alloc() : !padded
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %in, %inner : !buf to !inner
  %v = memref.load %p[%i] : !padded
  return %v : f32
}

func.func private @first(%a: !buf) -> f32 {
  %c0 = arith.constant 0 : index
  %v = memref.load %a[%c0] : !buf
  return %v : f32
}

func.func @a_call_needs_the_layout(%in: !buf) -> (!padded, f32) {
  %a = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %v = call @first(%a) : (!buf) -> f32
  %p = memref.alloc() : !padded
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p, %v : !padded, f32
}

func.func @the_padding_is_computed_too_late(%in: !buf, %i: index) -> !padded {
  %a = memref.alloc() : !buf
  %p = memref.alloc() : !padded
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %x = memref.load %a[%i] : !buf
  linalg.fill ins(%x : f32) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p : !padded
}

func.func @the_padding_is_no_fill(%in: !buf, %border: !padded) -> !padded {
  %a = memref.alloc() : !buf
  %p = memref.alloc() : !padded
  linalg.square ins(%in : !buf) outs(%a : !buf)
  linalg.exp ins(%border : !padded) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p : !padded
}

func.func @the_fill_is_in_a_branch(%in: !buf, %x: f32, %c: i1) -> !padded {
  %a = memref.alloc() : !buf
  %p = memref.alloc() : !padded
  linalg.square ins(%in : !buf) outs(%a : !buf)
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%p : !padded)
  }
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p : !padded
}

func.func @the_fill_is_read_before_the_copy(%in: !buf, %x: f32, %i: index) -> (!padded, f32) {
  %a = memref.alloc() : !buf
  %p = memref.alloc() : !padded
  linalg.square ins(%in : !buf) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%p : !padded)
  %v = memref.load %p[%i] : !padded
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p, %v : !padded, f32
}

!edge = memref<1xf32, strided<[1]>>
func.func @the_border_is_read_before_the_fill(%in: !buf, %x: f32, %out: !edge) -> !padded {
  %a = memref.alloc() : !buf
  %p = memref.alloc() : !padded
  %edge = memref.subview %p[0] [1] [1] : !padded to !edge
  linalg.square ins(%in : !buf) outs(%a : !buf)
  linalg.exp ins(%edge : !edge) outs(%out : !edge)
  linalg.fill ins(%x : f32) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %a, %inner : !buf to !inner
  return %p : !padded
}

func.func @only_part_of_the_source_is_copied(%in: !padded) -> !buf {
  %p = memref.alloc() : !padded
  %b = memref.alloc() : !buf
  linalg.square ins(%in : !padded) outs(%p : !padded)
  %inner = memref.subview %p[1] [16] [1] : !padded to !inner
  memref.copy %inner, %b : !inner to !buf
  return %b : !buf
}

func.func @a_broadcast(%in: !buf) -> memref<2x16xf32> {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : memref<2x16xf32>
  linalg.square ins(%in : !buf) outs(%a : !buf)
  linalg.broadcast ins(%a : !buf) outs(%b : memref<2x16xf32>) dimensions = [0]
  return %b : memref<2x16xf32>
}

func.func @a_copy_within_one_buffer(%i: index) -> f32 {
  %a = memref.alloc() : memref<4x4xf32>
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%a : memref<4x4xf32>) permutation = [1, 0]
  %v = memref.load %a[%i, %i] : memref<4x4xf32>
  return %v : f32
}

func.func @dynamic_source_changes_while_its_copy_lives(%io: memref<?xf32>, %n: index) {
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  linalg.square ins(%io : memref<?xf32>) outs(%a : memref<?xf32>)
  memref.copy %a, %b : memref<?xf32> to memref<?xf32>
  linalg.negf ins(%io : memref<?xf32>) outs(%a : memref<?xf32>)
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%io : memref<?xf32>)
  return
}

func.func @copy_is_measured_before_its_source_exists(%wide: memref<8xf32>, %io: memref<4xf32>) -> index {
  %c0 = arith.constant 0 : index
  %b = memref.alloc() : memref<4xf32>
  %size = memref.dim %b, %c0 : memref<4xf32>
  %part = memref.subview %wide[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  memref.copy %part, %b : memref<4xf32, strided<[1], offset: 4>> to memref<4xf32>
  %first = memref.load %b[%c0] : memref<4xf32>
  memref.store %first, %io[%c0] : memref<4xf32>
  return %size : index
}

func.func @destination_is_sized_after_the_source_is_written(%io: memref<4xf32>, %sizes: memref<index>) -> memref<?xf32> {
  %a = memref.alloc() : memref<4xf32>
  linalg.square ins(%io : memref<4xf32>) outs(%a : memref<4xf32>)
  %n = memref.load %sizes[] : memref<index>
  %b = memref.alloc(%n) : memref<?xf32>
  %head = memref.subview %b[0] [4] [1] : memref<?xf32> to memref<4xf32, strided<[1]>>
  memref.copy %a, %head : memref<4xf32> to memref<4xf32, strided<[1]>>
  return %b : memref<?xf32>
}

func.func @the_size_of_the_home_is_loaded_too_late(%in: memref<4xf32>, %sizes: memref<index>) -> f32 {
  %c4 = arith.constant 4 : index
  %a = memref.alloc() : memref<4xf32>
  linalg.square ins(%in : memref<4xf32>) outs(%a : memref<4xf32>)
  %more = memref.load %sizes[] : memref<index>
  %n = arith.addi %more, %c4 : index
  %home = memref.alloc(%n) : memref<?xf32>
  %part = memref.subview %home[1] [4] [1] : memref<?xf32> to memref<4xf32, strided<[1], offset: 1>>
  memref.copy %a, %part : memref<4xf32> to memref<4xf32, strided<[1], offset: 1>>
  %v = memref.load %home[%c4] : memref<?xf32>
  return %v : f32
}

func.func @the_place_is_loaded_too_late(%in: memref<4xf32>, %places: memref<index>) -> f32 {
  %home = memref.alloc() : memref<8xf32>
  %a = memref.alloc() : memref<4xf32>
  linalg.square ins(%in : memref<4xf32>) outs(%a : memref<4xf32>)
  %at = memref.load %places[] : memref<index>
  %part = memref.subview %home[%at] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: ?>>
  memref.copy %a, %part : memref<4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %v = memref.load %home[%at] : memref<8xf32>
  return %v : f32
}

func.func @an_assertion_guards_the_place(%in: memref<4xf32>, %at: index) -> f32 {
  %c5 = arith.constant 5 : index
  %home = memref.alloc() : memref<8xf32>
  %a = memref.alloc() : memref<4xf32>
  linalg.square ins(%in : memref<4xf32>) outs(%a : memref<4xf32>)
  %ok = arith.cmpi ult, %at, %c5 : index
  cf.assert %ok, "too far"
  %part = memref.subview %home[%at] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: ?>>
  memref.copy %a, %part : memref<4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %v = memref.load %home[%at] : memref<8xf32>
  return %v : f32
}

func.func @a_loop_reads_its_state_across_its_writes(%in: memref<4x4xf32>, %n: index) -> memref<4x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : memref<4x4xf32>
  linalg.square ins(%in : memref<4x4xf32>) outs(%first : memref<4x4xf32>)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> memref<4x4xf32> {
    %new = memref.alloc() : memref<4x4xf32>
    linalg.transpose ins(%state : memref<4x4xf32>) outs(%new : memref<4x4xf32>) permutation = [1, 0]
    scf.yield %new : memref<4x4xf32>
  }
  return %last : memref<4x4xf32>
}

func.func @the_first_state_is_read_after_the_loop(%in: memref<4xf32>, %n: index) -> memref<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : memref<4xf32>
  linalg.square ins(%in : memref<4xf32>) outs(%first : memref<4xf32>)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%state = %first) -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    linalg.add ins(%state, %in : memref<4xf32>, memref<4xf32>) outs(%new : memref<4xf32>)
    scf.yield %new : memref<4xf32>
  }
  linalg.sub ins(%last, %first : memref<4xf32>, memref<4xf32>) outs(%in : memref<4xf32>)
  return %in : memref<4xf32>
}
