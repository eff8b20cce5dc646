// RUN: bufplan-opt %s --in-place | FileCheck %s --implicit-check-not=memref.alloc
// RUN: %check_results in-place
!buf = memref<16xf32>

// CHECK-LABEL: @dying_input
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: linalg.square ins(%[[A]] : {{.*}}) outs(%[[A]] :
func.func @dying_input(%in: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %in, %a : !buf to !buf
  linalg.square ins(%a : !buf) outs(%b : !buf)
  linalg.add ins(%b, %in : !buf, !buf) outs(%in : !buf)
  return
}

// CHECK-LABEL: @dynamic
// CHECK: memref.alloc
func.func @dynamic(%in: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %in, %c0 : memref<?xf32>
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  linalg.square ins(%in : memref<?xf32>) outs(%a : memref<?xf32>)
  linalg.square ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)
  memref.copy %b, %in : memref<?xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @input_lives_on
// CHECK-COUNT-2: memref.alloc
func.func @input_lives_on(%in: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  memref.copy %in, %a : !buf to !buf
  linalg.square ins(%a : !buf) outs(%b : !buf)
  linalg.add ins(%a, %in : !buf, !buf) outs(%in : !buf)
  linalg.add ins(%b, %in : !buf, !buf) outs(%in : !buf)
  return
}

// CHECK-LABEL: @shifted_views
// CHECK-COUNT-2: memref.alloc
!low = memref<16xf32, strided<[1]>>
!high = memref<16xf32, strided<[1], offset: 1>>
func.func @shifted_views(%in: memref<17xf32>, %out: !buf) {
  %a = memref.alloc() : memref<17xf32>
  %b = memref.alloc() : !buf
  linalg.square ins(%in : memref<17xf32>) outs(%a : memref<17xf32>)
  %low = memref.subview %a[0] [16] [1] : memref<17xf32> to !low
  %high = memref.subview %a[1] [16] [1] : memref<17xf32> to !high
  linalg.sub ins(%low, %high : !low, !high) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @input_is_needed_by_the_next_iteration
// CHECK-COUNT-2: memref.alloc
func.func @input_is_needed_by_the_next_iteration(%n: index, %in: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  memref.copy %in, %a : !buf to !buf
  scf.for %i = %c0 to %n step %c1 {
    %b = memref.alloc() : !buf
    linalg.square ins(%a : !buf) outs(%b : !buf)
    linalg.add ins(%b, %in : !buf, !buf) outs(%in : !buf)
  }
  return
}

// CHECK-LABEL: @dynamic_transpose
// CHECK-COUNT-2: memref.alloc
!square = memref<?x?xf32>
func.func @dynamic_transpose(%in: !square) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %in, %c0 : !square
  %a = memref.alloc(%n, %n) : !square
  %b = memref.alloc(%n, %n) : !square
  linalg.square ins(%in : !square) outs(%a : !square)
  linalg.transpose ins(%a : !square) outs(%b : !square) permutation = [1, 0]
  memref.copy %b, %in : !square to !square
  return
}

// CHECK-LABEL: @view_with_no_static_layout
// CHECK-COUNT-2: memref.alloc
!flipped = memref<16xf32, strided<[-1], offset: 15>>
func.func @view_with_no_static_layout(%in: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%in : !buf) outs(%a : !buf)
  %flipped = memref.subview %a[15] [16] [-1] : !buf to !flipped
  linalg.sub ins(%a, %flipped : !buf, !flipped) outs(%b : !buf)
  linalg.add ins(%b, %in : !buf, !buf) outs(%in : !buf)
  return
}

// CHECK-LABEL: @dynamic_chain_takes_the_larger_alignment
// CHECK: %[[A:.*]] = memref.alloc(%{{.*}}) {alignment = 128
// CHECK-COUNT-2: ins(%[[A]] : {{.*}}) outs(%[[A]] :
!dyn = memref<?xf32>
func.func @dynamic_chain_takes_the_larger_alignment(%in: !dyn) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %in, %c0 : !dyn
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  %c = memref.alloc(%n) {alignment = 128} : !dyn
  memref.copy %in, %a : !dyn to !dyn
  linalg.square ins(%a : !dyn) outs(%b : !dyn)
  linalg.negf ins(%b : !dyn) outs(%c : !dyn)
  memref.copy %c, %in : !dyn to !dyn
  return
}

