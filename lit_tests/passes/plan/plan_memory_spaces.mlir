// RUN: bufplan-opt %s --plan-memory --verify-plan | FileCheck %s

// Two spellings of a number are one space. A string is another.
// CHECK-DAG: "bufplan.arena"{{.*}} memref<128xi8, 1 : i32>
// CHECK-DAG: "bufplan.arena"{{.*}} memref<64xi8, "1">
func.func @spellings() {
  %a = memref.alloc() : memref<16xf32, 1 : i32>
  %b = memref.alloc() : memref<16xf32, 1>
  %c = memref.alloc() : memref<16xf32, "1">
  linalg.add ins(%a, %b : memref<16xf32, 1 : i32>, memref<16xf32, 1>) outs(%c : memref<16xf32, "1">)
  return
}
