// Operands that overlap in ways that their types do not show. The oracle runs each op's loops in their written order.
// RUN: bufplan-opt %s --emit-kernels | FileCheck %s
// RUN: %check_results ''
// RUN: %check_results emit-loops
// RUN: %check_results bufplan-optimize
!buf = memref<64xi32>
!any = memref<63xi32, strided<[1], offset: ?>>
#id = affine_map<(i) -> (i)>

func.func private @running_sum(%in: !any, %out: !any) {
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["reduction"]} ins(%in : !any) outs(%out : !any) {
  ^bb0(%x: i32, %o: i32):
    %r = arith.addi %x, %o : i32
    linalg.yield %r : i32
  }
  return
}

func.func @through_a_call(%a: !buf, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = arith.select %flag, %c1, %c0 : index
  %low = memref.subview %a[%c0] [63] [1] : !buf to !any
  %high = memref.subview %a[%start] [63] [1] : !buf to !any
  call @running_sum(%low, %high) : (!any, !any) -> ()
  return
}

func.func private @identity(%a: !buf) -> !buf {
  return %a : !buf
}

// CHECK: func.func private @add_kernel0
// CHECK: llvm.ptrtoint
// CHECK: scf.if
// The two walks meet only at the far end of the one that runs backwards.
!back = memref<32xi32, strided<[-1], offset: 40>>
!front = memref<32xi32, strided<[1]>>
func.func @through_a_result_and_backwards(%a: !buf) {
  %same = call @identity(%a) : (!buf) -> !buf
  %back = memref.subview %same[40] [32] [-1] : !buf to !back
  %front = memref.subview %a[0] [32] [1] : !buf to !front
  linalg.add ins(%back, %front : !back, !front) outs(%front : !front)
  return
}

// One address, and other strides.
!square = memref<8x8xi32>
func.func @through_a_select(%a: !square, %b: !square, %flag: i1) {
  %either = arith.select %flag, %a, %b : !square
  linalg.transpose ins(%either : !square) outs(%a : !square) permutation = [1, 0]
  return
}

// One address and the same strides, but a sum reads what it has written.
func.func @sum_into_its_own_input(%a: memref<8xi32>, %b: memref<8xi32>, %flag: i1) {
  %either = arith.select %flag, %a, %b : memref<8xi32>
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%either, %b : memref<8xi32>, memref<8xi32>) outs(%a : memref<8xi32>) {
  ^bb0(%x: i32, %y: i32, %o: i32):
    %r = arith.addi %x, %o : i32
    linalg.yield %r : i32
  }
  return
}

// Scalar loops would nest in the order of this layout.
!columns = memref<7x7xi32, strided<[1, 8], offset: ?>>
func.func private @sweep(%in: !columns, %out: !columns) {
  linalg.add ins(%in, %out : !columns, !columns) outs(%out : !columns)
  return
}
func.func @order_of_scalar_loops(%a: !buf) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %in = memref.reinterpret_cast %a to offset: [%c1], sizes: [7, 7], strides: [1, 8] : !buf to !columns
  %out = memref.reinterpret_cast %a to offset: [%c8], sizes: [7, 7], strides: [1, 8] : !buf to !columns
  call @sweep(%in, %out) : (!columns, !columns) -> ()
  return
}

func.func @through_memory(%x: i32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : i32) outs(%a : !buf)
  %cell = memref.alloca() : memref<!buf>
  memref.store %a, %cell[] : memref<!buf>
  %same = memref.load %cell[] : memref<!buf>
  %low = memref.subview %a[%c0] [63] [1] : !buf to !any
  %high = memref.subview %same[%c1] [63] [1] : !buf to !any
  linalg.add ins(%low, %high : !any, !any) outs(%high : !any)
  memref.copy %a, %out : !buf to !buf
  memref.dealloc %a : !buf
  return
}

// Neighbouring rows of the output share elements.
!folded = memref<8x8xi32, strided<[1, 1]>>
func.func @output_overlaps_itself(%a: !square, %out: !buf) {
  %folded = memref.reinterpret_cast %out to offset: [0], sizes: [8, 8], strides: [1, 1] : !buf to !folded
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>], iterator_types = ["reduction", "reduction"]}
      ins(%a : !square) outs(%folded : !folded) {
  ^bb0(%x: i32, %o: i32):
    %r = arith.subi %x, %o : i32
    linalg.yield %r : i32
  }
  return
}

!strided = memref<64xi32, strided<[?]>>
func.func @output_may_overlap_itself(%a: !buf, %out: !buf, %flag: i1) {
  %stride = arith.index_castui %flag : i1 to index
  %cell = memref.reinterpret_cast %out to offset: [0], sizes: [64], strides: [%stride] : !buf to !strided
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["reduction"]} ins(%a : !buf) outs(%cell : !strided) {
  ^bb0(%x: i32, %o: i32):
    %r = arith.addi %x, %o : i32
    linalg.yield %r : i32
  }
  return
}

// A buffer of its own needs no test.
// CHECK: func.func private @max_kernel
// CHECK-NOT: llvm.ptrtoint
// CHECK-LABEL: @fresh
func.func @fresh(%a: !buf) -> !buf {
  %r = memref.alloc() : !buf
  linalg.max ins(%a, %a : !buf, !buf) outs(%r : !buf)
  return %r : !buf
}

// The same types and offsets, from starts that are four bytes apart.
!words = memref<63xi32>
func.func @through_two_views(%bytes: memref<256xi8>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %low = memref.view %bytes[%c0][] : memref<256xi8> to !words
  %high = memref.view %bytes[%c4][] : memref<256xi8> to !words
  linalg.add ins(%low, %high : !words, !words) outs(%high : !words)
  return
}

func.func @through_views_at_run_time_offsets(%bytes: memref<256xi8>, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %shift = arith.select %flag, %c4, %c0 : index
  %low = memref.view %bytes[%c0][] : memref<256xi8> to !words
  %high = memref.view %bytes[%shift][] : memref<256xi8> to !words
  linalg.add ins(%low, %high : !words, !words) outs(%high : !words)
  return
}

// One start, and elements of two widths.
func.func @widening_in_place(%bytes: memref<256xi8>) {
  %c0 = arith.constant 0 : index
  %narrow = memref.view %bytes[%c0][] : memref<256xi8> to memref<63xi8>
  %wide = memref.view %bytes[%c0][] : memref<256xi8> to !words
  linalg.copy ins(%narrow : memref<63xi8>) outs(%wide : !words)
  return
}

func.func @transposed_onto_itself(%a: memref<?x?xi32>) {
  linalg.transpose ins(%a : memref<?x?xi32>) outs(%a : memref<?x?xi32>) permutation = [1, 0]
  return
}

memref.global "private" @state : !buf = dense<1>
func.func private @into_the_global(%in: !any) {
  %c1 = arith.constant 1 : index
  %state = memref.get_global @state : !buf
  %high = memref.subview %state[%c1] [63] [1] : !buf to !any
  linalg.add ins(%in, %high : !any, !any) outs(%high : !any)
  return
}

func.func @an_argument_is_the_global(%out: !buf) {
  %c0 = arith.constant 0 : index
  %state = memref.get_global @state : !buf
  %low = memref.subview %state[%c0] [63] [1] : !buf to !any
  call @into_the_global(%low) : (!any) -> ()
  memref.copy %state, %out : !buf to !buf
  return
}
