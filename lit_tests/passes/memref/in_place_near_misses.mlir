// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --in-place | diff - %t
!buf = memref<16xf32>
!dyn = memref<?xf32>
!half = memref<8xf32, strided<[1]>>
#id = affine_map<(i) -> (i)>
func.func private @keep(!buf)

func.func @reads_its_output(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%a : !buf) outs(%b : !buf) {
  ^bb0(%x: f32, %o: f32):
    %r = arith.addf %x, %o : f32
    linalg.yield %r : f32
  }
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @has_two_outputs(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.generic {indexing_maps = [#id, #id, #id], iterator_types = ["parallel"]} ins(%a : !buf) outs(%b, %a : !buf, !buf) {
  ^bb0(%x: f32, %o: f32, %p: f32):
    %r = arith.negf %x : f32
    linalg.yield %r, %x : f32, f32
  }
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @loads_its_input_in_its_body(%io: !buf, %i: index) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.map ins(%a : !buf) outs(%b : !buf) (%x: f32, %o: f32) {
    %y = memref.load %a[%i] : !buf
    %r = arith.addf %x, %y : f32
    linalg.yield %r : f32
  }
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @loads_its_output_in_its_body(%io: !buf, %i: index) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.map ins(%a : !buf) outs(%b : !buf) (%x: f32, %o: f32) {
    %y = memref.load %b[%i] : !buf
    linalg.yield %y : f32
  }
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @input_is_captured(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  call @keep(%a) : (!buf) -> ()
  linalg.square ins(%a : !buf) outs(%b : !buf)
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @input_is_read_through_a_select(%io: !buf, %c: i1) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %either = arith.select %c, %a, %io : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.square ins(%a : !buf) outs(%b : !buf)
  linalg.add ins(%b, %either : !buf, !buf) outs(%io : !buf)
  return
}

func.func @addresses_are_compared(%io: !buf, %out: memref<i1>) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %p = memref.extract_aligned_pointer_as_index %a : !buf -> index
  %q = memref.extract_aligned_pointer_as_index %b : !buf -> index
  %same = arith.cmpi eq, %p, %q : index
  memref.store %same, %out[] : memref<i1>
  linalg.square ins(%a : !buf) outs(%b : !buf)
  return
}

// Both have elements outside the op, which would meet.
func.func @halves(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %from = memref.subview %a[0] [8] [1] : !buf to !half
  %to = memref.subview %b[0] [8] [1] : !buf to !half
  memref.copy %io, %a : !buf to !buf
  linalg.square ins(%from : !half) outs(%to : !half)
  memref.copy %b, %io : !buf to !buf
  return
}

func.func @input_is_read_in_the_next_block(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %io, %a : !buf to !buf
  linalg.square ins(%a : !buf) outs(%b : !buf)
  memref.copy %b, %io : !buf to !buf
  cf.br ^next
^next:
  memref.copy %a, %io : !buf to !buf
  return
}

func.func @dynamic_reads_its_output(%io: !dyn, %n: index) {
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%a : !dyn) outs(%b : !dyn) {
  ^bb0(%x: f32, %o: f32):
    linalg.yield %o : f32
  }
  return
}

func.func @dynamic_partial_write(%n: index, %m: index) {
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%m) : !dyn
  %length = memref.alloca() : memref<4xi8>
  linalg.generic {indexing_maps = [affine_map<(i) -> (2 * i)>, #id, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
      ins(%a, %length : !dyn, memref<4xi8>) outs(%b : !dyn) {
  ^bb0(%x: f32, %unread: i8, %o: f32):
    linalg.yield %x : f32
  }
  return
}

func.func @dynamic_output_is_used_before(%io: !dyn, %n: index) {
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  memref.copy %io, %a : !dyn to !dyn
  linalg.exp ins(%io : !dyn) outs(%b : !dyn)
  linalg.square ins(%a : !dyn) outs(%b : !dyn)
  return
}

func.func @dynamic_input_is_needed_by_the_next_trip(%n: index) {
  %a = memref.alloc(%n) : !dyn
  scf.for %i = %n to %n step %n {
    %b = memref.alloc(%n) : !dyn
    linalg.square ins(%a : !dyn) outs(%b : !dyn)
  }
  return
}

func.func @dynamic_input_lives_on(%io: !dyn, %may_overlap: !dyn, %n: index) {
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  linalg.square ins(%a : !dyn) outs(%b : !dyn)
  linalg.add ins(%a, %b : !dyn, !dyn) outs(%io : !dyn)
  return
}

func.func @dynamic_input_is_in_another_space(%n: index) {
  %a = memref.alloc(%n) : memref<?xf32, 1>
  %b = memref.alloc(%n) : !dyn
  linalg.square ins(%a : memref<?xf32, 1>) outs(%b : !dyn)
  return
}

!flipped = memref<?xf32, strided<[-1], offset: ?>>
func.func @dynamic_input_is_also_read_backwards(%n: index, %last: index) {
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  %flipped = memref.subview %a[%last] [%n] [-1] : !dyn to !flipped
  linalg.sub ins(%a, %flipped : !dyn, !flipped) outs(%b : !dyn)
  return
}

func.func @dynamic_inputs_start_apart(%n: index, %here: index, %there: index) {
  %bytes = memref.alloc() : memref<256xi8>
  %a = memref.view %bytes[%here][%n] : memref<256xi8> to !dyn
  %shifted = memref.view %bytes[%there][%n] : memref<256xi8> to !dyn
  %b = memref.alloc(%n) : !dyn
  linalg.sub ins(%a, %shifted : !dyn, !dyn) outs(%b : !dyn)
  return
}

func.func @dynamic_output_relies_on_its_alignment(%n: index, %at: index) {
  %bytes = memref.alloc() : memref<256xi8>
  %a = memref.view %bytes[%at][%n] : memref<256xi8> to !dyn
  %b = memref.alloc(%n) {alignment = 64} : !dyn
  linalg.square ins(%a : !dyn) outs(%b : !dyn)
  %first = vector.load %b[%at] {alignment = 64} : !dyn, vector<16xf32>
  return
}

func.func @a_view_of_a_part_reaches_the_input(%io: !buf, %may_overlap: !buf, %at: index) {
  %a = memref.alloc() : memref<32xf32>
  %b = memref.alloc() : !buf
  %low = memref.subview %a[0] [16] [1] : memref<32xf32> to memref<16xf32, strided<[1]>>
  %high = memref.subview %a[16] [16] [1] : memref<32xf32> to memref<16xf32, strided<[1], offset: 16>>
  %any = memref.reinterpret_cast %high to offset: [%at], sizes: [16], strides: [1]
      : memref<16xf32, strided<[1], offset: 16>> to memref<16xf32, strided<[1], offset: ?>>
  linalg.square ins(%low : memref<16xf32, strided<[1]>>) outs(%b : !buf)
  linalg.add ins(%b, %any : !buf, memref<16xf32, strided<[1], offset: ?>>) outs(%io : !buf)
  return
}

func.func @input_outlives_the_output(%io: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%a : !buf) outs(%b : !buf)
  memref.copy %b, %io : !buf to !buf
  linalg.add ins(%a, %io : !buf, !buf) outs(%io : !buf)
  return
}

func.func @spaces_are_spelled_differently(%io: memref<16xf32, 1>) {
  %a = memref.alloc() : memref<16xf32, 1 : i32>
  %b = memref.alloc() : memref<16xf32, 1>
  linalg.square ins(%a : memref<16xf32, 1 : i32>) outs(%b : memref<16xf32, 1>)
  memref.copy %b, %io : memref<16xf32, 1> to memref<16xf32, 1>
  return
}
