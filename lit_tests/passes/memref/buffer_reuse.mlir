// RUN: bufplan-opt %s --buffer-reuse | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.dealloc
// RUN: %check_results buffer-reuse
!buf = memref<16xf32>

// CHECK-LABEL: @branches
// CHECK: %[[A:.*]] = memref.alloc() {alignment = 128
// CHECK-COUNT-2: linalg.fill {{.*}} outs(%[[A]] :
func.func @branches(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() {alignment = 128} : !buf
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%a : !buf)
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  } else {
    linalg.fill ins(%x : f32) outs(%b : !buf)
    memref.copy %b, %out : !buf to !buf
  }
  return
}

// One value that may be either buffer does not make them interfere.
// CHECK-LABEL: @region_result
// CHECK: memref.alloc
func.func @region_result(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %r = scf.if %c -> !buf {
    linalg.fill ins(%x : f32) outs(%a : !buf)
    scf.yield %a : !buf
  } else {
    memref.copy %out, %b : !buf to !buf
    scf.yield %b : !buf
  }
  linalg.add ins(%r, %out : !buf, !buf) outs(%out : !buf)
  return
}

// %a lives on in the block argument.
// CHECK-LABEL: @block_argument
// CHECK-COUNT-2: memref.alloc
func.func @block_argument(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  cf.br ^next(%a : !buf)
^next(%alias: !buf):
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%alias, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @no_dominance
// CHECK-COUNT-2: memref.alloc
func.func @no_dominance(%c: i1, %x: f32, %out: !buf) {
  scf.if %c {
    %a = memref.alloc() : !buf
    linalg.fill ins(%x : f32) outs(%a : !buf)
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  }
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// Only equal types merge, and dynamic ones only with equal operands.
// CHECK-LABEL: @types
// CHECK: memref.alloc() : memref<16xf32>
// CHECK: memref.alloc() : memref<4x4xf32>
// CHECK: memref.alloc(%arg0)
// CHECK: memref.alloc(%arg1)
func.func @types(%n: index, %m: index, %x: f32) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : memref<4x4xf32>
  %c = memref.alloc(%n) : memref<?xf32>
  %d = memref.alloc(%m) : memref<?xf32>
  %e = memref.alloc(%n) : memref<?xf32>
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : memref<4x4xf32>)
  linalg.fill ins(%x : f32) outs(%c : memref<?xf32>)
  linalg.fill ins(%x : f32) outs(%d : memref<?xf32>)
  linalg.fill ins(%x : f32) outs(%e : memref<?xf32>)
  return
}

// %a could replace either of %b and %c, but not both.
// CHECK-LABEL: @not_transitive
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: %[[C:.*]] = memref.alloc
// CHECK: linalg.square ins(%[[A]] : {{.*}}) outs(%[[C]] :
func.func @not_transitive(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %c = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.copy %out, %b : !buf to !buf
  linalg.square ins(%b : !buf) outs(%c : !buf)
  linalg.add ins(%c, %out : !buf, !buf) outs(%out : !buf)
  return
}

// %a is not needed in the first arm, which leaves a gap for %b.
// CHECK-LABEL: @gap
// CHECK: memref.alloc
func.func @gap(%c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.if %c {
    linalg.square ins(%out : !buf) outs(%b : !buf)
    linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  } else {
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  }
  return
}

// %a is read again in the next iteration.
// CHECK-LABEL: @scf_loop
// CHECK-COUNT-2: memref.alloc
func.func @scf_loop(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.for %i = %c0 to %n step %c1 {
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
    %b = memref.alloc() : !buf
    memref.copy %out, %b : !buf to !buf
    linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  }
  return
}

// %a spans the loop, and is free for %c after it.
// CHECK-LABEL: @cf_loop
// CHECK-COUNT-2: memref.alloc
func.func @cf_loop(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  cf.br ^loop(%n : index)
^loop(%i: index):
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  %b = memref.alloc() : !buf
  memref.copy %out, %b : !buf to !buf
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  %left = arith.subi %i, %c1 : index
  %more = arith.cmpi sgt, %left, %c0 : index
  cf.cond_br %more, ^loop(%left : index), ^exit
^exit:
  %c = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%c : !buf)
  linalg.add ins(%c, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @freed_once
// CHECK: %[[A:.*]] = memref.alloc
// CHECK-COUNT-2: linalg.add
// CHECK-NEXT: memref.dealloc %[[A]]
func.func @freed_once(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %b : !buf
  return
}

// CHECK-LABEL: @parallel_iterations_keep_their_own
// CHECK-COUNT-2: memref.alloc
func.func @parallel_iterations_keep_their_own(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  scf.forall (%i) in (16) {
    %b = memref.alloc() : !buf
    linalg.fill ins(%x : f32) outs(%b : !buf)
    %v = memref.load %b[%i] : !buf
    memref.store %v, %out[%i] : !buf
  }
  return
}
