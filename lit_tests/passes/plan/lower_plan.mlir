// RUN: bufplan-opt %s --plan-memory --lower-plan | FileCheck %s --check-prefixes=CHECK,HEAP --implicit-check-not=bufplan
// RUN: bufplan-opt %s --plan-memory --lower-plan=arena=arg | FileCheck %s --check-prefixes=CHECK,ARG
// RUN: bufplan-opt %s --plan-memory --lower-plan=arena=global | FileCheck %s --check-prefixes=CHECK,GLOBAL
// RUN: %check_results 'plan-memory,lower-plan{arena=heap}'
// RUN: %check_results 'plan-memory,lower-plan{arena=global}'
// RUN: %check_results 'plan-memory{guard=16},lower-plan{sanitize guard=16}'
!buf = memref<16xf32>

// HEAP: %[[ARENA:.*]] = memref.alloc() {alignment = 64 : i64} : memref<64xi8>
// ARG: @f({{.*}}, %[[ARENA:.*]]: memref<64xi8> {{.*}} attributes {bufplan.arena_bytes = 64 : i64}
// GLOBAL: memref.global "private" @f_arena : memref<64xi8> = uninitialized {alignment = 64 : i64}
// GLOBAL: %[[ARENA:.*]] = memref.get_global @f_arena
// CHECK: memref.view %[[ARENA]][%c0][] : memref<64xi8> to memref<16xf32>
// HEAP-COUNT-2: memref.dealloc %[[ARENA]]
// CHECK-NOT: memref.dealloc
func.func @f(%c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.square ins(%out : !buf) outs(%a : !buf)
  cf.cond_br %c, ^save, ^skip
^save:
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  return
^skip:
  return
}
