// RUN: bufplan-opt %s --lift-results | FileCheck %s
// RUN: %check_results lift-results
!buf = memref<16xf32>

// CHECK-LABEL: @make(%arg0: f32, %arg1: memref<16xf32>)
// CHECK-NOT: memref.alloc
func.func private @make(%x: f32) -> !buf {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  return %a : !buf
}

// CHECK-LABEL: @public_keeps_its_signature(%arg0: f32) ->
func.func @public_keeps_its_signature(%x: f32) -> !buf {
  // CHECK-NEXT: %[[A:.*]] = memref.alloc
  // CHECK-NEXT: call @make(%arg0, %[[A]])
  %a = call @make(%x) : (f32) -> !buf
  return %a : !buf
}

// CHECK-LABEL: @pointed_at(%arg0: f32) ->
func.func private @pointed_at(%x: f32) -> !buf {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  return %a : !buf
}

func.func @indirect(%x: f32, %out: !buf) {
  %f = constant @pointed_at : (f32) -> !buf
  %a = call_indirect %f(%x) : (f32) -> !buf
  %b = call @pointed_at(%x) : (f32) -> !buf
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  memref.dealloc %b : !buf
  return
}