// CHECK-LABEL: @dynamic_through_a_reshape
// CHECK: %[[FLAT:.*]] = memref.alloc
// CHECK: linalg.mul ins(%[[FLAT]], %[[FLAT]] : {{.*}}) outs(%[[FLAT]] :
func.func @dynamic_through_a_reshape(%in: memref<?x4xf32>) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %in, %c0 : memref<?x4xf32>
  %out = memref.collapse_shape %in [[0, 1]] : memref<?x4xf32> into !dyn
  %n = memref.dim %out, %c0 : !dyn
  %a = memref.alloc(%rows) : memref<?x4xf32>
  %b = memref.alloc(%n) : !dyn
  linalg.square ins(%in : memref<?x4xf32>) outs(%a : memref<?x4xf32>)
  %flat = memref.collapse_shape %a [[0, 1]] : memref<?x4xf32> into !dyn
  linalg.mul ins(%flat, %flat : !dyn, !dyn) outs(%b : !dyn)
  memref.copy %b, %out : !dyn to !dyn
  return
}

// CHECK-LABEL: @dynamic_output_is_returned
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: linalg.square ins(%[[A]] : {{.*}}) outs(%[[A]] :
func.func @dynamic_output_is_returned(%in: !dyn) -> !dyn {
  %c0 = arith.constant 0 : index
  %n = memref.dim %in, %c0 : !dyn
  %a = memref.alloc(%n) : !dyn
  %b = memref.alloc(%n) : !dyn
  linalg.negf ins(%in : !dyn) outs(%a : !dyn)
  linalg.square ins(%a : !dyn) outs(%b : !dyn)
  return %b : !dyn
}

!four = memref<4x4xf32>

// Each trip writes %state whole, so the temporary that becomes it can lie there from the start.
// CHECK-LABEL: @state_that_is_not_carried
// CHECK: %[[STATE:.*]] = memref.alloc
// CHECK: scf.for
// CHECK: %[[T:.*]] = memref.alloc
// CHECK: linalg.matmul ins(%[[T]], %[[T]] : {{.*}}) outs(%[[STATE]] :
func.func @state_that_is_not_carried(%in: !four, %n: index) -> !four {
  %c1 = arith.constant 1 : index
  %state = memref.alloc() : !four
  memref.copy %in, %state : !four to !four
  scf.for %i = %c1 to %n step %c1 {
    %t = memref.alloc() : !four
    %sum = memref.alloc() : !four
    linalg.transpose ins(%state : !four) outs(%t : !four) permutation = [1, 0]
    memref.copy %in, %sum : !four to !four
    linalg.matmul ins(%t, %t : !four, !four) outs(%sum : !four)
    linalg.exp ins(%sum : !four) outs(%state : !four)
  }
  return %state : !four
}

// CHECK-LABEL: @the_next_trip_reads_the_state
// CHECK: %[[STATE:.*]] = memref.alloc
// CHECK: scf.for
// CHECK: %[[OWN:.*]] = memref.alloc
// CHECK: linalg.square ins(%[[STATE]] : {{.*}}) outs(%[[OWN]] :
func.func @the_next_trip_reads_the_state(%in: !four, %out: !four, %n: index) {
  %c1 = arith.constant 1 : index
  %state = memref.alloc() : !four
  memref.copy %in, %state : !four to !four
  scf.for %i = %c1 to %n step %c1 {
    linalg.exp ins(%state : !four) outs(%state : !four)
    %own = memref.alloc() : !four
    linalg.square ins(%state : !four) outs(%own : !four)
    linalg.matmul ins(%own, %own : !four, !four) outs(%out : !four)
  }
  return
}
