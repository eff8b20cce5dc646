// RUN: bufplan-opt %s --page-weights | FileCheck %s
// RUN: bufplan-opt %s --bufplan-optimize=page-weights | FileCheck %s
// RUN: bufplan-opt %s --bufplan-optimize | FileCheck %s --check-prefix=MAPPED

// CHECK: module attributes {bufplan.page_weights}
// MAPPED-NOT: bufplan.page_weights
func.func @main() {
  return
}
