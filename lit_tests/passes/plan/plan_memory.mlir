// RUN: bufplan-opt %s --plan-memory --verify-plan | FileCheck %s
// RUN: %check_results plan-memory,verify-plan
// RUN: %check_results plan-memory,lower-plan,inline,canonicalize
!buf = memref<16xf32>

// CHECK-LABEL: @shares_across_types
// CHECK: %[[ARENA:.*]] = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<100xi8>
// CHECK: "bufplan.slot"(%[[ARENA]]) {alignment = 64 : i64, offset = 0 : i64} {{.*}} memref<16xf32>
// CHECK: "bufplan.slot"(%[[ARENA]]) {alignment = 64 : i64, offset = 0 : i64} {{.*}} memref<100xi1>
// CHECK-NOT: memref.dealloc
func.func @shares_across_types(%c: i1, %x: f32, %out: !buf) -> i1 {
  %last = arith.constant 99 : index
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  memref.dealloc %a : !buf
  %mask = memref.alloc() : memref<100xi1>
  linalg.fill ins(%c : i1) outs(%mask : memref<100xi1>)
  %bit = memref.load %mask[%last] : memref<100xi1>
  return %bit : i1
}

// CHECK-LABEL: @spaces_and_pins
// CHECK-DAG: "bufplan.arena"{{.*}} memref<320xi8>
// CHECK-DAG: "bufplan.arena"{{.*}} memref<64xi8, 1>
// CHECK-DAG: offset = 256
func.func @spaces_and_pins(%x: f32, %out: !buf) {
  %a = memref.alloc() {bufplan.offset = 256} : !buf
  %b = memref.alloc() : memref<16xf32, 1>
  linalg.fill ins(%x : f32) outs(%b : memref<16xf32, 1>)
  memref.copy %b, %a : memref<16xf32, 1> to !buf
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
}

// CHECK-LABEL: @rotates
// CHECK: "bufplan.arena"{{.*}} memref<128xi8>
// CHECK: scf.for {{.*}} iter_args(%[[OLD:.*]] = %
// CHECK-NEXT: %[[HELD:.*]] = memref.extract_aligned_pointer_as_index %[[OLD]]
// CHECK-NEXT: "bufplan.slot"(%{{.*}}, %[[HELD]]) {{.*}}members = array<i64: {{[0-9]+}}>
func.func @rotates(%n: index, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : !buf
  memref.copy %out, %first : !buf to !buf
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !buf {
    %new = memref.alloc() : !buf
    memref.copy %out, %new : !buf to !buf
    linalg.add ins(%old, %new : !buf, !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  memref.copy %last, %out : !buf to !buf
  return
}

// The loop carries a view into the middle of the last instance.
// CHECK-LABEL: @rotates_behind_a_view
// CHECK: members = array
func.func @rotates_behind_a_view(%n: index, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %trips = arith.addi %n, %c1 : index
  %last = scf.for %i = %c0 to %trips step %c1 iter_args(%old = %out) -> !buf {
    %bytes = memref.alloc() : memref<128xi8>
    %new = memref.view %bytes[%c64][] : memref<128xi8> to !buf
    memref.copy %out, %new : !buf to !buf
    linalg.add ins(%old, %new : !buf, !buf) outs(%new : !buf)
    scf.yield %new : !buf
  }
  memref.copy %last, %out : !buf to !buf
  return
}

// CHECK-LABEL: func.func private @helper
// CHECK-SAME: memref<64xi8> {bufplan.arena =
// CHECK-LABEL: @callee_uses_our_arena
// CHECK: %[[SCRATCH:.*]] = "bufplan.slot"
// CHECK: call @helper(%{{.*}}, %[[SCRATCH]])
func.func private @helper(%out: !buf) {
  %a = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
}
func.func @callee_uses_our_arena(%out: !buf) {
  call @helper(%out) : (!buf) -> ()
  return
}

// CHECK-LABEL: @bounded
// CHECK: cf.assert {{.*}} "dimension 0 of argument 0 is above its declared bound of 32"
// CHECK: "bufplan.arena"() {{.*}} memref<128xi8>
func.func @bounded(%out: memref<?xf32> {bufplan.max_shape = array<i64: 32>}) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %out, %c0 : memref<?xf32>
  %a = memref.alloc(%n) : memref<?xf32>
  linalg.square ins(%out : memref<?xf32>) outs(%a : memref<?xf32>)
  memref.copy %a, %out : memref<?xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @left_alone
// CHECK: bufplan.skipped = "it is returned"
// CHECK: bufplan.skipped = "'scf.forall' at {{.*}}plan_memory.mlir:{{.*}} may run its alloc several times at once; see plan-memory{workers}"
// CHECK: memref.dealloc
func.func @left_alone(%x: f32) -> !buf {
  %result = memref.alloc() : !buf
  scf.forall (%i) in (16) {
    %own = memref.alloc() : !buf
    linalg.fill ins(%x : f32) outs(%own : !buf)
    %v = memref.load %own[%i] : !buf
    memref.store %v, %result[%i] : !buf
    memref.dealloc %own : !buf
  }
  return %result : !buf
}

// The text order of the blocks is not their order of execution, and one never runs.
// CHECK-LABEL: @block_order
// CHECK: "bufplan.arena"{{.*}} memref<128xi8>
func.func @block_order(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  cf.br ^first
^last:
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
^never:
  %unused = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%unused : !buf)
  cf.br ^last
^first:
  linalg.fill ins(%x : f32) outs(%a : !buf)
  cf.br ^middle
^middle:
  %b = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%b : !buf)
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  cf.br ^last
}

// A view that is rebuilt from the base pointer must find its own slot, which is not the first.
// CHECK-LABEL: @rebuilt_from_the_base
// CHECK-COUNT-2: "bufplan.slot"
func.func @rebuilt_from_the_base(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.square ins(%out : !buf) outs(%b : !buf)
  %base, %offset, %size, %stride = memref.extract_strided_metadata %b : !buf -> memref<f32>, index, index, index
  %again = memref.reinterpret_cast %base to offset: [0], sizes: [16], strides: [1] : memref<f32> to !buf
  linalg.add ins(%again, %out : !buf, !buf) outs(%out : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
}

// The body loads from %table, which is no operand.
// CHECK-LABEL: @load_in_body
// CHECK: "bufplan.arena"{{.*}} memref<128xi8>
func.func @load_in_body(%out: !buf) {
  %c15 = arith.constant 15 : index
  %table = memref.alloc() : !buf
  memref.copy %out, %table : !buf to !buf
  %b = memref.alloc() : !buf
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%b : !buf) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = arith.subi %c15, %i : index
    %v = memref.load %table[%j] : !buf
    linalg.yield %v : f32
  }
  linalg.add ins(%b, %out : !buf, !buf) outs(%out : !buf)
  return
}

// The new buffer is made while two older ones are still needed.
// CHECK-LABEL: @rotates_through_three
// CHECK: scf.for
// CHECK: "bufplan.slot"{{.*}} members = array<i64: {{[0-9]+, [0-9]+}}>
func.func @rotates_through_three(%n: index, %x: f32, %out: !buf) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%older = %a, %old = %b) -> (!buf, !buf) {
    %new = memref.alloc() : !buf
    linalg.fill ins(%x : f32) outs(%new : !buf)
    linalg.add ins(%new, %older : !buf, !buf) outs(%new : !buf)
    linalg.add ins(%new, %old : !buf, !buf) outs(%new : !buf)
    scf.yield %old, %new : !buf, !buf
  }
  memref.copy %r#1, %out : !buf to !buf
  return
}
