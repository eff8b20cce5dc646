// RUN: bufplan-opt %s --legalize-views | FileCheck %s --implicit-check-not=subview --implicit-check-not=_shape
// DEFINE: %{run} = bufplan-run %s --pipeline= --input '[[1,2,3],[4,5,6]]' -e
!m = memref<?x?xi32>

// CHECK-LABEL: @keeps_one_unit_dimension
// CHECK: memref.reinterpret_cast
// RUN: %{run} keeps_one_unit_dimension --input 1 --expect '[[2],[5]]'
!cube = memref<?x?x1xi32>
!column = memref<2x1xi32, strided<[?, ?], offset: ?>>
func.func @keeps_one_unit_dimension(%a: !m, %step: index) -> !column {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %cube = memref.expand_shape %a [[0], [1, 2]] output_shape [%c2, %c3, 1] : !m into !cube
  %r = memref.subview %cube[0, %step, 0] [2, 1, 1] [%step, %step, %step] : !cube to !column
  return %r : !column
}

// RUN: %{run} two_dynamic_parts --input 3 --input 2 --expect '[[1,2],[3,4],[5,6]]'
func.func @two_dynamic_parts(%a: !m, %rows: index, %columns: index) -> !m {
  %flat = memref.collapse_shape %a [[0, 1]] : !m into memref<?xi32>
  %r = memref.expand_shape %flat [[0, 1]] output_shape [%rows, %columns] : memref<?xi32> into !m
  return %r : !m
}

// The minor dimension has one element, so its stride says nothing.
// RUN: %{run} column --input 1 --expect '[1,4]'
!part = memref<2x?xi32, strided<[?, ?]>>
!flat = memref<?xi32, strided<[?]>>
func.func @column(%a: !m, %width: index) -> !flat {
  %part = memref.subview %a[0, 0] [2, %width] [1, %width] : !m to !part
  %r = memref.collapse_shape %part [[0, 1]] : !part into !flat
  return %r : !flat
}
