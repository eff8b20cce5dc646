// RUN: bufplan-opt %s --plan-memory --verify-plan | FileCheck %s
// RUN: bufplan-opt %s --plan-memory | sed 's/offset = [0-9]*/offset = 0/' | not bufplan-opt --verify-plan 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: bufplan-run %s -e down --input '[1,2,3,4,5,6]' --expect '[9,16,25,36]' --pipeline plan-memory
// RUN: bufplan-run %s -e up --input '[1,2,3,4]' --expect '[1,4,9,16]' --pipeline plan-memory
// RUN: bufplan-run %s -e up --input '[1,2,3,4]' --expect '[1,4,9,16]' --pipeline plan-memory --sanitize
!six = memref<6xi32>
!four = memref<4xi32>
!tail = memref<4xi32, strided<[1], offset: 2>>

// CHECK-LABEL: @down
// CHECK: "bufplan.arena"() {{.*}} -> memref<24xi8>
func.func @down(%x: !six) -> !four {
  %old = memref.alloc() : !six
  %new = memref.alloc() : !four
  %out = memref.alloc() : !four
  linalg.copy ins(%x : !six) outs(%old : !six)
  %tail = memref.subview %old[2] [4] [1] : !six to !tail
  "bufplan.move"(%tail, %new) : (!tail, !four) -> ()
  linalg.mul ins(%new, %new : !four, !four) outs(%out : !four)
  return %out : !four
}

// CHECK-LABEL: @up
// CHECK: "bufplan.arena"() {{.*}} -> memref<24xi8>
func.func @up(%x: !four) -> !four {
  %old = memref.alloc() : !four
  %new = memref.alloc() : !six
  %out = memref.alloc() : !four
  linalg.copy ins(%x : !four) outs(%old : !four)
  %tail = memref.subview %new[2] [4] [1] : !six to !tail
  "bufplan.move"(%old, %tail) : (!four, !tail) -> ()
  linalg.mul ins(%tail, %tail : !tail, !tail) outs(%out : !four)
  return %out : !four
}

// CHECK-LABEL: @the_source_lives_on
// CHECK: "bufplan.arena"() {{.*}} -> memref<{{80|88}}xi8>
// BAD: error: 'linalg.mul' reads {{.*}} after it was clobbered by 'bufplan.move'
func.func @the_source_lives_on(%x: !four, %out: !four) {
  %old = memref.alloc() : !four
  %new = memref.alloc() : !six
  linalg.copy ins(%x : !four) outs(%old : !four)
  %tail = memref.subview %new[2] [4] [1] : !six to !tail
  "bufplan.move"(%old, %tail) : (!four, !tail) -> ()
  linalg.mul ins(%old, %tail : !four, !tail) outs(%out : !four)
  return
}
