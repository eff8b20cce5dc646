// RUN: bufplan-opt %s --allow-unregistered-dialect --bufplan-optimize 2>&1 | FileCheck %s --check-prefix=WARNS
// RUN: bufplan-opt %s --allow-unregistered-dialect --fuse-elementwise 2>&1 | FileCheck %s --check-prefix=QUIET
// RUN: not bufplan-run %s --allow-unregistered-dialect --random-inputs 2>&1 | FileCheck %s
// RUN: not bufplan-compile %s --allow-unregistered-dialect --out-dir %t 2>&1 | FileCheck %s
// RUN: not bufplan-report %s --allow-unregistered-dialect 2>&1 | FileCheck %s

// QUIET-NOT: warning
// WARNS: leftover_tensors.mlir:[[@LINE+4]]:8: warning: nothing bufferizes 'mine.smooth'
// WARNS: "mine.smooth"
// CHECK: leftover_tensors.mlir:[[@LINE+2]]:8: error: nothing bufferizes 'mine.smooth'
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %a = "mine.smooth"(%x) : (tensor<1024xf32>) -> tensor<1024xf32>
  %b = math.exp %a : tensor<1024xf32>
  return %b : tensor<1024xf32>
}
