// RUN: bufplan-opt %s --io-in-arena | FileCheck %s --check-prefix=MARKS
// RUN: bufplan-opt %s --bufplan-plan=io-in-arena | FileCheck %s --check-prefix=PLAN
// RUN: bufplan-opt %s --bufplan-optimize='io-in-arena arena=arg' | FileCheck %s
// RUN: not bufplan-opt %s --bufplan-optimize=io-in-arena 2>&1 | FileCheck %s --check-prefix=HEAP
// RUN: %check_results 'bufplan-optimize{io-in-arena}'
!row = tensor<64xf32>

// MARKS: @main(%arg0: {{.*}} {bufplan.donated}, %arg1: {{.*}} {bufplan.donated}) {{.*}} attributes {bufplan.io_in_arena}

// Both arguments are there before anything runs, and the result takes the place of one.
// PLAN: "bufplan.arena"() {{.*}} -> memref<512xi8>
// PLAN-COUNT-2: "bufplan.move"(%arg
// PLAN-COUNT-2: "bufplan.keep"
// PLAN-NEXT: linalg.generic

// CHECK: @main(%arg0: memref<64xf32> {bufplan.arena_offset = [[#FIRST:]] : i64},
// CHECK-SAME: %arg1: memref<64xf32> {bufplan.arena_offset = [[#256 - FIRST]] : i64}
// CHECK-SAME: -> (memref<64xf32> {bufplan.arena_offset = {{0|256}} : i64})
// CHECK-NOT: "bufplan.

// HEAP: error: results that lie in the arena need lower-plan{arena=arg}
func.func @main(%a: !row, %b: !row) -> !row {
  %sum = arith.addf %a, %b : !row
  %root = math.sqrt %sum : !row
  return %root : !row
}
