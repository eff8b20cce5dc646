// RUN: bufplan-opt %s --remove-unreachable | FileCheck %s --implicit-check-not=memref.alloc
// RUN: %check_results remove-unreachable

// CHECK-LABEL: @constant_condition
// CHECK-NOT: scf.if
func.func @constant_condition(%x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %never = arith.cmpi sgt, %c1, %c2 : index
  %r = scf.if %never -> f32 {
    %a = memref.alloc() : memref<4xf32>
    memref.store %x, %a[%c1] : memref<4xf32>
    %y = memref.load %a[%c1] : memref<4xf32>
    memref.dealloc %a : memref<4xf32>
    scf.yield %y : f32
  } else {
    %y = arith.negf %x : f32
    scf.yield %y : f32
  }
  return %r : f32
}

// CHECK-LABEL: @constant_edge
// CHECK-NOT: cf.cond_br
func.func @constant_edge(%x: f32, %y: f32, %n: index) -> f32 {
  %false = arith.constant false
  %z = arith.mulf %x, %y : f32
  cf.cond_br %false, ^never(%x, %y : f32, f32), ^end(%z : f32)
^never(%p: f32, %q: f32):
  %a = memref.alloc(%n) : memref<?xf32>
  linalg.fill ins(%p : f32) outs(%a : memref<?xf32>)
  memref.dealloc %a : memref<?xf32>
  cf.br ^end(%q : f32)
^end(%r: f32):
  return %r : f32
}

// CHECK-LABEL: @open_condition
// CHECK: scf.if
func.func @open_condition(%n: index, %m: memref<4xf32>, %x: f32) {
  %c2 = arith.constant 2 : index
  %some = arith.cmpi sgt, %n, %c2 : index
  scf.if %some {
    linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  }
  return
}
