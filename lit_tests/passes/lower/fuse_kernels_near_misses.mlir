// In each function, the op beside the reduction must not run tile by tile in its kernel.
// RUN: bufplan-opt %s --emit-kernels --mlir-pass-statistics -o /dev/null 2>&1 | FileCheck %s
// RUN: %check_results ''
// CHECK: (S) 0 ops fused
!m = memref<19x19xi32>
!wide = memref<20x19xi32>
!top = memref<19x19xi32, strided<[19, 1]>>
!bottom = memref<19x19xi32, strided<[19, 1], offset: 19>>
#id = affine_map<(i, j) -> (i, j)>
#flipped = affine_map<(i, j) -> (j, i)>
#pointwise = {indexing_maps = [#id], iterator_types = ["parallel", "parallel"]}
#binary = {indexing_maps = [#id, #id, #id], iterator_types = ["parallel", "parallel"]}

memref.global "private" @mark : memref<i32> = dense<0>

// Keeps the copy that sets an output up from being its start.
func.func private @barrier() {
  %mark = memref.get_global @mark : memref<i32>
  %one = arith.constant 1 : i32
  memref.store %one, %mark[] : memref<i32>
  return
}

func.func @finish_overwrites_an_input(%x: !m, %w: !m) -> !m {
  %y = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.add ins(%y, %y : !m, !m) outs(%w : !m)
  return %y : !m
}

func.func @finish_reads_another_element(%x: !m, %w: !m) -> (!m, !m) {
  %y = memref.alloc() : !m
  %z = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.generic {indexing_maps = [#id, #flipped, #id], iterator_types = ["parallel", "parallel"]} ins(%y, %y : !m, !m) outs(%z : !m) {
  ^bb0(%a: i32, %b: i32, %_: i32):
    %r = arith.subi %a, %b : i32
    linalg.yield %r : i32
  }
  return %y, %z : !m, !m
}

func.func @finish_is_one_row_further(%x: !m, %w: !m, %old: !wide) -> !wide {
  %y = memref.alloc() : !wide
  memref.copy %old, %y : !wide to !wide
  call @barrier() : () -> ()
  %top = memref.subview %y[0, 0] [19, 19] [1, 1] : !wide to !top
  %bottom = memref.subview %y[1, 0] [19, 19] [1, 1] : !wide to !bottom
  linalg.matmul ins(%x, %w : !m, !m) outs(%top : !top)
  linalg.add ins(%bottom, %bottom : !bottom, !bottom) outs(%bottom : !bottom)
  return %y : !wide
}

func.func @start_is_larger(%x: !m, %w: !m, %value: i32) -> memref<38x19xi32> {
  %y = memref.alloc() : memref<38x19xi32>
  %top = memref.subview %y[0, 0] [19, 19] [1, 1] : memref<38x19xi32> to !top
  linalg.fill ins(%value : i32) outs(%y : memref<38x19xi32>)
  linalg.matmul ins(%x, %w : !m, !m) outs(%top : !top)
  return %y : memref<38x19xi32>
}

func.func @start_has_other_strides(%x: memref<19x19xi32>, %v: memref<19xi32>, %old: memref<38xi32>, %value: i32) -> memref<38xi32> {
  %y = memref.alloc() : memref<38xi32>
  memref.copy %old, %y : memref<38xi32> to memref<38xi32>
  call @barrier() : () -> ()
  %even = memref.subview %y[0] [19] [2] : memref<38xi32> to memref<19xi32, strided<[2]>>
  %front = memref.subview %y[0] [19] [1] : memref<38xi32> to memref<19xi32, strided<[1]>>
  linalg.fill ins(%value : i32) outs(%even : memref<19xi32, strided<[2]>>)
  linalg.matvec ins(%x, %v : !m, memref<19xi32>) outs(%front : memref<19xi32, strided<[1]>>)
  return %y : memref<38xi32>
}

func.func @finish_asks_for_an_index(%x: !m, %w: !m) -> !m {
  %y = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.generic #pointwise outs(%y : !m) {
  ^bb0(%a: i32):
    %i = linalg.index 0 : index
    %b = arith.index_cast %i : index to i32
    %r = arith.addi %a, %b : i32
    linalg.yield %r : i32
  }
  return %y : !m
}

// The lanes beyond the end of a row would divide by zero.
func.func @finish_may_trap(%x: !m, %w: !m) -> !m {
  %y = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.div ins(%y, %x : !m, !m) outs(%y : !m)
  return %y : !m
}

func.func @store_in_between(%x: !m, %w: !m, %value: i32) -> !m {
  %c0 = arith.constant 0 : index
  %y = memref.alloc() : !m
  linalg.fill ins(%value : i32) outs(%y : !m)
  %five = arith.constant 5 : i32
  memref.store %five, %y[%c0, %c0] : !m
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  return %y : !m
}

func.func @call_in_between(%value: i32) -> i32 {
  %x = memref.alloc() : !m
  linalg.fill ins(%value : i32) outs(%x : !m)
  %mark = memref.get_global @mark : memref<i32>
  linalg.fill ins(%value : i32) outs(%mark : memref<i32>)
  call @barrier() : () -> ()
  linalg.reduce { arith.addi } ins(%x : !m) outs(%mark : memref<i32>) dimensions = [0, 1]
  %sum = memref.load %mark[] : memref<i32>
  memref.dealloc %x : !m
  return %sum : i32
}

