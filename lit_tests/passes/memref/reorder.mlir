// RUN: bufplan-opt %s --reorder | FileCheck %s
// RUN: %check_results reorder
!buf = memref<16xf32>

// CHECK-LABEL: @one_at_a_time
// CHECK: linalg.fill
// CHECK: linalg.add
// CHECK: linalg.fill
// CHECK: linalg.add
func.func @one_at_a_time(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @load_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: memref.load
func.func @load_stays_behind_its_guard(%i: index, %x: f32, %out: !buf) -> f32 {
  %size = arith.constant 16 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  %inside = arith.cmpi ult, %i, %size : index
  cf.assert %inside, "out of bounds"
  %v = memref.load %a[%i] : !buf
  return %v : f32
}

// %b must be read from %out before that changes.
// CHECK-LABEL: @memory_keeps_its_order
// CHECK-COUNT-2: linalg.square
// CHECK-COUNT-2: linalg.add
func.func @memory_keeps_its_order(%out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// Running the load first would free %a sooner.
// CHECK-LABEL: @load_that_would_gain_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: memref.load
func.func @load_that_would_gain_stays_behind_its_guard(%i: index, %out: !buf) -> f32 {
  %size = arith.constant 16 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  %inside = arith.cmpi ult, %i, %size : index
  cf.assert %inside, "out of bounds"
  %v = memref.load %a[%i] : !buf
  return %v : f32
}

// CHECK-LABEL: @named_division_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: linalg.div
!ints = memref<16xi32>
func.func @named_division_stays_behind_its_guard(%d: i32, %out: !ints) {
  %zero = arith.constant 0 : i32
  %a = memref.alloc() : !ints
  %b = memref.alloc() : !ints
  %q = memref.alloca() : !ints
  linalg.add ins(%out, %out : !ints, !ints) outs(%a : !ints)
  linalg.add ins(%out, %out : !ints, !ints) outs(%b : !ints)
  linalg.add ins(%b, %out : !ints, !ints) outs(%out : !ints)
  %ok = arith.cmpi ne, %d, %zero : i32
  cf.assert %ok, "zero"
  linalg.div ins(%a, %a : !ints, !ints) outs(%q : !ints)
  memref.copy %q, %out : !ints to !ints
  return
}

// CHECK-LABEL: @division_in_a_body_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: linalg.map
func.func @division_in_a_body_stays_behind_its_guard(%d: i32, %out: !ints) {
  %zero = arith.constant 0 : i32
  %a = memref.alloc() : !ints
  %b = memref.alloc() : !ints
  %q = memref.alloca() : !ints
  linalg.add ins(%out, %out : !ints, !ints) outs(%a : !ints)
  linalg.add ins(%out, %out : !ints, !ints) outs(%b : !ints)
  linalg.add ins(%b, %out : !ints, !ints) outs(%out : !ints)
  %ok = arith.cmpi ne, %d, %zero : i32
  cf.assert %ok, "zero"
  linalg.map { arith.divsi } ins(%a, %a : !ints, !ints) outs(%q : !ints)
  memref.copy %q, %out : !ints to !ints
  return
}

// CHECK-LABEL: @view_at_a_run_time_offset_stays_behind_its_guard
// CHECK: cf.assert
// CHECK: linalg.exp
!part = memref<4xf32, strided<[1], offset: ?>>
func.func @view_at_a_run_time_offset_stays_behind_its_guard(%i: index, %out: !buf) -> f32 {
  %size = arith.constant 12 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %q = memref.alloca() : memref<4xf32>
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  %inside = arith.cmpi ult, %i, %size : index
  cf.assert %inside, "out of bounds"
  %part = memref.subview %a[%i] [4] [1] : !buf to !part
  linalg.exp ins(%part : !part) outs(%q : memref<4xf32>)
  %c0 = arith.constant 0 : index
  %v = memref.load %q[%c0] : memref<4xf32>
  return %v : f32
}