func.func @operands_may_overlap(%x: !m, %w: !m, %y: !m, %flag: i1, %value: i32) {
  %either = arith.select %flag, %y, %w : !m
  linalg.fill ins(%value : i32) outs(%y : !m)
  linalg.matmul ins(%x, %either : !m, !m) outs(%y : !m)
  return
}

func.func @finish_has_two_outputs(%x: !m, %w: !m) -> (!m, !m, !m) {
  %y = memref.alloc() : !m
  %first = memref.alloc() : !m
  %second = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.generic #binary ins(%y : !m) outs(%first, %second : !m, !m) {
  ^bb0(%a: i32, %_: i32, %__: i32):
    %r = arith.addi %a, %a : i32
    linalg.yield %a, %r : i32, i32
  }
  return %y, %first, %second : !m, !m, !m
}

// A long sum down the columns runs in panels, and each would start it afresh.
func.func @sum_runs_in_panels(%x: memref<8x400xi32>, %w: memref<400x64xi32>, %value: i32) -> memref<8x64xi32> {
  %y = memref.alloc() : memref<8x64xi32>
  linalg.fill ins(%value : i32) outs(%y : memref<8x64xi32>)
  linalg.matmul ins(%x, %w : memref<8x400xi32>, memref<400x64xi32>) outs(%y : memref<8x64xi32>)
  return %y : memref<8x64xi32>
}

// To meet the finish's shape, the loop whose index the sum asks for would have to be split.
func.func @sum_asks_for_an_index(%x: memref<12x7xi32>, %old: memref<12xi32>, %bias: memref<3xi32>) -> memref<12xi32> {
  %y = memref.alloc() : memref<12xi32>
  memref.copy %old, %y : memref<12xi32> to memref<12xi32>
  call @barrier() : () -> ()
  linalg.generic {indexing_maps = [#id, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<12x7xi32>) outs(%y : memref<12xi32>) {
  ^bb0(%a: i32, %sum: i32):
    %i = linalg.index 0 : index
    %b = arith.index_cast %i : index to i32
    %term = arith.muli %a, %b : i32
    %r = arith.addi %sum, %term : i32
    linalg.yield %r : i32
  }
  %z = memref.expand_shape %y [[0, 1]] output_shape [3, 4] : memref<12xi32> into memref<3x4xi32>
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%bias : memref<3xi32>) outs(%z : memref<3x4xi32>) {
  ^bb0(%a: i32, %b: i32):
    %r = arith.addi %a, %b : i32
    linalg.yield %r : i32
  }
  return %y : memref<12xi32>
}

func.func @finish_is_a_reduction(%x: !m, %w: !m, %old: memref<19xi32>) -> (!m, memref<19xi32>) {
  %y = memref.alloc() : !m
  %sums = memref.alloc() : memref<19xi32>
  memref.copy %x, %y : !m to !m
  memref.copy %old, %sums : memref<19xi32> to memref<19xi32>
  call @barrier() : () -> ()
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  linalg.reduce { arith.addi } ins(%y : !m) outs(%sums : memref<19xi32>) dimensions = [1]
  return %y, %sums : !m, memref<19xi32>
}

func.func @start_is_of_another_buffer(%x: !m, %w: !m, %value: i32) -> (!m, !m) {
  %y = memref.alloc() : !m
  %z = memref.alloc() : !m
  memref.copy %x, %y : !m to !m
  call @barrier() : () -> ()
  linalg.fill ins(%value : i32) outs(%z : !m)
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  return %y, %z : !m, !m
}

func.func @start_has_one_element_more(%x: memref<2x5xi32>, %w: memref<5x4xi32>, %value: i32) -> memref<9xi32> {
  %y = memref.alloc() : memref<9xi32>
  %most = memref.reinterpret_cast %y to offset: [0], sizes: [2, 4], strides: [4, 1] : memref<9xi32> to memref<2x4xi32>
  linalg.fill ins(%value : i32) outs(%y : memref<9xi32>)
  linalg.matmul ins(%x, %w : memref<2x5xi32>, memref<5x4xi32>) outs(%most : memref<2x4xi32>)
  return %y : memref<9xi32>
}

func.func @branch_in_between(%x: !m, %w: !m, %value: i32, %flag: i1) -> !m {
  %y = memref.alloc() : !m
  linalg.fill ins(%value : i32) outs(%y : !m)
  scf.if %flag {
    memref.copy %x, %y : !m to !m
  }
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  return %y : !m
}

func.func @dynamic_sizes_may_differ(%x: memref<?x19xi32>, %w: !m, %value: i32) -> memref<?x19xi32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %rows = memref.dim %x, %c0 : memref<?x19xi32>
  %more = arith.addi %rows, %c2 : index
  %y = memref.alloc(%more) : memref<?x19xi32>
  %part = memref.subview %y[0, 0] [%rows, 19] [1, 1] : memref<?x19xi32> to memref<?x19xi32, strided<[19, 1]>>
  linalg.fill ins(%value : i32) outs(%y : memref<?x19xi32>)
  linalg.matmul ins(%x, %w : memref<?x19xi32>, !m) outs(%part : memref<?x19xi32, strided<[19, 1]>>)
  return %y : memref<?x19xi32>
}
